package suite_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
)

// These run in real time, because a worker fetches batches only once it has seen its handler be quick.

// runUntilStopped runs a push consumer until its handler calls stop.
func runUntilStopped(t *testing.T, r *rig, opts mq.PushOptions, h func(d *mq.Delivery, stop func()) error) {
	c, err := r.NewPushConsumer(t.Context(), group, everything, &opts)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, c.Run(ctx, func(_ context.Context, d *mq.Delivery) error { return h(d, stop) }))
}

func TestQuickHandlerKeepsTheOrderAndStopsWhenAsked(t *testing.T) {
	const n, stopAt = 5000, 3000
	r := newRig(t, newMemorySite(t), mq.Options{})
	r.send(series("%d", n)...)
	var seen []string
	runUntilStopped(t, r, mq.PushOptions{Concurrency: 1}, func(d *mq.Delivery, stop func()) error {
		seen = append(seen, try(d))
		if len(seen) == stopAt {
			stop()
		} else if len(seen)%100 == 0 {
			return errBoom // ends its batch early
		}
		return nil
	})
	require.Equal(t, series("%d#1", stopAt), seen)
	require.Equal(t, mq.Backlog{Ready: n - stopAt, Retrying: stopAt/100 - 1}, r.backlog())
	stats, err := r.Stats(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, stopAt, stats.Subscriptions[0].Delivered)
	require.Equal(t, series("%d#1", n)[stopAt:], tries(r.simple().drain()))
}

func TestHandlerThatTurnsSlowKeepsNothingFromTheOthers(t *testing.T) {
	const n, slow = 20_000, 10
	r := newRig(t, newMemorySite(t), mq.Options{})
	r.send(series("%d", n)...)
	var quick atomic.Int64
	rest := make(chan struct{})
	runUntilStopped(t, r, mq.PushOptions{}, func(d *mq.Delivery, stop func()) error {
		if i, _ := strconv.Atoi(string(d.Body)); i%(n/slow) == 1000 {
			<-rest
		} else if quick.Add(1) == n-slow {
			close(rest)
			stop()
		}
		return nil
	})
	require.EqualValues(t, n-slow, quick.Load())
	require.Zero(t, r.backlog())
}

// interruptQuickHandler has a quick handler call interrupt in the midst of a backlog. It returns how many
// handlers had begun by then, and how many by the end.
func interruptQuickHandler(t *testing.T, r *rig, interrupt func(c *mq.PushConsumer, stop func()) error) (before, all int) {
	const at = 1001
	r.send(series("%d", 2*at)...)
	c, err := r.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: 1})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var calls atomic.Int64
	interrupted := make(chan error, 1)
	_ = c.Run(ctx, func(context.Context, *mq.Delivery) error { // it fails if the broker is closed
		if calls.Add(1) == at {
			interrupted <- interrupt(c, stop)
		}
		return nil
	})
	require.NoError(t, <-interrupted)
	return at, int(calls.Load())
}

func TestCloseKeepsTheAcksOfAQuickHandlerAndStartsNoMore(t *testing.T) {
	for range 10 { // where a batch begins is up to the machine
		r := newRig(t, newMemorySite(t), mq.Options{})
		before, all := interruptQuickHandler(t, r, func(c *mq.PushConsumer, _ func()) error { return c.Close() })
		require.Equal(t, before, all)
		require.Equal(t, mq.Backlog{Ready: int64(before) + 1}, r.backlog(), "only the running handler's message comes back")
	}
}

func TestQuickHandlerIsNotCalledOnceTheBrokerIsClosed(t *testing.T) {
	for range 10 {
		r := newRig(t, newMemorySite(t), mq.Options{})
		before, all := interruptQuickHandler(t, r, func(*mq.PushConsumer, func()) error { return r.Close() })
		require.Equal(t, before, all)
	}
}

func TestQuickHandlersKeepEachGroupInOrderThroughFailuresAndTimeouts(t *testing.T) {
	const groups, each, concurrency = 200, 50, 4
	r := newRig(t, newMemorySite(t), mq.Options{})
	r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Millisecond}})
	for i := range groups * each {
		r.send(fmt.Sprintf("g%d:%d", i%groups, i))
	}
	c, err := r.NewPushConsumer(t.Context(), group, everything, &mq.PushOptions{Concurrency: concurrency, HandlerTimeout: 50 * time.Millisecond})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var done [groups]atomic.Int64
	var running, total, faults atomic.Int64
	require.NoError(t, c.Run(ctx, func(ctx context.Context, d *mq.Delivery) error {
		_, number, _ := strings.Cut(string(d.Body), ":")
		i, _ := strconv.Atoi(number)
		turn, progress := int64(i/groups), &done[i%groups]
		repeat := d.Attempt > 1 && progress.Load() == turn+1 // a busy machine can time out any handler
		if running.Add(1) > concurrency || progress.Load() != turn && !repeat {
			faults.Add(1)
		}
		defer running.Add(-1)
		switch {
		case repeat:
		case d.Attempt == 1 && i%2503 == 2502:
			<-ctx.Done()
		case d.Attempt == 1 && i%97 == 0:
			return errBoom
		default:
			progress.Add(1)
			if total.Add(1) == groups*each {
				stop()
			}
		}
		return nil
	}))
	require.Zero(t, faults.Load())
}

func TestClosingTheBrokerKeepsTheAcksOfAQuickHandler(t *testing.T) {
	for range 10 {
		r := newRig(t, newMemorySite(t), mq.Options{})
		before, _ := interruptQuickHandler(t, r, func(*mq.PushConsumer, func()) error { return r.Close() })
		r.open()
		require.Equal(t, mq.Backlog{Ready: int64(before) + 1}, r.backlog())
	}
}

func TestQuickHandlerIsNotCalledAfterAPauseOrASkip(t *testing.T) {
	for name, halt := range map[string]func(*rig) error{
		"pause": func(r *rig) error { return r.Pause(r.t.Context(), group, everything.Topic) },
		"skip":  func(r *rig) error { return r.ResetOffset(r.t.Context(), group, everything.Topic, mq.Latest()) },
	} {
		t.Run(name, func(t *testing.T) {
			for range 10 {
				r := newRig(t, newMemorySite(t), mq.Options{})
				before, all := interruptQuickHandler(t, r, func(_ *mq.PushConsumer, stop func()) error {
					defer time.AfterFunc(5*time.Millisecond, stop)
					return halt(r)
				})
				require.Equal(t, before, all)
			}
		})
	}
}

func TestOnlyLostLeasesCutBatchesShort(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		backend := bridge.Get[mq.Broker, mq.Options]().PartsOf(r.Broker).Backend
		r.declareTopic(mq.TopicConfig{MaxBytes: 4 << 10, WhenFull: mq.DropOldestWhenFull})
		c := r.simple()
		p := r.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
			return mq.TxUnknown, nil
		}})
		defer p.Close()
		before := backend.Revocations()
		for range 10 {
			require.NoError(t, must(p.Prepare(t.Context(), bulky("half"))).Commit(t.Context()))
		}
		require.Positive(t, r.topicCounts().Dropped)
		require.Equal(t, before, backend.Revocations())

		c.next()
		must(r.Purge(t.Context(), topic, nil))
		require.NotEqual(t, before, backend.Revocations())
	})
}
