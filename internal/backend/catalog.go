package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/delivery"
)

// TopicConfig mirrors mq.TopicConfig. It is also stored, as JSON.
type TopicConfig struct {
	Type              TopicType
	Queues            int
	Retention, MaxAge time.Duration
	MaxBytes          int64
	WhenFull          FullPolicy
	Perm              Perm
	DedupWindow       time.Duration
	Trace             bool
}

// TopicType mirrors mq.TopicType.
type TopicType int

// The types of topic.
const (
	Mixed TopicType = iota + 1
	Normal
	FIFO
	Delay
	Transaction
)

// FullPolicy mirrors mq.FullPolicy.
type FullPolicy int

// What a full topic does.
const (
	RejectWhenFull FullPolicy = iota + 1
	BlockWhenFull
	DropOldestWhenFull
)

// Perm mirrors mq.Perm.
type Perm int

// The permissions.
const (
	ReadWrite Perm = iota + 1
	ReadOnly
	WriteOnly
)

// Topic is a snapshot of a topic.
type Topic struct {
	Name    string
	Version uint64
	Config  TopicConfig
	Queues  []Queue
}

// Queue mirrors mq.Queue.
type Queue struct {
	ID                      int
	FirstOffset, NextOffset int64
}

// GroupConfig mirrors mq.ConsumerGroupConfig. It is also stored, as JSON.
type GroupConfig struct {
	MaxAttempts int
	Backoff     []time.Duration
	Order       delivery.Order
	OnExhausted ExhaustPolicy
	DedupWindow time.Duration
}

// ExhaustPolicy mirrors mq.ExhaustPolicy.
type ExhaustPolicy int

// What a dead letter means for its message group.
const (
	ContinueGroup ExhaustPolicy = iota + 1
	HoldGroup
)

// Group is a snapshot of a consumer group.
type Group struct {
	Name          string
	Version       uint64
	Config        GroupConfig
	Subscriptions []Subscription
}

// Subscription mirrors mq.Subscription.
type Subscription struct {
	Topic  string
	Filter Filter
	Start  Position
}

// Filter is an expression that has yet to be compiled.
type Filter struct {
	Expr string
	SQL  bool `json:",omitempty"`
}

// PositionKind tells positions apart. Zero leaves the choice to the call.
type PositionKind int

// The kinds of position.
const (
	Earliest PositionKind = iota + 1
	Latest
	AtTime
	AtOffset
)

// Position is a place in a topic.
type Position struct {
	Kind   PositionKind
	Time   int64 `json:",omitempty"` // Unix nanoseconds
	Queue  int   `json:",omitempty"`
	Offset int64 `json:",omitempty"`
}

// DeadLetterPrefix starts the name of a group's dead-letter topic.
const DeadLetterPrefix = "%DLQ%"
