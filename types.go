package mq

import "github.com/pocketmq/mq/mqtype"

// Configuration, statistics and enumerations are defined in package mqtype, which documents their fields and values.

// TopicConfig configures a topic. Its fields are Type, Queues, Shards, Retention, MaxAge, MaxBytes, WhenFull, Perm,
// DedupWindow and Trace, which [mqtype.TopicConfig] explains.
type TopicConfig = mqtype.TopicConfig

// Topic is a snapshot of a topic. Its fields are Name, Config and Queues, which [mqtype.Topic] explains.
type Topic = mqtype.Topic

// Queue is a snapshot of one of a topic's queues. Its fields are ID, FirstOffset, NextOffset and Shard, which
// [mqtype.Queue] explains.
type Queue = mqtype.Queue

// AssignedQueue is a queue that a pull consumer has. Its fields are ID, Committed and Polled, which
// [mqtype.AssignedQueue] explains.
type AssignedQueue = mqtype.AssignedQueue

// ConsumerGroupConfig configures a consumer group. Its fields are MaxAttempts, Backoff, Order, OnExhausted,
// DedupWindow, RateLimit, TenantRateLimit, TenantConcurrency and Jitter, which [mqtype.ConsumerGroupConfig] explains.
type ConsumerGroupConfig = mqtype.ConsumerGroupConfig

// MessageID names a message. See [mqtype.MessageID].
type MessageID = mqtype.MessageID

// MessageGroup names messages that must be delivered in order, such as those of one customer. See
// [mqtype.MessageGroup].
type MessageGroup = mqtype.MessageGroup

// MessageStatus is what one consumer group has done with a message. Its fields are ConsumerGroup, State, Attempts,
// Reason, Consumer and Until, which [mqtype.MessageStatus] explains.
type MessageStatus = mqtype.MessageStatus

// Result is how a consumer group has finished a message. Its fields are State, Reason and Body, which [mqtype.Result]
// explains.
type Result = mqtype.Result

// BlockedGroup is a message group whose first message waits for a retry, or is held as a dead letter. Its fields are
// Group, Messages, Head and Status, which [mqtype.BlockedGroup] explains.
type BlockedGroup = mqtype.BlockedGroup

// TraceEvent is one step in a message's history. Its fields are Kind, At, ConsumerGroup, Consumer, Attempt and Reason,
// which [mqtype.TraceEvent] explains.
type TraceEvent = mqtype.TraceEvent

// Stats describes a whole broker. Its fields are Topics, Subscriptions, Traffic, Verdicts, ConsumerGroups, PendingTxs,
// ParkedTxs, FreeDiskBytes, Cluster and Stale, which [mqtype.Stats] explains.
type Stats = mqtype.Stats

// TopicStats counts a topic's messages. Its fields are Name, Messages, Delayed, Half, Bytes, Stored, StoredBytes,
// Dropped and Cancelled, which [mqtype.TopicStats] explains.
type TopicStats = mqtype.TopicStats

// SubscriptionStats counts what a consumer group has done with a topic. Its fields are ConsumerGroup, Topic, Backlog,
// QueueingAge, Held, Tenants, ThrottledTenants, RateLimited, DeliveredByPriority, Consumers, Pull, Broadcast, Paused,
// Failing, Delivered, Acked, Retried, DeadLettered and Deduplicated, which [mqtype.SubscriptionStats] explains.
type SubscriptionStats = mqtype.SubscriptionStats

// TrafficStats counts what has gone from a topic to a consumer group, its broadcast consumers included. Its fields are
// ConsumerGroup, Topic, Delivered, DeliveredBytes, Retried and DeadLettered, which [mqtype.TrafficStats] explains.
type TrafficStats = mqtype.TrafficStats

// VerdictStats counts the half messages of a topic whose transaction has been decided. Its fields are Topic, Committed
// and RolledBack, which [mqtype.VerdictStats] explains.
type VerdictStats = mqtype.VerdictStats

// ClusterStats describes the members of a cluster. Its fields are Node, Leader, Members, LogTerm, LogIndex and Shards,
// which [mqtype.ClusterStats] explains.
type ClusterStats = mqtype.ClusterStats

// ShardStats describes one of a cluster's Raft groups. Its fields are ID, Leader, Members, Joining, Leaving, Topics,
// Bytes, LogTerm and LogIndex, which [mqtype.ShardStats] explains.
type ShardStats = mqtype.ShardStats

// MemberStats describes one member of a cluster. Its fields are ID, Addr, Voter, Reachable, Lag and Problem, which
// [mqtype.MemberStats] explains.
type MemberStats = mqtype.MemberStats

// Backlog counts the messages of a topic that a consumer group has not finished. Its fields are Ready, InFlight,
// Retrying and OldestAge, which [mqtype.Backlog] explains.
type Backlog = mqtype.Backlog

// BacklogBreakdown divides a backlog by priority and tenant. Its fields are ByPriority, Tenants and Others, which
// [mqtype.BacklogBreakdown] explains.
type BacklogBreakdown = mqtype.BacklogBreakdown

// TenantBacklog is one tenant's part of a [BacklogBreakdown]. Its fields are Tenant, Messages and ByPriority, which
// [mqtype.TenantBacklog] explains.
type TenantBacklog = mqtype.TenantBacklog

// BacklogAlert says that a queue has reached [Options.BacklogAlert]. Its fields are ConsumerGroup, Topic, QueueID and
// Messages, which [mqtype.BacklogAlert] explains.
type BacklogAlert = mqtype.BacklogAlert

