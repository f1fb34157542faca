package mqtype

import "time"

// TopicConfig configures a topic.
type TopicConfig struct {
	// Type defaults to Mixed.
	Type TopicType
	// Queues is the number of queues, up to 1,024. The default is 4, and 1 for a dead-letter topic.
	// It can change at any time: nothing is lost, and each message group stays in order.
	Queues int
	// Shards is how many of a cluster's shards carry the topic, each with that many Queues and its own MaxBytes. The default is
	// 1. A broker with fewer uses all that it has. It can be raised at any time, but not lowered, and all shards together can
	// have 1,024 queues.
	Shards int
	// Retention is how long a message stays, for replay, after every subscribed group is done with
	// it. The default is 72 hours. A negative value keeps none, and the most that counts is 100 years.
	Retention time.Duration
	// MaxAge, if positive, deletes messages this long after they entered their queue, consumed or not.
	MaxAge time.Duration
	// MaxBytes, if positive, limits the size of the topic's messages, delayed and half ones included. Each
	// counts for its body, its metadata and a few bytes more. A send that could never fit is an mq.ErrTooLarge.
	MaxBytes int64
	// WhenFull defaults to RejectWhenFull.
	WhenFull FullPolicy
	// Perm defaults to ReadWrite.
	Perm Perm
	// DedupWindow is how long a message's DedupKey is remembered after it has entered its queue. The default is
	// 24 hours, and a negative value turns DedupWithinWindow off. A change does not affect a window that has begun.
	DedupWindow time.Duration
	// Trace records the history of each message, for mq.Broker.Trace. Only mq.Broker.UpdateTopic turns it off.
	Trace bool
}

// Topic is a snapshot of a topic.
type Topic struct {
	Name string
	// Config has its defaults filled in.
	Config TopicConfig
	// Queues is in order of ID. After the topic has shrunk, it includes the retired queues until
	// they are drained.
	Queues []Queue
}

// Queue is a snapshot of one of a topic's queues. Its messages are numbered from 0, without gaps.
type Queue struct {
	ID int
	// FirstOffset is where retention has cut the queue off, although a few unfinished messages may
	// remain before it. NextOffset is the offset that the next message will get.
	FirstOffset, NextOffset int64
	// Shard is the one that carries it. While that has no quorum, both offsets are -1.
	Shard int
}

// AssignedQueue is a queue that a pull consumer has.
type AssignedQueue struct {
	ID int
	// Committed is the offset from which the group would go on, and Polled the one from which this
	// consumer will.
	Committed, Polled int64
}

// TopicType says which kinds of message a topic accepts. Others are an mq.ErrInvalid.
type TopicType int

const (
	// Mixed accepts any combination of message group, delay and transaction. The other types accept
	// one kind of message, as in RocketMQ.
	Mixed TopicType = iota + 1
	// Normal accepts messages with none of the three.
	Normal
	// FIFO accepts messages with a message group.
	FIFO
	// Delay accepts delayed messages.
	Delay
	// Transaction accepts half messages.
	Transaction
	// Priority accepts what Normal does. A message's priority counts in a topic of any type, but RocketMQ needs this one.
	Priority
)

var topicTypes = names{"", "mixed", "normal", "fifo", "delay", "transaction", "priority"}

// String returns "mixed", "normal", "fifo", "delay", "transaction" or "priority".
func (t TopicType) String() string { return topicTypes.of(int(t)) }

// MarshalText returns the name that String does.
func (t TopicType) MarshalText() ([]byte, error) { return topicTypes.marshal(int(t)), nil }

// UnmarshalText reads that name in any letter case.
func (t *TopicType) UnmarshalText(text []byte) error { return topicTypes.unmarshal((*int)(t), text) }

// FullPolicy says what a send does when a topic is at its MaxBytes, and has no consumed messages left
// to delete.
type FullPolicy int

const (
	// RejectWhenFull fails the send with mq.ErrFull.
	RejectWhenFull FullPolicy = iota + 1
	// BlockWhenFull makes the send wait for room, or for its context to end.
	BlockWhenFull
	// DropOldestWhenFull deletes the oldest messages, although they have not been consumed.
	DropOldestWhenFull
)

var fullPolicies = names{"", "reject", "block", "drop-oldest"}

// String returns "reject", "block" or "drop-oldest".
func (p FullPolicy) String() string { return fullPolicies.of(int(p)) }

// MarshalText returns the name that String does.
func (p FullPolicy) MarshalText() ([]byte, error) { return fullPolicies.marshal(int(p)), nil }

// UnmarshalText reads that name in any letter case.
func (p *FullPolicy) UnmarshalText(text []byte) error { return fullPolicies.unmarshal((*int)(p), text) }

// Perm says what may be done with a topic.
type Perm int

const (
	// ReadWrite allows everything.
	ReadWrite Perm = iota + 1
	// ReadOnly refuses sends with mq.ErrDenied. What was admitted before still arrives.
	ReadOnly
	// WriteOnly refuses receives and polls with mq.ErrDenied. Push consumers wait.
	WriteOnly
)

var perms = names{"", "read-write", "read-only", "write-only"}

// String returns "read-write", "read-only" or "write-only".
func (p Perm) String() string { return perms.of(int(p)) }

// MarshalText returns the name that String does.
func (p Perm) MarshalText() ([]byte, error) { return perms.marshal(int(p)), nil }

// UnmarshalText reads that name in any letter case.
func (p *Perm) UnmarshalText(text []byte) error { return perms.unmarshal((*int)(p), text) }
