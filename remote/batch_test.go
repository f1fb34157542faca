package remote_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (w *world) sendInOrder(n int) {
	ms := make([]mq.Message, n)
	for i := range ms {
		ms[i] = mq.Message{Topic: "orders", Group: "A", Body: fmt.Append(nil, i)}
	}
	_, err := w.broker.NewProducer(nil).SendBatch(w.t.Context(), ms)
	require.NoError(w.t, err)
}

func (p *peer) runBatch(t *testing.T, opts *mq.BatchOptions, h mq.BatchHandler) {
	c, err := p.NewPushConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(t, err)
	go c.RunBatch(t.Context(), h, opts) //nolint:errcheck // Its client may be cut off.
}

func TestARunningBatchKeepsItsMessagesAcrossARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sendInOrder(300)
		var deliveries atomic.Int64
		w.dial().runBatch(t, &mq.BatchOptions{Max: 300}, func(_ context.Context, ds []*mq.Delivery) error {
			deliveries.Add(int64(len(ds)))
			time.Sleep(time.Minute)
			return nil
		})
		pass(time.Second)
		w.crash()
		pass(2 * time.Minute)
		require.EqualValues(t, 300, deliveries.Load())
		require.Zero(t, w.backlog())
	})
}

func TestALingeringBatchOutlastsTheServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sendInOrder(3)
		var deliveries atomic.Int64
		w.dial().runBatch(t, &mq.BatchOptions{Linger: time.Minute}, func(_ context.Context, ds []*mq.Delivery) error {
			deliveries.Add(int64(len(ds)))
			return nil
		})
		pass(30 * time.Second)
		w.crash()
		pass(2 * time.Minute)
		require.EqualValues(t, 3, deliveries.Load())
		require.Zero(t, w.backlog())
	})
}

func TestAMessageThatKillsClientsIsFoundWithinItsBatch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, err := w.broker.DeclareConsumerGroup(t.Context(), "billing", &mq.ConsumerGroupConfig{MaxAttempts: 3})
		require.NoError(t, err)
		w.sendInOrder(50)
		for range 6 {
			p := w.dial()
			p.runBatch(t, nil, func(ctx context.Context, ds []*mq.Delivery) error {
				if !slices.ContainsFunc(ds, func(d *mq.Delivery) bool { return string(d.Body) == "40" }) {
					return nil
				}
				time.Sleep(time.Second)
				p.cutOff()
				return untilCancelled(ctx, nil)
			})
			pass(time.Minute)
			_ = p.Close() // it may be cut off
		}
		require.Equal(t, []string{"40"}, w.stored(mq.DeadLetterTopic("billing")))
		require.Zero(t, w.backlog())
	})
}
