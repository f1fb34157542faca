package suite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestTopicStatsCountEachKindOfMessage(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.sendMessages(bulky("a"), bulky("b"), dueInAMinute(bulky("c")))
		tx, err := r.offerHalf(bulky("d"))
		require.NoError(t, err)
		interrupt()
		s := r.topicCounts()
		require.InDelta(t, 4100, s.Bytes, 100)
		require.InDelta(t, 2050, s.StoredBytes, 50)
		require.Equal(t, mq.TopicStats{Name: topic, Messages: 2, Delayed: 1, Half: 1, Stored: 2, Bytes: s.Bytes, StoredBytes: s.StoredBytes}, s)
		require.Equal(t, 1, r.brokerStats().PendingTxs)

		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		pass(time.Minute)
		r.simple().drain()
		pass(time.Hour)
		interrupt()
		s = r.topicCounts()
		require.InDelta(t, 4100, s.StoredBytes, 100)
		require.Equal(t, mq.TopicStats{Name: topic, Stored: 4, StoredBytes: s.StoredBytes}, s)
		require.Zero(t, r.brokerStats().PendingTxs)
	})
}

func TestStatsCountParkedTransactionsAsPending(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.NoError(t, errorOf(r.offerHalf(msg("parked"))))
		pass(time.Hour)
		require.NoError(t, errorOf(r.offerHalf(msg("fresh"))))
		s := r.brokerStats()
		require.Equal(t, []int{2, 1}, []int{s.PendingTxs, s.ParkedTxs})
		_, reports := r.site.(dirSite)
		require.Equal(t, reports, s.FreeDiskBytes != -1)
	})
}

func TestSubscriptionStatsCountEachOutcome(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		duplicate := mq.Message{Topic: topic, Keys: []string{"k"}}
		r.sendMessages(duplicate, msg("dead"), msg("retried"), msg("leased"))
		c := r.simple()
		ds := c.ready()
		c.ack(ds[0])
		r.sendMessages(duplicate)
		require.Empty(t, c.ready())
		c.giveUp(ds[1])
		c.nack(ds[2], errBoom)
		r.send("unread")
		interrupt()
		require.Equal(t, mq.SubscriptionStats{
			ConsumerGroup: group, Topic: topic, Backlog: mq.Backlog{Ready: 1, InFlight: 1, Retrying: 1},
			Delivered: 4, Acked: 1, Retried: 1, DeadLettered: 1, Deduplicated: 1,
		}, r.groupCounts())
	})
}

func TestStatsOfAPullGroupCountPollsAndCommits(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		c, err := r.NewPullConsumer(t.Context(), group, everything, &mq.PullOptions{Name: "loader"})
		require.NoError(t, err)
		r.send("a", "b", "c")
		pulling := puller{c, t}
		pulling.commit(pulling.poll(3)[1])
		require.Equal(t, mq.SubscriptionStats{
			ConsumerGroup: group, Topic: topic, Backlog: mq.Backlog{Ready: 1}, Consumers: []string{"loader"}, Pull: true, Delivered: 3, Acked: 2,
		}, r.groupCounts())
	})
}

func TestStatsAreSortedAndNameOpenConsumers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, names := range [][3]string{{"g2", "t1", "w1"}, {"g1", "t2", "w2"}, {"g1", "t1", "w3"}, {"g1", "t1", "w4"}} {
			sub := mq.Subscription{Topic: names[1]}
			c, err := r.NewSimpleConsumer(t.Context(), names[0], sub, &mq.SimpleOptions{Name: names[2]})
			require.NoError(t, err)
			if names[0] == "g2" {
				require.NoError(t, c.Close())
			}
		}
		r.sendTo("t0", "a")
		s := r.brokerStats()
		require.Equal(t, []string{"t0", "t1", "t2"}, each(s.Topics, func(s mq.TopicStats) string { return s.Name }))
		require.Equal(t, []string{"g1 t1 [w3 w4]", "g1 t2 [w2]", "g2 t1 []"},
			each(s.Subscriptions, func(s mq.SubscriptionStats) string {
				return fmt.Sprintf("%s %s %v", s.ConsumerGroup, s.Topic, s.Consumers)
			}))
	})
}

func TestStatsOfAPullGroupCountWhatItWanted(t *testing.T) {
	suiteEach(t, map[string][]string{"all": {"a", "a", "a"}, "some": {"b", "a", "b", "a", "a"}}, func(t *testing.T, r *rig, tags []string) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		c, err := r.NewPullConsumer(t.Context(), group, tagged("a"), &mq.PullOptions{Name: "loader"})
		require.NoError(t, err)
		r.sendTagged(tags...)
		pulling := puller{c, t}
		pulling.commit(pulling.poll(3)[1])
		require.Equal(t, mq.SubscriptionStats{
			ConsumerGroup: group, Topic: topic, Backlog: mq.Backlog{Ready: 1}, Consumers: []string{"loader"}, Pull: true, Delivered: 3, Acked: 2,
		}, r.groupCounts())
	})
}
