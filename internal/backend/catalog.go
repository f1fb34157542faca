package backend

import "github.com/pocketmq/mq/mqtype"

// Topic is a snapshot of a topic, with the version that ReplaceTopic takes.
type Topic struct {
	mqtype.Topic
	Version uint64
	// Route is empty unless the broker has several shards.
	Route Route
}

// Group is a snapshot of a consumer group.
type Group struct {
	Name          string
	Version       uint64
	Config        mqtype.ConsumerGroupConfig
	Subscriptions []Subscription
}

// Subscription says which messages of a topic a consumer asks for.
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
