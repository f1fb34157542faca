package suite_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// deafFor returns a handler that takes a while even if it is cancelled, and then returns nil. The test's
// end releases it.
func deafFor(t *testing.T, d time.Duration) mq.Handler {
	return func(_ context.Context, delivery *mq.Delivery) error { return working(d)(t.Context(), delivery) }
}

// onlyOn returns a handler that passes one delivery to h and acks the rest; see try.
func onlyOn(one string, h mq.Handler) mq.Handler {
	return func(ctx context.Context, d *mq.Delivery) error {
		if try(d) != one {
			return nil
		}
		return h(ctx, d)
	}
}

func TestPushRunsAsManyHandlersAsItsConcurrency(t *testing.T) {
	t.Parallel()
	for option, want := range map[int]int{0: 20, 1: 1, 50: 50} {
		t.Run(fmt.Sprint(option), func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				r.send(series("%d", 3*want)...)
				p := r.push(mq.PushOptions{Concurrency: option}, working(time.Second))
				for wave := 1; wave <= 3; wave++ {
					require.Len(t, p.calls(), wave*want)
					require.Equal(t, mq.Backlog{Ready: int64((3 - wave) * want), InFlight: int64(want)}, r.backlog())
					pass(time.Second)
				}
				require.ElementsMatch(t, series("%d#1", 3*want), p.calls())
				require.Zero(t, r.backlog())
			})
		})
	}
}

func TestPushRefusesBadUse(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, n := range []int{-1, 100_001} {
			_, err := r.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: n})
			require.ErrorIs(t, err, mq.ErrInvalid)
			require.ErrorContains(t, err, "Concurrency")
		}
		p := r.push(mq.PushOptions{}, nil)
		require.ErrorIs(t, p.Run(t.Context(), nil), mq.ErrInvalid)
		require.ErrorIs(t, p.Run(t.Context(), failing()), mq.ErrConflict)

		r.send("a")
		require.Equal(t, []string{"a#1"}, p.calls(), "the first Run goes on")
	})
}

func TestLongHandlerKeepsItsLease(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		slow := r.push(mq.PushOptions{HandlerTimeout: 48 * time.Hour}, working(24*time.Hour))
		idle := r.push(mq.PushOptions{}, nil)
		pass(24*time.Hour - 1)
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
		pass(time.Hour)

		require.Equal(t, []string{"a#1"}, slow.calls())
		require.Empty(t, idle.calls())
		require.Zero(t, r.backlog())
	})
}

func TestSlowPushConsumersShareTheWorkAndRepeatNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("%d", 10)...)
		one := r.push(mq.PushOptions{Concurrency: 1}, working(28*time.Second))
		other := r.push(mq.PushOptions{Concurrency: 1}, working(28*time.Second))
		pass(5 * 28 * time.Second)
		require.Zero(t, r.backlog())
		pass(time.Hour)

		require.Len(t, one.calls(), 5)
		require.ElementsMatch(t, series("%d#1", 10), append(one.calls(), other.calls()...))
	})
}

func TestHandlerThatDoesNotReturnFailsItsAttempt(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		escape func()
		reason string
	}{
		"panic":     {func() { panic("out of cheese") }, "panicked: out of cheese"},
		"nil panic": {func() { panic(nil) }, "panicked"},
		"Goexit":    {runtime.Goexit, "ended its goroutine"},
	} {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2, Backoff: []time.Duration{time.Minute}})
				r.send("A:bad", "A:good")
				p := r.push(mq.PushOptions{Concurrency: 1}, func(_ context.Context, d *mq.Delivery) error {
					if string(d.Body) == "A:bad" {
						tc.escape()
					}
					return nil
				})
				pass(time.Minute - 1)
				require.Equal(t, []string{"A:bad#1"}, p.calls())
				pass(1)
				require.Equal(t, []string{"A:bad#1", "A:bad#2", "A:good#1"}, p.calls())
				require.NoError(t, p.stop())

				dead := r.deadLetters()
				require.Equal(t, []string{"A:bad"}, bodies(dead))
				require.Contains(t, dead[0].Dead.Reason, tc.reason)
			})
		})
	}
}

func TestHandlerTimeoutCancelsAndFailsTheAttempt(t *testing.T) {
	t.Parallel()
	for option, want := range map[time.Duration]time.Duration{0: 15 * time.Minute, time.Second: time.Second} {
		t.Run(option.String(), func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
				r.send("A:quick", "A:slow")
				r.push(mq.PushOptions{Concurrency: 1, HandlerTimeout: option}, func(ctx context.Context, d *mq.Delivery) error {
					if string(d.Body) == "A:quick" {
						return working(want/2)(ctx, d)
					}
					<-ctx.Done()
					assert.ErrorIs(t, context.Cause(ctx), context.DeadlineExceeded)
					return nil
				})
				pass(want/2 + want - 1)
				require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog(), "each delivery has the whole time")
				pass(1)

				dead := r.deadLetters()
				require.Equal(t, []string{"A:slow"}, bodies(dead))
				require.Contains(t, dead[0].Dead.Reason, "timed out")
			})
		})
	}
}

func TestHandlerContextHasRunsValuesAndEndsWithTheHandler(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		type key struct{}
		r.send("a")
		c, err := r.NewPushConsumer(t.Context(), group, everything, nil)
		require.NoError(t, err)
		ctx, stop := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		defer stop()
		require.NoError(t, c.Run(ctx, func(ctx context.Context, _ *mq.Delivery) error {
			assert.Equal(t, "value", ctx.Value(key{}))
			context.AfterFunc(ctx, stop)
			return nil
		}))
		require.Zero(t, r.backlog())
	})
}

func TestPushServesSeveralTopics(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("order %d", 100)...)
		r.sendMessages(mq.Message{Topic: "refunds", Body: []byte("refund")})
		p := r.push(mq.PushOptions{Concurrency: 1}, working(time.Second))
		require.NoError(t, p.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))
		pass(10 * time.Second)
		require.Contains(t, p.calls(), "refund#1", "a busy topic starves no other")
		pass(100 * time.Second)
		require.Len(t, p.calls(), 101)

		require.NoError(t, r.DeleteTopic(t.Context(), "refunds"))
		r.send("late")
		require.Contains(t, p.calls(), "late#1")
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		require.ErrorIs(t, p.wait(), mq.ErrNotFound)
	})
}

func TestFailingHandlersPutNoBodyInTheLog(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var log strings.Builder
		r.opts.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		r.restart()
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		sent := r.send("panic s3cret", "error s3cret", "timeout s3cret")
		p := r.push(mq.PushOptions{HandlerTimeout: time.Second}, func(ctx context.Context, d *mq.Delivery) error {
			switch d.ID {
			case sent[0].ID:
				panic(string(d.Body))
			case sent[2].ID:
				<-ctx.Done()
			}
			return fmt.Errorf("cannot parse %q", d.Body)
		})
		pass(time.Second)
		require.NoError(t, p.stop())
		require.Len(t, r.deadLetters(), 3)
		require.NoError(t, r.Close())

		require.Contains(t, log.String(), string(sent[0].ID), "the panic is logged")
		require.Contains(t, log.String(), "push_test.go", "with its stack")
		require.NotContains(t, log.String(), "s3cret")
	})
}
