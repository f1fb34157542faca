package lograte_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock/lograte"
)

func TestFiveLinesAMinuteAndACountOfTheRest(t *testing.T) {
	var limit lograte.Limit
	allowed := 0
	for second := range 60 {
		if _, ok := limit.Allow(time.Duration(second) * time.Second); ok {
			allowed++
		}
	}
	require.Equal(t, 5, allowed)
	omitted, ok := limit.Allow(time.Minute)
	require.True(t, ok)
	require.Equal(t, 55, omitted)
}
