package dedup_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestDefaultWindowOutlastsDefaultRetentionAndRetries(t *testing.T) {
	b, r := mqtest.New(t, nil), rigOn(t, memstore.New())
	r.opts.Window = 0
	r.restart()
	topic, err := b.DeclareTopic(t.Context(), "orders", nil)
	require.NoError(t, err)
	group, err := b.DeclareConsumerGroup(t.Context(), "billing", nil)
	require.NoError(t, err)
	charge := func(ctx context.Context, _ *mq.Delivery) error {
		_, err := r.Do(ctx, "order-1", succeed)
		return err
	}
	_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders"})
	require.NoError(t, err)
	require.Equal(t, 1, b.Drain("billing", "orders", charge))

	b.Advance(topic.Config.Retention - time.Second)
	require.NoError(t, b.ResetOffset(t.Context(), "billing", "orders", mq.Earliest()))
	require.Len(t, group.Config.Backoff, group.Config.MaxAttempts-1)
	for _, backoff := range group.Config.Backoff {
		require.Equal(t, 1, b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return errBroken }))
		b.Advance(backoff)
	}
	require.Equal(t, 1, b.Drain("billing", "orders", charge))
	require.EqualValues(t, 1, r.Stats().Succeeded)

	b.Advance(7*24*time.Hour - topic.Config.Retention)
	require.False(t, r.seen("order-1"))
}

func TestGuardFollowsATestsClockWhateverItsDate(t *testing.T) {
	for _, year := range []int{1980, 2000, 2100} {
		synctest.Test(t, func(t *testing.T) {
			b := mqtest.New(t, &mqtest.Options{Start: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)})
			r := rigOn(t, memstore.New())
			require.True(t, r.runs("on the real clock"))
			b.Advance(window / 2)
			require.True(t, r.with(b.Context()).runs("on the test's clock"))
			require.True(t, r.seen("on the real clock"))
			b.Advance(window / 2)
			require.False(t, r.seen("on the real clock"))

			r.restart()
			b.Advance(window/2 - 1)
			require.True(t, r.with(b.Context()).seen("on the test's clock"))
			synctest.Wait()
			b.Advance(time.Nanosecond)
			require.False(t, r.seen("on the test's clock"))
			synctest.Wait()
			b.Advance(10 * time.Minute) // Passes keep this far apart, and one may just have ended.
			synctest.Wait()
			require.Zero(t, r.Stats().Keys, "expired marks are cleared away on that clock too")
		})
	}
}

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

// onFakeClock reopens the guard, and returns it with a clock that can be set, and its log.
func (r *fixture) onFakeClock() (*fixture, *clock.Fake, *strings.Builder) {
	c, log := clock.NewFake(time.Now()), new(strings.Builder)
	r.opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	r.restart()
	return r.with(scope.WithTestClock(r.ctx, c)), c, log
}

func TestTwoSecondsOnAWrongClockDoNoHarm(t *testing.T) {
	for _, jump := range []time.Duration{day, -day, 10 * year, -10 * year} {
		t.Run(jump.String(), func(t *testing.T) {
			suite(t, func(t *testing.T, r *fixture) {
				r, c, log := r.onFakeClock()
				billing, shipping := r.as("billing"), r.as("shipping")
				require.True(t, r.runs("for all"))
				require.True(t, billing.runs("k"))
				c.StepWall(jump)
				require.False(t, r.runs("for all"))
				require.True(t, shipping.runs("k"))
				require.False(t, billing.runs("k"))
				c.Advance(2*time.Second, synctest.Wait)
				require.Equal(t, 1, strings.Count(log.String(), "the clock has jumped"))
				c.StepWall(-jump)

				c.Advance(window-time.Minute, synctest.Wait)
				require.True(t, r.seen("for all"))
				require.True(t, billing.seen("k"))
				require.True(t, shipping.seen("k"))
				c.Advance(time.Minute, synctest.Wait)
				require.False(t, r.seen("for all"))
				require.False(t, r.seen("k"))
			})
		})
	}
}

func TestSleepExpiresMarksOnceItsTimeHasLasted(t *testing.T) {
	for _, sleep := range []time.Duration{day, year} {
		suite(t, func(t *testing.T, r *fixture) {
			r, c, _ := r.onFakeClock()
			billing, shipping := r.as("billing"), r.as("shipping")
			require.True(t, billing.runs("k"))
			c.StepWall(sleep)
			require.True(t, shipping.runs("k"))
			c.Advance(5*time.Minute-time.Second, synctest.Wait)
			require.True(t, billing.seen("k"))
			c.Advance(time.Second, synctest.Wait)
			require.False(t, billing.seen("k"))
			require.True(t, shipping.seen("k"), "it was marked after the sleep")
		})
	}
}

func TestOpeningOnAWrongClockDoesNoHarm(t *testing.T) {
	const right = 10 * year
	for _, wrong := range []time.Duration{0, right + day, 20 * year} {
		store := memstore.New()
		openAt := func(after time.Duration, run func(*fixture)) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(after)
				run(rigOn(t, store).as("billing"))
			})
		}
		openAt(right, func(r *fixture) { require.True(t, r.runs("before")) })
		openAt(wrong, func(r *fixture) {
			require.False(t, r.runs("before"))
			require.True(t, r.runs("during"))
			time.Sleep(2 * time.Second)
		})
		openAt(right+time.Minute, func(r *fixture) {
			time.Sleep(window - 2*time.Minute)
			require.True(t, r.seen("before"), wrong)
			require.True(t, r.seen("during"), wrong)
			time.Sleep(3 * time.Minute)
			require.False(t, r.seen("before"), wrong)
			require.False(t, r.seen("during"), wrong)
		})
	}
}
