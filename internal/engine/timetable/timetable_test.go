package timetable_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/timetable"
	"github.com/pocketmq/mq/internal/errs"
)

const layout = "2006-01-02 15:04 -0700"

func TestTicks(t *testing.T) {
	const berlin, newYork = "Europe/Berlin", "America/New_York"
	for _, c := range []struct {
		name, line, zone string
		times            []string // the start, and the ticks that follow
	}{
		{"UTC by default", " @Daily ", "", []string{"2030-01-01 00:00 +0000", "2030-01-02 00:00 +0000"}},
		{"full names", "0 9 * FEBRUARY Saturday-sun", "", []string{"2030-01-01 00:00 +0000", "2030-02-02 09:00 +0000", "2030-02-03 09:00 +0000", "2030-02-09 09:00 +0000"}},
		{"weekday 7", "0 9 * * 6-7", "utc", []string{"2030-01-01 00:00 +0000", "2030-01-05 09:00 +0000", "2030-01-06 09:00 +0000", "2030-01-12 09:00 +0000"}},
		{"skipped", "30 2 * * *", berlin, []string{"2030-03-30 00:00 +0100", "2030-03-30 02:30 +0100", "2030-03-31 03:00 +0200", "2030-04-01 02:30 +0200"}},
		{"skipped, and due at the gap's end", "0,30 2,3 * * *", berlin, []string{"2030-03-31 00:00 +0100", "2030-03-31 03:00 +0200", "2030-03-31 03:30 +0200"}},
		{"repeated", "30 1 * * *", newYork, []string{"2030-11-03 00:00 -0400", "2030-11-03 01:30 -0400", "2030-11-04 01:30 -0500"}},
		{"from within the repeat", "30 1 * * *", newYork, []string{"2030-11-03 01:10 -0500", "2030-11-04 01:30 -0500"}},
		{"hourly through the repeat", "30 * * * *", newYork, []string{"2030-11-03 01:00 -0400", "2030-11-03 01:30 -0400", "2030-11-03 01:30 -0500", "2030-11-03 02:30 -0500"}},
		{"hourly through the gap", "30 * * * *", berlin, []string{"2030-03-31 01:00 +0100", "2030-03-31 01:30 +0100", "2030-03-31 03:30 +0200"}},
		{"no midnight", "@daily", "America/Sao_Paulo", []string{"2018-11-03 12:00 -0300", "2018-11-04 01:00 -0200", "2018-11-05 00:00 -0200"}},
		{"half an hour skipped", "15 2 * * *", "Australia/Lord_Howe", []string{"2030-10-06 00:00 +1030", "2030-10-06 02:30 +1100"}},
		{"a day skipped", "0 9 * * *", "Pacific/Apia", []string{"2011-12-29 09:00 -1000", "2011-12-31 00:00 +1400", "2011-12-31 09:00 +1400"}},
		{"the end of a leap year", "0 12 * * *", berlin, []string{"2040-12-30 12:00 +0100", "2040-12-31 12:00 +0100", "2041-01-01 12:00 +0100"}},
		{"eight years away", "0 0 29 2 *", berlin, []string{"2096-03-01 00:00 +0100", "2104-02-29 00:00 +0100"}},
		{"a period", "@every 1h 30m", berlin, []string{"2030-03-31 01:00 +0100", "2030-03-31 03:30 +0200", "2030-03-31 05:00 +0200"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var times []int64
			for _, text := range c.times {
				at, err := time.Parse(layout, text)
				require.NoError(t, err)
				times = append(times, at.UnixNano())
			}
			table, err := timetable.Parse(c.line, c.zone)
			require.NoError(t, err)
			table = table.From(times[0])
			for i, want := range times[1:] {
				require.Equal(t, time.Unix(0, want).UTC(), time.Unix(0, table.Next(times[i])).UTC())
				require.Equal(t, want, table.Next(want-1))
				require.Equal(t, want, table.Latest(times[1], want))
				require.Equal(t, want, table.Latest(times[1], table.Next(want)-1))
			}
		})
	}
}

func TestBadLineOrZoneIsNamed(t *testing.T) {
	for line, cause := range map[string]string{
		"": "five fields", "* * * *": "five fields", "0 * * * * *": "five fields", "@daily 3": "five fields",
		"61 * * * *": "above maximum", "@fortnightly": "unrecognized", "*/90 * * * *": "use @every",
		"0 0 30 2 *": "no time matches", ", * * * *": "no time matches", "TZ=UTC": "Zone", "CRON_TZ=Asia/Tokyo @daily": "Zone",
		"0 0 L * *": `"l" means nothing as a day`, "0 0 * * 1#2": `"#" means nothing as a weekday`, "@every 5M": "minutes or months",
		"@every": "duration", "@every 0s": "duration", "@every -1h": "duration", "@every 10ms": "duration", "@every 7d": "duration",
		strings.Repeat("1,", 600) + "1 * * * *": "limit",
	} {
		_, err := timetable.Parse(line, "")
		require.ErrorIs(t, err, errs.ErrInvalid, line)
		require.ErrorContains(t, err, cause, line)
		require.ErrorContains(t, err, line[:min(len(line), 40)])
	}
	for _, zone := range []string{"Mars/Olympus", "europe/berlin", "Local", "localtime", "Europe", "+02:00"} {
		_, err := timetable.Parse("@daily", zone)
		require.ErrorIs(t, err, errs.ErrInvalid, zone)
		require.ErrorContains(t, err, zone)
	}
}
