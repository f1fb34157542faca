package input_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/operator/input"
)

func TestMomentReadsDatesTimesOfDayAndDistances(t *testing.T) {
	now := time.Date(2030, 1, 2, 15, 0, 0, 0, time.UTC)
	for distance, spellings := range map[time.Duration][]string{
		-time.Hour: {"2030-01-02 14:00", "2030/1/2T14:00:00Z", " 14:00 ", "14:00:00.000 UTC", "15:00 +01:00", "1h ago", "-60m", "1 Hour AGO"},
		time.Hour:  {"16:00", "in 1h", "IN 60 min", "+1h"},
		0:          {" Now"},
	} {
		for _, text := range spellings {
			for _, ahead := range []bool{false, true} {
				got, err := input.Moment(text, now, ahead)
				require.NoError(t, err, text)
				require.Equal(t, distance, got.Sub(now), text)
			}
		}
	}
	for ahead, want := range map[bool]time.Duration{false: -time.Hour, true: time.Hour} {
		got, err := input.Moment("1h", now, ahead)
		require.NoError(t, err)
		require.Equal(t, want, got.Sub(now))
	}
	for _, text := range []string{"", "0", "15", "soon", "25:00", "2:30 pm", "01/02/2030", "in 1h ago", "--1h"} {
		_, err := input.Moment(text, now, false)
		require.Error(t, err, text)
	}
}
