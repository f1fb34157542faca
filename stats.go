package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

// Stats describes a whole broker. Its subscriptions are counted one after another, not at one instant.
type Stats struct {
	// Topics is sorted by name, and Subscriptions by group and topic.
	Topics        []TopicStats
	Subscriptions []SubscriptionStats
	// Traffic and Verdicts are sorted likewise, and start from zero when the broker is opened. Verdicts
	// leaves out the topics that have had none.
	Traffic  []TrafficStats
	Verdicts []VerdictStats
	// ConsumerGroups includes those without a subscription.
	ConsumerGroups int
	// PendingTxs includes ParkedTxs.
	PendingTxs, ParkedTxs int
	// FreeDiskBytes is -1 if the store cannot tell.
	FreeDiskBytes int64
	// Cluster is zero unless the broker is a cluster's.
	Cluster ClusterStats
	// Stale is as in [Record]. Consumers and what they hold are then not known.
	Stale bool
}

// ClusterStats describes the members of a cluster.
type ClusterStats struct {
	// Node is the member that has answered: the leader, unless the figures are stale. Leader is empty if it knows none.
	Node, Leader string
	// Members is sorted by ID.
	Members []MemberStats
	// LogTerm and LogIndex say where Node's Raft log ends. Of two members, the one with the higher term has more of the
	// cluster's history, and if their terms are equal, the one with the higher index.
	LogTerm, LogIndex uint64
}

// MemberStats describes one member of a cluster.
type MemberStats struct {
	ID, Addr string
	// Voter is false for a replica, and for a node that began empty until it has caught up.
	Voter bool
	// Reachable reports whether it answers the leader, and Lag counts the commits that it lacks. Only the leader
	// knows those of another member. Lag is -1 in a follower's figures, and until the member has answered this leader.
	Reachable bool
	Lag       int64
	// Problem says in words what is wrong with the member, such as a full disk. It is empty if nothing is known to be.
	Problem string
}

// TopicStats counts a topic's messages.
type TopicStats struct {
	Name string
	// Messages are in the queues, consumed or not. Delayed and Half ones have yet to enter them.
	Messages, Delayed, Half int64
	// Bytes is the size of all three, as it counts toward MaxBytes.
	Bytes int64
	// Stored is all that has ever entered the queues. Dropped is what MaxAge and DropOldestWhenFull have
	// deleted before it was consumed.
	Stored, StoredBytes, Dropped int64
}

// SubscriptionStats counts what a consumer group has done with a topic.
type SubscriptionStats struct {
	ConsumerGroup, Topic string
	Backlog              Backlog
	// QueueingAge is the age of the oldest message that waits for a consumer, and has neither failed nor
	// been found to wait for its message group.
	QueueingAge time.Duration
	// Held counts the message groups that wait for a dead letter; see [HoldGroup].
	Held int64
	// Consumers names those that are open. Each broadcast consumer has a subscription of its own.
	Consumers               []string
	Pull, Broadcast, Paused bool
	// Failing reports that most of the recent attempts have failed, and that messages wait for another.
	// [BrowseOptions.Retrying] shows them.
	Failing bool
	// The totals since the group subscribed. Acked includes what pull consumers have committed.
	Delivered, Acked, Retried, DeadLettered, Deduplicated int64
}

// TrafficStats counts what has gone from a topic to a consumer group, its broadcast consumers included.
// It suits rates, since it never falls while the broker is open and the group subscribes.
type TrafficStats struct {
	ConsumerGroup, Topic string
	// A delivery to a push consumer counts once its handler has returned. Its bytes are as in [TopicStats].
	Delivered, DeliveredBytes, Retried, DeadLettered int64
}

// VerdictStats counts the half messages of a topic whose transaction has been decided.
type VerdictStats struct {
	Topic                 string
	Committed, RolledBack int64
}

// Stats describes the broker. It is cheap enough to call every second: it reads only the message at which a
// subscription stands, if that has moved, and counts each new one once for a subscription with a filter.
func (b *Broker) Stats(ctx context.Context) (Stats, error) {
	s, err := b.backend.Stats(ctx)
	if err != nil {
		return Stats{}, during("stats", err)
	}
	return Stats{
		Topics: convert(s.Topics, func(t backend.TopicStats) TopicStats { return TopicStats(t) }),
		Subscriptions: convert(s.Subscriptions, func(s backend.SubscriptionStats) SubscriptionStats {
			return SubscriptionStats{
				ConsumerGroup: s.ConsumerGroup, Topic: s.Topic, Backlog: Backlog(s.Backlog), QueueingAge: s.QueueingAge, Held: s.Held,
				Consumers: s.Consumers, Pull: s.Pull, Broadcast: s.Broadcast, Paused: s.Paused, Failing: s.Failing,
				Delivered: s.Delivered, Acked: s.Acked, Retried: s.Retried, DeadLettered: s.DeadLettered, Deduplicated: s.Deduplicated,
			}
		}),
		Traffic:        convert(s.Traffic, func(t backend.TrafficStats) TrafficStats { return TrafficStats(t) }),
		Verdicts:       convert(s.Verdicts, func(v backend.VerdictStats) VerdictStats { return VerdictStats(v) }),
		ConsumerGroups: s.ConsumerGroups, PendingTxs: s.PendingTxs, ParkedTxs: s.ParkedTxs, FreeDiskBytes: s.FreeDiskBytes,
		Cluster: ClusterStats{s.Cluster.Node, s.Cluster.Leader, convert(s.Cluster.Members, func(m backend.MemberStats) MemberStats { return MemberStats(m) }), s.Cluster.LogTerm, s.Cluster.LogIndex},
		Stale:   s.Stale,
	}, nil
}
