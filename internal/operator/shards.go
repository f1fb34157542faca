package operator

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
)

// Sharded reports whether statistics are those of a cluster with several shards.
func Sharded(stats mq.Stats) bool { return len(stats.Cluster.Shards) > 1 }

// MissingShards returns those that have not answered, and so are left out of all figures. A copy answers without a leader.
func MissingShards(stats mq.Stats) (ids []int) {
	for _, s := range stats.Cluster.Shards {
		if Sharded(stats) && s.Leader == "" && (!stats.Stale || s.LogIndex == 0) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// NameShards returns "shard 1" or "shards 1, 2".
func NameShards(ids []int) string {
	noun := "shards "
	if len(ids) == 1 {
		noun = "shard "
	}
	return noun + strings.Join(Map(ids, strconv.Itoa), ", ")
}

// KnowsMembers reports whether statistics come from a leader, since no other node knows who is reachable or lags.
func KnowsMembers(stats mq.Stats) bool {
	if Sharded(stats) {
		return !stats.Stale
	}
	return stats.Cluster.Node == stats.Cluster.Leader
}

// Duties returns how many shards a member has a copy of, and how many it leads. A non-voter has a copy of each.
func Duties(c mq.ClusterStats, id string) (holds, leads int) {
	for _, s := range c.Shards {
		if Holds(c, s, id) {
			holds++
		}
		if s.Leader == id {
			leads++
		}
	}
	return holds, leads
}

// Holds reports whether a member has a copy of a shard.
func Holds(c mq.ClusterStats, s mq.ShardStats, id string) bool {
	listed := func(s mq.ShardStats) bool { return slices.Contains(s.Members, id) }
	nonVoter := slices.ContainsFunc(c.Members, func(m mq.MemberStats) bool { return m.ID == id && !m.Voter })
	return listed(s) || nonVoter && !slices.ContainsFunc(c.Shards, listed)
}

// Move describes a shard's move, such as "from a to d". It is empty for one at rest.
func Move(s mq.ShardStats) string {
	var ends []string
	if s.Leaving != "" {
		ends = append(ends, "from "+s.Leaving)
	}
	if s.Joining != "" {
		ends = append(ends, "to "+s.Joining)
	}
	return strings.Join(ends, " ")
}

// ShardsOf returns the sorted shards that carry a topic.
func ShardsOf(t mq.Topic) []int {
	return slices.Compact(slices.Sorted(slices.Values(Map(t.Queues, func(q mq.Queue) int { return q.Shard }))))
}

// ShowsShards reports whether it is worth saying where a topic lies. A backup has shards, but no cluster.
func ShowsShards(stats mq.Stats, t mq.Topic) bool {
	return Sharded(stats) || t.Config.Shards > 1 || slices.ContainsFunc(t.Queues, func(q mq.Queue) bool { return q.Shard > 0 })
}

// Draining returns the IDs of a topic's queues that take no more messages. On each shard, those follow the first Queues.
func Draining(t mq.Topic) map[int]bool {
	draining, seen := map[int]bool{}, map[int]int{}
	for _, q := range t.Queues {
		seen[q.Shard]++
		if seen[q.Shard] > t.Config.Queues {
			draining[q.ID] = true
		}
	}
	return draining
}
