package mqtype

import "time"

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
	// Stale is as in mq.Record. Consumers and what they hold are then not known.
	Stale bool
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
	// Cancelled is all that mq.Broker.Cancel has ever withdrawn.
	Cancelled int64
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
	// Tenants counts the tenants that have messages ready, once for each priority, as far as consumers have looked.
	// ThrottledTenants counts those among them that wait at one of the group's limits for each tenant.
	Tenants, ThrottledTenants int64
	// RateLimited reports that messages wait for the group's RateLimit.
	RateLimited bool
	// DeliveredByPriority has the deliveries of each priority, as [TrafficStats] counts them. It is nil if all had priority 0.
	DeliveredByPriority []int64
	// Consumers names those that are open. Each broadcast consumer has a subscription of its own.
	Consumers               []string
	Pull, Broadcast, Paused bool
	// Failing reports that most of the recent attempts have failed, and that messages wait for another.
	// mq.BrowseOptions.Retrying shows them.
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

// ClusterStats describes the members of a cluster.
type ClusterStats struct {
	// Node is the member that has answered: the leader, unless the figures are stale. Leader is empty if it knows none.
	Node, Leader string
	// Members is sorted by ID.
	Members []MemberStats
	// LogTerm and LogIndex say where Node's Raft log ends. Of two members, the one with the higher term has more of the
	// cluster's history, and if their terms are equal, the one with the higher index.
	LogTerm, LogIndex uint64
	// Shards is sorted by ID. With several, Members has all nodes, and the other fields above describe shard 0.
	Shards []ShardStats
}

// ShardStats describes one of a cluster's Raft groups.
type ShardStats struct {
	ID int
	// Leader is empty if the shard has not answered. Its topics are then missing from all other figures.
	Leader string
	// Members has the sorted IDs of the nodes that hold it.
	Members []string
	// Joining and Leaving name the nodes that it is moving to and from. Either may be empty.
	Joining, Leaving string
	// Topics counts those that it carries a part of, and Bytes is their size there.
	Topics int
	Bytes  int64
	// LogTerm and LogIndex are as in [ClusterStats], for the member that has answered for this shard.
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

// Backlog counts the messages of a topic that a consumer group has not finished. Those that its filter
// excludes are not among them.
type Backlog struct {
	// Ready includes the messages that wait behind their message group. InFlight are leased, and
	// Retrying wait for a backoff to pass. A group of RocketMQ 4 clients has those in its "%RETRY%" topic.
	Ready, InFlight, Retrying int64
	// OldestAge is how long ago the oldest of them entered its queue.
	OldestAge time.Duration
}

// BacklogBreakdown divides the messages that a consumer group has not finished by priority and tenant.
type BacklogBreakdown struct {
	// ByPriority counts all of them. Its index is the priority.
	ByPriority []int64
	// Tenants has the largest 100, the largest first. Among more than 16,384 tenants, it may lack one that has less than
	// an 8,192nd of the messages. Others counts the messages of the tenants that it lacks.
	Tenants []TenantBacklog
	Others  int64
}

// TenantBacklog is one tenant's part of a [BacklogBreakdown].
type TenantBacklog struct {
	// Tenant is empty for the messages that have none.
	Tenant   string
	Messages int64
	// ByPriority divides Messages. Its index is the priority.
	ByPriority []int64
}

// BacklogAlert says that a queue has reached mq.Options.BacklogAlert.
type BacklogAlert struct {
	// ConsumerGroup is empty if the topic has no subscriber.
	ConsumerGroup, Topic string
	// QueueID is the longest queue, and Messages its backlog.
	QueueID  int
	Messages int64
}

// Verification counts what mq.Broker.Verify has read.
type Verification struct {
	Topics, ConsumerGroups, Subscriptions, Schedules, PendingTxs int
	// Messages, Delayed and Half are as in [TopicStats], over all topics. Unfinished counts the messages
	// that a subscription has reached and is not done with, once for each. Marks counts the remembered
	// dedup keys, acks, verdicts and remote sends, with the expired ones that have yet to be cleared away.
	Messages, Delayed, Half, Unfinished, Marks int64
	// Entries is the number of keys in the store, and Bytes their size with that of their values.
	Entries, Bytes int64
}
