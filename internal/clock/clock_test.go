package clock_test

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
)

var start = time.Unix(1_700_000_000, 0)

func nothing() {}

func TestFakeTimersKeepTheContractOfRealOnes(t *testing.T) {
	check := func(t *testing.T, c clock.Clock, pass func(time.Duration)) {
		fired := make(chan string, 8)
		after := func(d time.Duration, name string) clock.Timer {
			return c.AfterFunc(d, func() { fired <- fmt.Sprint(name, " at ", c.Elapsed()) })
		}
		wall, _ := c.Read()
		late, early := after(3*time.Second, "late"), after(time.Second, "early")
		stopped, moved := after(time.Second, "stopped"), after(time.Second, "moved")
		distant := after(math.MaxInt64, "distant")
		require.True(t, stopped.Stop())
		require.False(t, stopped.Stop())
		require.True(t, moved.Reset(2*time.Second))

		pass(3*time.Second - 1)
		require.Len(t, fired, 2)
		pass(1)
		require.False(t, late.Stop())
		require.False(t, early.Reset(time.Second))
		pass(time.Hour)
		require.True(t, distant.Stop())

		require.Len(t, fired, 4)
		require.Equal(t, []string{"early at 1s", "moved at 2s", "late at 3s", "early at 4s"}, []string{<-fired, <-fired, <-fired, <-fired})
		later, elapsed := c.Read()
		require.Equal(t, time.Hour+3*time.Second, elapsed)
		require.Equal(t, elapsed, time.Duration(later-wall))
	}
	t.Run("system", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			check(t, clock.System(), func(d time.Duration) { time.Sleep(d); synctest.Wait() })
		})
	})
	t.Run("fake", func(t *testing.T) {
		f := clock.NewFake(start)
		check(t, f, func(d time.Duration) { f.Advance(d, nothing) })
	})
}

func TestAdvanceSettlesAroundEachTimer(t *testing.T) {
	f := clock.NewFake(start)
	var events []string
	note := func(name string) func() {
		return func() { events = append(events, fmt.Sprint(name, " ", f.Elapsed())) }
	}
	f.AfterFunc(time.Second, func() { f.AfterFunc(time.Second, note("nested")) })
	f.AfterFunc(2*time.Second, note("set first"))
	f.AfterFunc(-time.Second, note("overdue"))
	require.Empty(t, events)

	f.Advance(time.Minute, note("settle"))
	require.Equal(t, []string{
		"settle 0s", "overdue 0s", "settle 0s", "settle 1s", "set first 2s", "settle 2s", "nested 2s", "settle 2s",
	}, events)
	require.Equal(t, start.Add(time.Minute), f.Now())
}

func TestStepWallRunsNoTimer(t *testing.T) {
	f := clock.NewFake(start)
	timer := f.AfterFunc(time.Second, nothing)
	f.StepWall(time.Hour)
	f.Advance(0, nothing)
	require.True(t, timer.Stop())
	require.Equal(t, start.Add(time.Hour), f.Now())
	require.Zero(t, f.Elapsed())
}
