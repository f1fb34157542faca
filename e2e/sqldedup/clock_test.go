package sqldedup_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
)

const day, week, year = 24 * time.Hour, 7 * 24 * time.Hour, 365 * 24 * time.Hour

// onFakeClock returns a new guard on a clock that can be set, and its log.
func (r *rig) onFakeClock() (*rig, *clock.Fake, *strings.Builder) {
	c, log := clock.NewFake(time.Now()), new(strings.Builder)
	r = r.with(scope.WithTestClock(r.ctx, c))
	r.Guard = r.guard(sqldedup.Options{Table: r.Table, Logger: slog.New(slog.NewTextHandler(log, nil))})
	return r, c, log
}

// startAt runs a new guard in a bubble, whose clock shows a time after the start of the year 2000.
func (r *rig) startAt(after time.Duration, run func(*rig)) {
	synctest.Test(r.t, func(t *testing.T) {
		time.Sleep(after)
		started := connect(t, r.target)
		require.NoError(t, started.CreateTable(t.Context()))
		run(started)
	})
}

// emptied removes what the table knows of the real time.
func (r *rig) emptied() *rig {
	r.exec("DELETE FROM " + r.Table)
	return r
}

func TestTwoSecondsOnAWrongClockDoNoHarm(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for _, jump := range []time.Duration{10 * year, -10 * year} {
			r, c, log := r.emptied().onFakeClock()
			r = r.as("billing")
			require.True(t, r.do("before"))
			c.StepWall(jump)
			require.Zero(t, r.deleteExpired())
			require.False(t, r.do("before"))
			require.True(t, r.do("during"))
			require.Contains(t, log.String(), "the clock has jumped")
			c.Advance(2*time.Second, func() {})
			c.StepWall(-jump)

			require.Zero(t, r.deleteExpired())
			c.Advance(week-time.Minute, func() {})
			require.False(t, r.do("before"))
			require.False(t, r.do("during"))
			c.Advance(time.Minute, func() {})
			require.True(t, r.do("before"))
			require.True(t, r.do("during"))
		}
	})
}

func TestSleepExpiresMarksOnceItsTimeHasLasted(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r, c, _ := r.onFakeClock()
		require.True(t, r.do("before"))
		c.StepWall(2 * week)
		require.True(t, r.do("after"))
		c.Advance(5*time.Minute-time.Second, func() {})
		require.True(t, r.seen("before"))
		c.Advance(time.Second, func() {})
		require.False(t, r.seen("before"))
		require.Equal(t, 1, r.deleteExpired())
		require.True(t, r.seen("after"))
	})
}

func TestClockThatIsSetBackIsTrustedAfterADay(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r, c, _ := r.onFakeClock()
		require.False(t, r.seen("k"))
		c.StepWall(-year)
		require.False(t, r.seen("k"))
		c.Advance(day, func() {})
		require.True(t, r.do("k"))
		c.Advance(week, func() {})
		require.False(t, r.seen("k"))
	})
}

func TestStartOnAWrongClockDoesNoHarm(t *testing.T) {
	const right = 10 * year
	eachDatabase(t, func(t *testing.T, r *rig) {
		for _, wrong := range []time.Duration{0, 20 * year} {
			r.emptied().startAt(right, func(r *rig) { require.True(t, r.do("before")) })
			for restart := range 2 {
				r.startAt(wrong+time.Duration(restart)*time.Second, func(r *rig) {
					require.Zero(t, r.deleteExpired())
					require.False(t, r.do("before"))
					require.Equal(t, restart == 0, r.do("during"))
				})
			}
			r.startAt(right+time.Hour, func(r *rig) {
				time.Sleep(week - 2*time.Hour)
				require.Zero(t, r.deleteExpired())
				require.False(t, r.do("before"))
				require.False(t, r.do("during"))
				time.Sleep(2 * time.Hour)
				require.Equal(t, 2, r.deleteExpired())
			})
		}
	})
}

func TestUpgradeOnAWrongClockDeletesNothing(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		synctest.Test(t, func(t *testing.T) { require.True(t, firstRelease{connect(t, r.target).emptied()}.mark("k")) })
		r.startAt(year, func(r *rig) {
			require.Zero(t, r.deleteExpired())
			require.False(t, r.do("k"))
			time.Sleep(5 * time.Minute)
			require.Equal(t, 1, r.deleteExpired())
		})
	})
}

func TestJobThatRunsForAMomentSeesMarksExpire(t *testing.T) {
	const month = 31 * day
	eachDatabase(t, func(t *testing.T, r *rig) {
		r.emptied().startAt(0, func(r *rig) { require.True(t, r.do("once")) })
		for run, wantDeleted := range []int{0, 1, 0} {
			r.startAt(time.Duration(run+1)*month, func(r *rig) {
				require.True(t, r.do("report"))
				require.Equal(t, wantDeleted, r.deleteExpired())
			})
		}
	})
}

func TestHostWhoseClockStaysWrongDeletesNothingOnAServer(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		require.True(t, r.do("k"))
		r.startAt(200*year, func(r *rig) {
			time.Sleep(time.Hour)
			require.Zero(t, r.deleteExpired())
		})
		require.False(t, r.do("k"))
	})
}
