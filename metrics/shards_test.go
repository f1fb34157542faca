package metrics_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
)

// sharded is a backend with the statistics of two shards, of which the second may have no leader.
type sharded struct {
	backend.Backend
	second    mq.ShardStats
	delivered int64
}

func (s *sharded) Stats(context.Context) (mq.Stats, error) {
	return mq.Stats{
		Topics:        []mq.TopicStats{{Name: "orders", Stored: 9, Messages: 9}},
		Subscriptions: []mq.SubscriptionStats{{ConsumerGroup: "billing", Topic: "orders", Backlog: mq.Backlog{Ready: 3}}},
		Traffic:       []mq.TrafficStats{{ConsumerGroup: "billing", Topic: "orders", Delivered: s.delivered}},
		Cluster: mq.ClusterStats{
			Node: "a", Leader: "a",
			Members: []mq.MemberStats{{ID: "a", Voter: true, Reachable: true}, {ID: "b", Voter: true}, {ID: "c"}},
			Shards:  []mq.ShardStats{{ID: 0, Leader: "a", Members: []string{"a"}, Topics: 1, Bytes: 10}, s.second},
		},
	}, nil
}

func (s *sharded) ScheduleStats(ctx context.Context) ([]backend.ScheduleStats, error) {
	if s.second.Leader == "" {
		return nil, mq.ErrUnavailable
	}
	return s.Backend.ScheduleStats(ctx)
}

func newSharded(t *testing.T) (*sharded, *mq.Broker) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	parts := hooks.PartsOf(mqtest.New(t, nil).Broker)
	s := &sharded{Backend: parts.Backend, second: mq.ShardStats{ID: 1, Leader: "a", Members: []string{"a", "b"}, Joining: "b", Topics: 2, Bytes: 20}}
	parts.Backend = s
	return s, hooks.Assemble(parts)
}

func TestShardsHaveSeries(t *testing.T) {
	_, b := newSharded(t)
	requireValues(t, metrics.NewCollector(b, nil), values{
		"pocketmq_cluster_shards": 2, "pocketmq_cluster_missing_shards": 0, "pocketmq_shard_has_leader 0": 1, "pocketmq_shard_has_leader 1": 1,
		"pocketmq_shard_moving 0": 0, "pocketmq_shard_moving 1": 1, "pocketmq_shard_bytes 1": 20, "pocketmq_shard_topics 1": 2,
		"pocketmq_cluster_led_shards a": 2, "pocketmq_cluster_led_shards b": 0,
		"pocketmq_cluster_held_shards a": 2, "pocketmq_cluster_held_shards b": 1, "pocketmq_cluster_held_shards c": 2,
	})
}

func TestAScrapeWithoutAShardSaysSoAndHasNoCounters(t *testing.T) {
	s, b := newSharded(t)
	c := metrics.NewCollector(b, nil)
	counters := []string{"rocketmq_messages_in_total orders", "rocketmq_messages_out_total billing orders"}
	whole := scrape(t, c)
	s.second.Leader = ""
	partial := scrape(t, c)
	for _, name := range slices.Concat(counters, []string{"pocketmq_shard_bytes 1"}) {
		require.Contains(t, whole, name)
		require.NotContains(t, partial, name)
	}
	requireValues(t, c, values{
		"pocketmq_up": 1, "pocketmq_cluster_missing_shards": 1, "pocketmq_shard_has_leader 1": 0, "rocketmq_consumer_lag_messages billing orders": 3,
	})
}

func TestACounterDoesNotFallWhenOneShardStartsFromZero(t *testing.T) {
	s, b := newSharded(t)
	c := metrics.NewCollector(b, nil)
	for _, step := range []struct{ sum, want int64 }{{100, 100}, {60, 100}, {70, 110}, {5, 110}, {6, 111}} {
		s.delivered = step.sum
		requireValues(t, c, values{"rocketmq_messages_out_total billing orders": float64(step.want)})
	}
}
