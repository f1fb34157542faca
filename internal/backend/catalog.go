package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
)

// TopicConfig mirrors mq.TopicConfig. It is also stored, as JSON.
type TopicConfig struct {
	Type        TopicType     `json:"Type"`
	Queues      int           `json:"Queues"`
	Retention   time.Duration `json:"Retention"`
	MaxAge      time.Duration `json:"MaxAge"`
	MaxBytes    int64         `json:"MaxBytes"`
	WhenFull    FullPolicy    `json:"WhenFull"`
	Perm        Perm          `json:"Perm"`
	DedupWindow time.Duration `json:"DedupWindow"`
	Trace       bool          `json:"Trace"`
}

// TopicType mirrors mq.TopicType.
type TopicType int

// The types of topic, as they are stored.
const (
	Mixed       TopicType = 1
	Normal      TopicType = 2
	FIFO        TopicType = 3
	Delay       TopicType = 4
	Transaction TopicType = 5
)

// FullPolicy mirrors mq.FullPolicy.
type FullPolicy int

// What a full topic does, as it is stored.
const (
	RejectWhenFull     FullPolicy = 1
	BlockWhenFull      FullPolicy = 2
	DropOldestWhenFull FullPolicy = 3
)

// Perm mirrors mq.Perm.
type Perm int

// The permissions, as they are stored.
const (
	ReadWrite Perm = 1
	ReadOnly  Perm = 2
	WriteOnly Perm = 3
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
	MaxAttempts int             `json:"MaxAttempts"`
	Backoff     []time.Duration `json:"Backoff"`
	Order       delivery.Order  `json:"Order"`
	OnExhausted ExhaustPolicy   `json:"OnExhausted"`
	DedupWindow time.Duration   `json:"DedupWindow"`
}

// ExhaustPolicy mirrors mq.ExhaustPolicy.
type ExhaustPolicy int

// What a dead letter means for its message group, as it is stored.
const (
	ContinueGroup ExhaustPolicy = 1
	HoldGroup     ExhaustPolicy = 2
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
	// Resume makes a consumer with a ResumeKey fail, with errs.ErrNotFound, unless its subscription has waited for it.
	Resume bool
}

// Filter is an expression that has yet to be compiled. It is also stored, as JSON.
type Filter struct {
	Expr string `json:"Expr"`
	SQL  bool   `json:"SQL,omitempty"`
}

// PositionKind tells positions apart. Zero leaves the choice to the call.
type PositionKind int

// The kinds of position, as they are stored.
const (
	Earliest PositionKind = 1
	Latest   PositionKind = 2
	AtTime   PositionKind = 3
	AtOffset PositionKind = 4
)

// Position is a place in a topic. It is also stored, as JSON.
type Position struct {
	Kind   PositionKind `json:"Kind"`
	Time   int64        `json:"Time,omitempty"` // Unix nanoseconds
	Queue  int          `json:"Queue,omitempty"`
	Offset int64        `json:"Offset,omitempty"`
}

// DeadLetterPrefix starts the name of a group's dead-letter topic.
const DeadLetterPrefix = "%DLQ%"
