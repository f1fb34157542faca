package suite_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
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
		if seen = append(seen, try(d)); len(seen) == stopAt {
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
