package suite_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

func TestIdlePushConsumerStopsAtOnce(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p, start := r.push(mq.PushOptions{}, nil), time.Now()
		require.NoError(t, p.stop())
		require.Zero(t, time.Since(start))
		require.ErrorIs(t, p.Run(t.Context(), failing()), mq.ErrClosed)
	})
}

func TestGracefulStopFinishesRunningHandlersAndStartsNoMore(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("A:1", "A:2", "B:1", "B:2")
		p, start := r.push(mq.PushOptions{}, working(3*time.Second)), time.Now()
		require.NoError(t, p.stop())
		require.Equal(t, 3*time.Second, time.Since(start))
		require.ElementsMatch(t, []string{"A:1#1", "B:1#1"}, p.calls())
		interrupt()

		require.ElementsMatch(t, []string{"A:2#1", "B:2#1"}, tries(r.simple().drain()))
	})
}

func TestStopCancelsHandlersAfterDrainTimeoutAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	for option, want := range map[time.Duration]time.Duration{0: 10 * time.Second, time.Minute: time.Minute} {
		t.Run(option.String(), func(t *testing.T) {
			suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
				r.send("a")
				for range 3 {
					p, start := r.push(mq.PushOptions{DrainTimeout: option}, working(time.Hour)), time.Now()
					require.Equal(t, []string{"a#1"}, p.calls())
					require.NoError(t, p.stop())
					require.Equal(t, want, time.Since(start))
					interrupt()
				}
				require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
				require.Empty(t, r.deadLetters())
			})
		})
	}
}

func TestStopDoesNotWaitForAHandlerThatIgnoresIt(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		p, start := r.push(mq.PushOptions{}, deafFor(t, time.Minute)), time.Now()
		require.ErrorIs(t, p.stop(), mq.ErrOutcomeUnknown)
		require.Less(t, time.Since(start), 11*time.Second)

		successor := r.push(mq.PushOptions{}, working(10*time.Minute))
		require.Equal(t, []string{"a#1"}, successor.calls())
		pass(2 * time.Minute)
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog(), "the late ack touches nothing")
		require.NoError(t, successor.Close())
	})
}

func TestCloseCancelsHandlersWithoutWaitingForThem(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		close  func(*rig, *pusher) error
		result error
	}{
		"consumer": {func(_ *rig, p *pusher) error { return p.Close() }, mq.ErrOutcomeUnknown},
		"broker":   {func(r *rig, _ *pusher) error { return r.Close() }, mq.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
				r.send("A:done", "A:running", "A:waiting")
				contexts := make(chan context.Context, 1)
				p := r.push(mq.PushOptions{}, onlyOn("A:running#1", func(ctx context.Context, d *mq.Delivery) error {
					contexts <- ctx
					return deafFor(t, time.Hour)(ctx, d)
				}))
				ctx, start := <-contexts, time.Now()
				require.NoError(t, ctx.Err())

				require.NoError(t, tc.close(r, p))
				require.Zero(t, time.Since(start))
				require.ErrorIs(t, p.wait(), tc.result)
				require.Equal(t, 100*time.Millisecond, time.Since(start))
				require.ErrorIs(t, ctx.Err(), context.Canceled)
				require.NoError(t, tc.close(r, p), "repeating it is harmless")
				require.ErrorIs(t, p.Subscribe(t.Context(), everything), mq.ErrClosed)

				pass(time.Hour)
				if r.Err() != nil {
					r.open()
				}
				require.Equal(t, []string{"A:running#1", "A:waiting#1"}, tries(r.simple().drain()))
			})
		})
	}
}

func TestHandlerMayCloseTheBroker(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		closed := make(chan error, 1)
		p := r.push(mq.PushOptions{}, func(context.Context, *mq.Delivery) error {
			closed <- r.Close()
			return nil
		})
		require.NoError(t, <-closed)
		require.ErrorIs(t, p.wait(), mq.ErrClosed)

		r.open()
		require.Equal(t, []string{"a#1"}, tries(r.simple().drain()))
	})
}

func TestCloseWaitsForTheAcksThatAStoppingRunIsStoring(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.send("a")
		p := r.push(mq.PushOptions{}, nil)
		disk, closed := make(chan struct{}), make(chan error, 1)
		r.disk().Intercept(func(simdisk.Op) error {
			<-disk
			return nil
		})
		p.cancel()
		synctest.Wait()
		go func() { closed <- p.Close() }()
		synctest.Wait()
		assert.Empty(t, closed, "the ack is not on the disk")
		close(disk)
		require.NoError(t, <-closed)
		r.crash()
		require.Zero(t, r.backlog())
	})
}
