package input_test

import (
	"fmt"
	"math"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/operator/input"
)

const day = 24 * time.Hour

func reads[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		got, err := parse(text)
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
	for _, text := range append(bad, "", " ") {
		got, err := parse(text)
		assert.Error(t, err, "%q is read as %v", text, got)
	}
}

func TestWhole(t *testing.T) {
	reads(t, input.Whole[int64], map[string]int64{"7\n": 7, "010": 10, "100,000": 100000, "1_000": 1000, "9223372036854775807": math.MaxInt64},
		"-1", "1,5", "0,500", "1.000", "1e3", "0x10", "9223372036854775808")
}

func TestDuration(t *testing.T) {
	reads(t, input.Duration, map[string]time.Duration{
		"0": 0, "7d": 7 * day, "1W": 7 * day, "30min": 30 * time.Minute, "1.5d": 36 * time.Hour, "1h30m": 90 * time.Minute, "1H30M": 90 * time.Minute,
		" 1h 30m ": 90 * time.Minute, "1 week 2 Days": 9 * day, "250ms": 250 * time.Millisecond, "1.000000001s": time.Second + 1,
	}, "30", "1h30", "-5s", "1,5h", "1M", "1mo", "1y", "1s 5s", "1:30", "d", "200000d", "100000d100000d", "15000w 100000d")
}

func TestDurations(t *testing.T) {
	const s = time.Second
	reads(t, input.Durations, map[string][]time.Duration{
		"1s,10s": {s, 10 * s}, "1s, 10s,": {s, 10 * s}, "1s 5s": {s, 5 * s}, "0s 1 sec 1m30s": {0, s, 90 * s},
		"1s, 1m 30s": {s, 90 * s}, "[1s 5s]": {s, 5 * s}, "1s 5s, 1d": {s, 5 * s, day},
	}, ",", "1,5s", "0,5s", "1 5 10", "1m 30s", "1s,-1s")
}

func TestTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	reads(t, func(text string) (string, error) {
		at, err := input.Time(text, berlin)
		return at.UTC().Format("2006-01-02 15:04:05.999999999"), err
	}, map[string]string{
		"2030-01-02":                        "2030-01-01 23:00:00",
		"2030/7/2 9:04":                     "2030-07-02 07:04:00",
		"2030-01-02T15:04":                  "2030-01-02 14:04:00",
		"2030-01-02t15:04:05.123456789z":    "2030-01-02 15:04:05.123456789",
		"2030-01-02 15:04:05.000 UTC":       "2030-01-02 15:04:05",
		"2030-01-02 15:04+05:30":            "2030-01-02 09:34:00",
		"2030-01-02 15:04:05-08":            "2030-01-02 23:04:05",
		"2030-01-02 15:04 UTC+2":            "2030-01-02 13:04:00",
		"2030-01-02 15:04:05 -0500 EST":     "2030-01-02 20:04:05",
		"2030-01-02 15:04 America/New_York": "2030-01-02 20:04:00",
		"2030-03-31 03:00":                  "2030-03-31 01:00:00",
	}, "01/02/2030", "15:04", "1893456000", "2030-02-30", "2030-01-02 25:00", "2030-01-02 15", "2030-01-02-15", "2030-01-023",
		"2030-01-02 3:04 PM", "2030-01-02 15:04 CST", "2030-01-02 15:04 Mars/Base", "2030-03-31 02:30", "2030-10-27 02:30")
}

func TestPosition(t *testing.T) {
	now := time.Date(2030, 1, 9, 12, 0, 0, 0, time.UTC)
	reads(t, func(text string) (string, error) {
		p, inQueue, err := input.Position(text, now)
		return fmt.Sprint(p, " ", inQueue), err
	}, map[string]string{
		"EARLIEST": "earliest false", " Latest ": "latest false", "now": "latest false",
		"2:30": "queue 2 offset 30 true", "0:0": "queue 0 offset 0 true", "q14:30": "queue 14 offset 30 true", "14:1,300": "queue 14 offset 1300 true",
		"1w": "2030-01-02T12:00:00Z false", "15m ago": "2030-01-09T11:45:00Z false", "-15m": "2030-01-09T11:45:00Z false",
		"2030-01-02": "2030-01-02T00:00:00Z false",
	}, "02:30", "14:30", "9:05", "2:30:00", "2:30pm", "0", "17", "+15m", "-1:5", "0:-1", "0:99999999999999999999")
}

func TestAddresses(t *testing.T) {
	reads(t, func(text string) (string, error) { return input.ServerAddresses(text, "7460") }, map[string]string{
		":7461": "localhost:7461", "7461": "localhost:7461", "mq": "mq:7460", "[::1]": "[::1]:7460", "[::1]:1": "[::1]:1",
		"http://:1/mq": "http://localhost:1/mq", "https://mq": "https://mq", "mq/ops": "mq/ops", "a:1, b:2 c:3,\r": "a:1,b:2,c:3",
	}, ",", ":", "mq:", "http://mq:/ops", "mq:99999", "mq:port", "::1")
	reads(t, input.ListenAddress, map[string]string{":7460": ":7460", "[::1]:0": "[::1]:0"},
		"7460", "localhost", "localhost:", "http://localhost:7460", "localhost:99999")
	reads(t, input.HostName, map[string]string{"mq.test": "mq.test", "https://mq.test/ops": "mq.test", "*": "*"}, "*.test", "https://")
}

func TestProperties(t *testing.T) {
	got, err := input.Properties([]string{"a=b=c", "d = e", "f= g\n", "h="})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a": "b=c", "d": "e", "f": " g\n", "h": ""}, got)
	_, err = input.Properties([]string{"a=1", "a=2"})
	require.ErrorContains(t, err, "twice")
}