// Verification counts what [Broker.Verify] has read. Its fields are Topics, ConsumerGroups, Subscriptions, Schedules,
// PendingTxs, Messages, Delayed, Half, Unfinished, Marks, Entries and Bytes, which [mqtype.Verification] explains.
type Verification = mqtype.Verification

// FlushMode says what a confirmed call has survived. Its values are FlushSync and FlushAsync, which [mqtype.FlushMode]
// explains.
type FlushMode = mqtype.FlushMode

// The values of [mqtype.FlushMode].
const (
	FlushSync  = mqtype.FlushSync
	FlushAsync = mqtype.FlushAsync
)

// TopicType says which kinds of message a topic accepts. Its values are Mixed, Normal, FIFO, Delay, Transaction and
// Priority, which [mqtype.TopicType] explains.
type TopicType = mqtype.TopicType

// The values of [mqtype.TopicType].
const (
	Mixed       = mqtype.Mixed
	Normal      = mqtype.Normal
	FIFO        = mqtype.FIFO
	Delay       = mqtype.Delay
	Transaction = mqtype.Transaction
	Priority    = mqtype.Priority
)

// FullPolicy says what a send does when a topic is at its MaxBytes, and has no consumed messages left to delete. Its
// values are RejectWhenFull, BlockWhenFull and DropOldestWhenFull, which [mqtype.FullPolicy] explains.
type FullPolicy = mqtype.FullPolicy

// The values of [mqtype.FullPolicy].
const (
	RejectWhenFull     = mqtype.RejectWhenFull
	BlockWhenFull      = mqtype.BlockWhenFull
	DropOldestWhenFull = mqtype.DropOldestWhenFull
)

// Perm says what may be done with a topic. Its values are ReadWrite, ReadOnly and WriteOnly, which [mqtype.Perm]
// explains.
type Perm = mqtype.Perm

// The values of [mqtype.Perm].
const (
	ReadWrite = mqtype.ReadWrite
	ReadOnly  = mqtype.ReadOnly
	WriteOnly = mqtype.WriteOnly
)

// Order says which messages wait for one another. Its values are OrderByGroup, OrderByQueue and OrderNone, which
// [mqtype.Order] explains.
type Order = mqtype.Order

// The values of [mqtype.Order].
const (
	OrderByGroup = mqtype.OrderByGroup
	OrderByQueue = mqtype.OrderByQueue
	OrderNone    = mqtype.OrderNone
)

// ExhaustPolicy says what a dead letter means for the messages that wait behind it. Its values are ContinueGroup and
// HoldGroup, which [mqtype.ExhaustPolicy] explains.
type ExhaustPolicy = mqtype.ExhaustPolicy

// The values of [mqtype.ExhaustPolicy].
const (
	ContinueGroup = mqtype.ContinueGroup
	HoldGroup     = mqtype.HoldGroup
)

// DedupMode says what a message's DedupKey does. Its values are DedupWithinWindow, DedupUntilDone and DedupReplace,
// which [mqtype.DedupMode] explains.
type DedupMode = mqtype.DedupMode

// The values of [mqtype.DedupMode].
const (
	DedupWithinWindow = mqtype.DedupWithinWindow
	DedupUntilDone    = mqtype.DedupUntilDone
	DedupReplace      = mqtype.DedupReplace
)

// TxState is a verdict on a transaction. Its values are TxUnknown, TxCommit and TxRollback, which [mqtype.TxState]
// explains.
type TxState = mqtype.TxState

// The values of [mqtype.TxState].
const (
	TxUnknown  = mqtype.TxUnknown
	TxCommit   = mqtype.TxCommit
	TxRollback = mqtype.TxRollback
)

// MessageState is where a message stands in one consumer group. Its values are StateDelayed, StateReady, StateBlocked,
// StateInFlight, StateRetrying, StateCommitted, StateDeadLettered, StateFiltered, StateSkipped, StateDiscarded and
// StateCancelled, which [mqtype.MessageState] explains.
type MessageState = mqtype.MessageState

// The values of [mqtype.MessageState].
const (
	StateDelayed      = mqtype.StateDelayed
	StateReady        = mqtype.StateReady
	StateBlocked      = mqtype.StateBlocked
	StateInFlight     = mqtype.StateInFlight
	StateRetrying     = mqtype.StateRetrying
	StateCommitted    = mqtype.StateCommitted
	StateDeadLettered = mqtype.StateDeadLettered
	StateFiltered     = mqtype.StateFiltered
	StateSkipped      = mqtype.StateSkipped
	StateDiscarded    = mqtype.StateDiscarded
	StateCancelled    = mqtype.StateCancelled
)

// TraceKind says what happened to a message. Its values are TraceStored, TracePrepared, TraceCommitted, TraceReleased,
// TraceDelivered, TraceFailed, TracePostponed, TraceReturned, TraceAcked, TraceDeduplicated, TraceDeadLettered,
// TraceRedriven and TraceCancelled, which [mqtype.TraceKind] explains.
type TraceKind = mqtype.TraceKind

// The values of [mqtype.TraceKind].
const (
	TraceStored       = mqtype.TraceStored
	TracePrepared     = mqtype.TracePrepared
	TraceCommitted    = mqtype.TraceCommitted
	TraceReleased     = mqtype.TraceReleased
	TraceDelivered    = mqtype.TraceDelivered
	TraceFailed       = mqtype.TraceFailed
	TracePostponed    = mqtype.TracePostponed
	TraceReturned     = mqtype.TraceReturned
	TraceAcked        = mqtype.TraceAcked
	TraceDeduplicated = mqtype.TraceDeduplicated
	TraceDeadLettered = mqtype.TraceDeadLettered
	TraceRedriven     = mqtype.TraceRedriven
	TraceCancelled    = mqtype.TraceCancelled
)
