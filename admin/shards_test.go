package admin_test

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

// twoShards has all topics on both. While the second is down, the calls that need every shard fail.
type twoShards struct {
	backend.Backend
	down bool
}

func (b *twoShards) Stats(ctx context.Context) (mq.Stats, error) {
	stats, err := b.Backend.Stats(ctx)
	second := mq.ShardStats{ID: 1, Leader: "b", Members: []string{"a", "b", "c"}, Joining: "c", Leaving: "a", Topics: 7, Bytes: 2048}
	if b.down {
		second.Leader, stats.Topics = "", nil
	}
	stats.Cluster = mq.ClusterStats{
		Node: "a", Leader: "a", Shards: []mq.ShardStats{{Leader: "a", Members: []string{"a", "b"}, Topics: 1}, second},
		Members: []mq.MemberStats{
			{ID: "a", Addr: "mq-a:1", Voter: true, Reachable: true}, {ID: "b", Addr: "mq-b:1", Voter: true, Reachable: true}, {ID: "c", Addr: "mq-c:1", Voter: true, Reachable: true},
		},
	}
	return stats, err
}

func (b *twoShards) Topic(ctx context.Context, name string) (backend.Topic, error) {
	t, err := b.Backend.Topic(ctx, name)
	t.Config.Queues, t.Queues = 1, []mq.Queue{{ID: 0}, {ID: 1, NextOffset: 5}, {ID: 2, Shard: 1, NextOffset: 8}}
	if b.down {
		t.Queues[2].FirstOffset, t.Queues[2].NextOffset = -1, -1
	}
	return t, err
}

func (b *twoShards) Groups(ctx context.Context) ([]backend.Group, error) {
	if b.down {
		return nil, mq.ErrUnavailable
	}
	return b.Backend.Groups(ctx)
}

func newShardedFixture(t *testing.T) (*fixture, *twoShards) {
	shards := new(twoShards)
	r := newWrappedFixture(t, func(b backend.Backend) backend.Backend {
		shards.Backend = b
		return shards
	})
	r.Drain("billing", "orders", ack)
	r.send(mq.Message{Topic: "orders"})
	return r, shards
}

func TestPagesShowShards(t *testing.T) {
	r, _ := newShardedFixture(t)
	cluster := r.read("cluster")
	require.Contains(t, cluster, "Shards with a leader 2 of 2 Voters up 3 of 3 Moving 1")
	require.Contains(t, cluster, "Shard 0 a a, b at rest 1 0 B Shard 1 b a, b, c from a to c 7 2.0 KiB")
	require.Contains(t, cluster, "a mq-a:1 Voter reachable 1 of 2 0 b mq-b:1 Voter reachable 1 of 2 0 c mq-c:1 Voter reachable 0 of 1 0")
	require.Contains(t, r.read("topic?topic=orders"), "Queue 0 0 0 0 Queue 1 draining 0 0 5 Queue 2 1 0 8")
	require.NotContains(t, r.read("./"), "incomplete")
}

func TestEveryPageSaysThatAShardIsMissing(t *testing.T) {
	r, shards := newShardedFixture(t)
	shards.down = true
	for _, target := range []string{"./", "topics", "topic?topic=orders", "groups", "group?group=billing", "dead-letters", "delayed", "cluster", "resize?topic=orders"} {
		require.Contains(t, r.read(target), "The figures are incomplete: they lack all that lies on shard 1", target)
	}
	require.Contains(t, r.read("./"), "Shard 1 has no leader")
	require.Contains(t, r.read("cluster"), "Shard 1 none a, b, c from a to c unknown unknown")
	require.Contains(t, r.read("topic?topic=orders"), "Queue 2 1 unknown unknown")
}

func TestAShardThatComesBackMakesNoPeak(t *testing.T) {
	r, shards := newShardedFixture(t)
	for _, down := range []bool{false, true, true, false} {
		shards.down = down
		r.Advance(2 * time.Second)
		r.get("./")
	}
	require.Contains(t, r.read("./"), "Stored 0 /s")
}

func TestResizingRaisesShards(t *testing.T) {
	single := newFixture(t, writes)
	single.send(mq.Message{Topic: "orders"})
	require.NotContains(t, single.read("resize?topic=orders"), "Shards")

	r, _ := newShardedFixture(t)
	require.Contains(t, r.get("resize?topic=orders"), `name="shards"`)
	require.Contains(t, r.confirm("resize?topic=orders", url.Values{"queues": {"1"}, "shards": {"2"}}), "Shards 2")
}
