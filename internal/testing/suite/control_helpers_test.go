package suite_test

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (r *rig) brokerStats() mq.Stats {
	r.t.Helper()
	s, err := r.Stats(r.t.Context())
	require.NoError(r.t, err)
	return s
}

// topicCounts returns the statistics of the topic.
func (r *rig) topicCounts() mq.TopicStats {
	r.t.Helper()
	topics := r.brokerStats().Topics
	i := slices.IndexFunc(topics, func(s mq.TopicStats) bool { return s.Name == topic })
	require.NotEqual(r.t, -1, i)
	return topics[i]
}

// groupCounts returns the statistics of the group's first subscription, without the backlog's age.
func (r *rig) groupCounts() mq.SubscriptionStats {
	r.t.Helper()
	s := r.brokerStats().Subscriptions[0]
	require.Equal(r.t, group, s.ConsumerGroup)
	s.Backlog.OldestAge = 0
	return s
}

func (r *rig) resetTo(to mq.Position) {
	r.t.Helper()
	require.NoError(r.t, r.ResetOffset(r.t.Context(), group, topic, to))
}

// redriven redrives the given dead letters, or else all, and returns their number.
func (r *rig) redriven(ids ...mq.MessageID) int {
	r.t.Helper()
	n, err := r.Redrive(r.t.Context(), group, (*mq.RedriveOptions)(givenOrAll(ids)))
	require.NoError(r.t, err)
	return n
}

// purged purges the given messages, or else all, and returns their number.
func (r *rig) purged(topic string, ids ...mq.MessageID) int {
	r.t.Helper()
	n, err := r.Purge(r.t.Context(), topic, givenOrAll(ids))
	require.NoError(r.t, err)
	return n
}

func givenOrAll(ids []mq.MessageID) *mq.PurgeOptions {
	if ids == nil {
		return nil
	}
	return &mq.PurgeOptions{IDs: ids}
}

// giveUp makes a dead letter of each delivery.
func (c simple) giveUp(ds ...*mq.Delivery) {
	c.rig.t.Helper()
	for _, d := range ds {
		c.nack(d, mq.DeadLetter(errBoom))
	}
}

// offer sends a message that may be refused.
func (r *rig) offer(m mq.Message) error { return errorOf(r.NewProducer(nil).Send(r.t.Context(), m)) }

// offerHalf prepares a transaction that no check will decide.
func (r *rig) offerHalf(m mq.Message) (*mq.Tx, error) {
	p := r.NewProducer(&mq.ProducerOptions{
		TxGroup: "shop",
		Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil },
	})
	return p.Prepare(r.t.Context(), m)
}

func dueInAMinute(m mq.Message) mq.Message {
	m.Delay = time.Minute
	return m
}
