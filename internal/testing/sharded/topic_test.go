package sharded_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestOperatorsSeeOneTopic(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		require.ElementsMatch(t, []int{0, 1, 2}, l.declare(a, "orders", 3))
		require.Len(t, must(a.Topic(l.ctx, "orders")).Queues, 12)
		require.NoError(t, a.Subscribe(l.ctx, "billing", mq.Subscription{Topic: "orders"}))
		bodies := series("%d:order", 300)
		for _, body := range bodies {
			m := message("orders", body)
			m.Keys = []string{"all"}
			sent := must(a.NewProducer(nil).Send(l.ctx, m))
			require.Equal(t, sent.QueueID, must(a.FindByID(l.ctx, "orders", sent.ID)).QueueID)
			time.Sleep(time.Millisecond)
		}
		require.Equal(t, bodies, l.stored(a, "orders"))
		found := 0
		for _, err := range a.FindByKey(l.ctx, "orders", "all") {
			require.NoError(t, err)
			found++
		}
		require.Equal(t, 300, found)
		stats := must(a.Stats(l.ctx))
		require.Len(t, stats.Topics, 1)
		require.EqualValues(t, 300, stats.Topics[0].Messages)
		require.EqualValues(t, 300, stats.Subscriptions[0].Backlog.Ready)

		require.NoError(t, a.Pause(l.ctx, "billing", "orders"))
		var mended atomic.Bool
		h := l.consume(a, "orders", func(_ context.Context, d *mq.Delivery) error {
			if len(d.Group) == 2 && !mended.Load() {
				return mq.DeadLetter(errors.New("broken"))
			}
			return nil
		})
		pass(time.Second)
		require.Empty(t, h.acked())
		require.NoError(t, a.Resume(l.ctx, "billing", "orders"))
		pass(3 * time.Second)
		require.Len(t, h.acked(), 210)
		require.ElementsMatch(t, bodies[10:100], l.stored(a, mq.DeadLetterTopic("billing")))
		mended.Store(true)
		require.Equal(t, 90, must(a.Redrive(l.ctx, "billing", nil)))
		pass(time.Second)
		require.ElementsMatch(t, bodies, h.acked())
		require.Equal(t, 390, must(a.Purge(l.ctx, "orders", nil)))

		counts := must(a.Verify(l.ctx))
		require.Equal(t, []int{2, 1, 1}, []int{counts.Topics, counts.ConsumerGroups, counts.Subscriptions})
		require.NoError(t, a.DeleteTopic(l.ctx, "orders"))
		require.Len(t, l.declare(a, "orders", 1), 1)
		require.Empty(t, l.stored(a, "orders"))
	})
}

func TestPullConsumersShareTheQueuesOfAllShards(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		l.declare(l.machines["a"].Broker, "orders", 3)
		var consumers []*mq.PullConsumer
		for _, m := range l.running()[:2] {
			consumers = append(consumers, must(m.NewPullConsumer(l.ctx, "billing", mq.Subscription{Topic: "orders"}, nil)))
		}
		bodies := series("%d", 48)
		l.send(l.machines["c"].Broker, "orders", bodies...)
		var got []string
		var queues []int
		for _, c := range consumers {
			for rs := []*mq.Record{nil}; len(rs) > 0; {
				rs = must(c.Poll(l.ctx, &mq.PollOptions{Max: 5, Wait: time.Second}))
				got = append(got, each(rs, func(r *mq.Record) string { return string(r.Body) })...)
				require.NoError(t, c.CommitPolled(l.ctx))
			}
			own := each(must(c.Assignment(l.ctx)), func(q mq.AssignedQueue) int { return q.ID })
			require.Len(t, own, 6)
			queues = append(queues, own...)
		}
		require.ElementsMatch(t, bodies, got)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(queues))), 12)
		require.Zero(t, must(l.machines["c"].Backlog(l.ctx, "billing", "orders")))
	})
}
