package mq

import "github.com/pocketmq/mq/mqtype"

// Configuration, statistics and enumerations are defined in package mqtype, which documents their fields and values.

// TopicConfig configures a topic. [mqtype.TopicConfig] has its fields.
type TopicConfig = mqtype.TopicConfig

// Topic is a snapshot of a topic. [mqtype.Topic] has its fields.
type Topic = mqtype.Topic

// Queue is a snapshot of one of a topic's queues. [mqtype.Queue] has its fields.
type Queue = mqtype.Queue

// AssignedQueue is a queue that a pull consumer has. [mqtype.AssignedQueue] has its fields.
type AssignedQueue = mqtype.AssignedQueue

// ConsumerGroupConfig configures a consumer group. [mqtype.ConsumerGroupConfig] has its fields.
type ConsumerGroupConfig = mqtype.ConsumerGroupConfig

// MessageID names a message. See [mqtype.MessageID].
type MessageID = mqtype.MessageID

// MessageGroup names messages that must be delivered in order, such as those of one customer. See
// [mqtype.MessageGroup].
type MessageGroup = mqtype.MessageGroup

// MessageStatus is what one consumer group has done with a message. [mqtype.MessageStatus] has its fields.
type MessageStatus = mqtype.MessageStatus

// BlockedGroup is a message group whose first message waits for a retry, or is held as a dead letter.
// [mqtype.BlockedGroup] has its fields.
type BlockedGroup = mqtype.BlockedGroup

// TraceEvent is one step in a message's history. [mqtype.TraceEvent] has its fields.
type TraceEvent = mqtype.TraceEvent

// Stats describes a whole broker. [mqtype.Stats] has its fields.
type Stats = mqtype.Stats

// TopicStats counts a topic's messages. [mqtype.TopicStats] has its fields.
type TopicStats = mqtype.TopicStats

// SubscriptionStats counts what a consumer group has done with a topic. [mqtype.SubscriptionStats] has its fields.
type SubscriptionStats = mqtype.SubscriptionStats

// TrafficStats counts what has gone from a topic to a consumer group, its broadcast consumers included.
// [mqtype.TrafficStats] has its fields.
type TrafficStats = mqtype.TrafficStats

// VerdictStats counts the half messages of a topic whose transaction has been decided. [mqtype.VerdictStats] has its
// fields.
type VerdictStats = mqtype.VerdictStats

// ClusterStats describes the members of a cluster. [mqtype.ClusterStats] has its fields.
type ClusterStats = mqtype.ClusterStats

// MemberStats describes one member of a cluster. [mqtype.MemberStats] has its fields.
type MemberStats = mqtype.MemberStats

// Backlog counts the messages of a topic that a consumer group has not finished. [mqtype.Backlog] has its fields.
type Backlog = mqtype.Backlog

// BacklogAlert says that a queue has reached [Options.BacklogAlert]. [mqtype.BacklogAlert] has its fields.
type BacklogAlert = mqtype.BacklogAlert

// Verification counts what [Broker.Verify] has read. [mqtype.Verification] has its fields.
type Verification = mqtype.Verification

// FlushMode says what a confirmed call has survived. See [mqtype.FlushMode].
type FlushMode = mqtype.FlushMode

// The values of [mqtype.FlushMode].
const (
	FlushSync  = mqtype.FlushSync
	FlushAsync = mqtype.FlushAsync
)

// TopicType says which kinds of message a topic accepts. See [mqtype.TopicType].
type TopicType = mqtype.TopicType

// The values of [mqtype.TopicType].
const (
	Mixed       = mqtype.Mixed
	Normal      = mqtype.Normal
	FIFO        = mqtype.FIFO
	Delay       = mqtype.Delay
	Transaction = mqtype.Transaction
)

// FullPolicy says what a send does when a topic is at its MaxBytes, and has no consumed messages left to delete. See
// [mqtype.FullPolicy].
type FullPolicy = mqtype.FullPolicy

// The values of [mqtype.FullPolicy].
const (
	RejectWhenFull     = mqtype.RejectWhenFull
	BlockWhenFull      = mqtype.BlockWhenFull
	DropOldestWhenFull = mqtype.DropOldestWhenFull
)

// Perm says what may be done with a topic. See [mqtype.Perm].
type Perm = mqtype.Perm

// The values of [mqtype.Perm].
const (
	ReadWrite = mqtype.ReadWrite
	ReadOnly  = mqtype.ReadOnly
	WriteOnly = mqtype.WriteOnly
)

// Order says which messages wait for one another. See [mqtype.Order].
type Order = mqtype.Order

// The values of [mqtype.Order].
const (
	OrderByGroup = mqtype.OrderByGroup
	OrderByQueue = mqtype.OrderByQueue
	OrderNone    = mqtype.OrderNone
)

// ExhaustPolicy says what a dead letter means for the messages that wait behind it. See [mqtype.ExhaustPolicy].
type ExhaustPolicy = mqtype.ExhaustPolicy

// The values of [mqtype.ExhaustPolicy].
const (
	ContinueGroup = mqtype.ContinueGroup
	HoldGroup     = mqtype.HoldGroup
)

// TxState is a verdict on a transaction. See [mqtype.TxState].
type TxState = mqtype.TxState

// The values of [mqtype.TxState].
const (
	TxUnknown  = mqtype.TxUnknown
	TxCommit   = mqtype.TxCommit
	TxRollback = mqtype.TxRollback
)

// MessageState is where a message stands in one consumer group. See [mqtype.MessageState].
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

// TraceKind says what happened to a message. See [mqtype.TraceKind].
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
)
