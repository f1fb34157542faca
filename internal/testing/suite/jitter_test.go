package suite_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// waitsAfter fails n messages at one instant, and returns how long each took to come back, sorted.
func (r *rig) waitsAfter(n int, failure error) []time.Duration {
	var mu sync.Mutex
	var waits []time.Duration
	r.send(series("%d", n)...)
	c, began := r.simple(), time.Now()
	for _, d := range c.ready() {
		c.nack(d, failure)
	}
	require.Zero(r.t, time.Since(began))
	r.push(mq.PushOptions{}, func(context.Context, *mq.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		waits = append(waits, time.Since(began))
		return nil
	})
	pass(time.Hour)
	require.Len(r.t, waits, n)
	return slices.Sorted(slices.Values(waits))
}

func TestJitterSpreadsFailuresOverItsShareOfTheBackoff(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{100 * time.Second}, Jitter: 0.2})
		waits := r.waitsAfter(1000, errBoom)
		require.GreaterOrEqual(t, waits[0], 80*time.Second)
		require.LessOrEqual(t, waits[999], 120*time.Second)
		var quarters [4]int
		for _, wait := range waits {
			quarters[min((wait-80*time.Second)/(10*time.Second), 3)]++
		}
		for _, n := range quarters {
			require.InDelta(t, 250, n, 100, "%v should be even", quarters) // That is seven standard deviations.
		}
	})
}

func TestJitterLeavesAHandlersOwnDelayExact(t *testing.T) {
	failures := map[string]error{"RetryAfter": mq.RetryAfter(time.Minute, errBoom), "Postpone": mq.Postpone(time.Minute)}
	suiteEach(t, failures, func(t *testing.T, r *rig, failure error) {
		r.declareGroup(mq.ConsumerGroupConfig{Jitter: 1})
		require.Equal(t, slices.Repeat([]time.Duration{time.Minute}, 10), r.waitsAfter(10, failure))
	})
}

func TestLastAttemptIsTheOneWhoseFailureMakesADeadLetter(t *testing.T) {
	consumers := map[string]func(*rig, mq.Handler){
		"push": func(r *rig, h mq.Handler) { r.push(mq.PushOptions{}, h) },
		"batch": func(r *rig, h mq.Handler) {
			r.runBatch(mq.PushOptions{}, mq.BatchOptions{}, func(ctx context.Context, ds []*mq.Delivery) error { return h(ctx, ds[0]) })
		},
		"simple": func(r *rig, h mq.Handler) {
			c := r.simple()
			for range 4 {
				d := c.next()
				c.nack(d, h(r.t.Context(), d))
			}
		},
	}
	suiteEach(t, consumers, func(t *testing.T, r *rig, consume func(*rig, mq.Handler)) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{0}})
		r.send("a")
		var last []bool
		consume(r, func(_ context.Context, d *mq.Delivery) error {
			last = append(last, d.LastAttempt)
			if len(last) == 3 {
				return mq.Postpone(0)
			}
			return errBoom
		})
		pass(time.Minute)
		require.Equal(t, []bool{false, false, true, true}, last)
		require.Len(t, r.deadLetters(), 1)
	})
}
