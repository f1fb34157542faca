package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// TopicType says which kinds of message a topic accepts. Others are an [ErrInvalid].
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
)

// String returns "mixed", "normal", "fifo", "delay" or "transaction".
func (t TopicType) String() string {
	return nameOf(int(t), "", "mixed", "normal", "fifo", "delay", "transaction")
}

// FullPolicy says what a send does when a topic is at its MaxBytes, and has no consumed messages left
// to delete.
type FullPolicy int

const (
	// RejectWhenFull fails the send with [ErrFull].
	RejectWhenFull FullPolicy = iota + 1
	// BlockWhenFull makes the send wait for room, or for its context to end.
	BlockWhenFull
	// DropOldestWhenFull deletes the oldest messages, although they have not been consumed.
	DropOldestWhenFull
)

// String returns "reject", "block" or "drop-oldest".
func (p FullPolicy) String() string { return nameOf(int(p), "", "reject", "block", "drop-oldest") }

// Perm says what may be done with a topic.
type Perm int

const (
	// ReadWrite allows everything.
	ReadWrite Perm = iota + 1
	// ReadOnly refuses sends with [ErrDenied]. What was admitted before still arrives.
	ReadOnly
	// WriteOnly refuses receives and polls with [ErrDenied]. Push consumers wait.
	WriteOnly
)

// String returns "read-write", "read-only" or "write-only".
func (p Perm) String() string { return nameOf(int(p), "", "read-write", "read-only", "write-only") }

// TopicConfig configures a topic.
type TopicConfig struct {
	// Type defaults to Mixed.
	Type TopicType
	// Queues is the number of queues, up to 1,024. The default is 4, and 1 for a dead-letter topic.
	// It can change at any time: nothing is lost, and each message group stays in order.
	Queues int
	// Retention is how long a message stays, for replay, after every subscribed group is done with
	// it. The default is 72 hours. A negative value keeps none, and the most that counts is 100 years.
	Retention time.Duration
	// MaxAge, if positive, deletes messages this long after they entered their queue, consumed or not.
	MaxAge time.Duration
	// MaxBytes, if positive, limits the size of the topic's messages, delayed and half ones included. Each
	// counts for its body, its metadata and a few bytes more. A send that could never fit is an [ErrTooLarge].
	MaxBytes int64
	// WhenFull defaults to RejectWhenFull.
	WhenFull FullPolicy
	// Perm defaults to ReadWrite.
	Perm Perm
	// DedupWindow is how long a message's DedupKey is remembered after it has entered its queue. The default is
	// 24 hours, and a negative value turns deduplication off. A change does not affect a window that has begun.
	DedupWindow time.Duration
	// Trace records the history of each message, for [Broker.Trace]. Only [Broker.UpdateTopic] turns it off.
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

// DeclareTopic creates a topic, or applies cfg's non-zero fields to one that exists, so it suits every
// start-up. A name has 1 to 127 ASCII letters, digits and characters of "_-.:/%|". It cannot start with "rmq_sys_"
// or "%RETRY%", and one that starts with "%DLQ%" is a [DeadLetterTopic].
func (b *Broker) DeclareTopic(ctx context.Context, name string, cfg *TopicConfig) (Topic, error) {
	t, err := b.backend.DeclareTopic(ctx, name, orZero(cfg).plain())
	return topicOf(t), during("declare topic", err)
}

// UpdateTopic lets edit change the configuration of an existing topic. A field that it sets to zero
// goes back to its default. If somebody else changes the topic meanwhile, edit is called again.
func (b *Broker) UpdateTopic(ctx context.Context, name string, edit func(*TopicConfig)) (Topic, error) {
	if edit == nil {
		return Topic{}, during("update topic", errs.Invalid("edit is nil"))
	}
	for {
		t, err := b.backend.Topic(ctx, name)
		replaced := false
		if err == nil {
			cfg := topicOf(t).Config
			edit(&cfg)
			t, replaced, err = b.backend.ReplaceTopic(ctx, name, t.Version, cfg.plain())
		}
		if replaced || err != nil {
			return topicOf(t), during("update topic", err)
		}
	}
}

// DeleteTopic removes a topic with its messages, half ones too, and its subscriptions. A consumer that is
// left without a subscription fails with [ErrNotFound], as does a transaction without a message. One that is still
// open when the topic is made again reads it from its start.
func (b *Broker) DeleteTopic(ctx context.Context, name string) error {
	defer b.halts.Add(1)
	return during("delete topic", b.backend.DeleteTopic(ctx, name))
}

// Topic returns one topic, or [ErrNotFound].
func (b *Broker) Topic(ctx context.Context, name string) (Topic, error) {
	t, err := b.backend.Topic(ctx, name)
	return topicOf(t), during("get topic", err)
}

// Topics returns all topics, sorted by name.
func (b *Broker) Topics(ctx context.Context) ([]Topic, error) {
	topics, err := b.backend.Topics(ctx)
	return convert(topics, topicOf), during("list topics", err)
}

func (c TopicConfig) plain() backend.TopicConfig {
	return backend.TopicConfig{
		Type: backend.TopicType(c.Type), Queues: c.Queues, Retention: c.Retention, MaxAge: c.MaxAge, MaxBytes: c.MaxBytes,
		WhenFull: backend.FullPolicy(c.WhenFull), Perm: backend.Perm(c.Perm), DedupWindow: c.DedupWindow, Trace: c.Trace,
	}
}

func topicOf(t backend.Topic) Topic {
	c := t.Config
	return Topic{
		Name: t.Name,
		Config: TopicConfig{
			Type: TopicType(c.Type), Queues: c.Queues, Retention: c.Retention, MaxAge: c.MaxAge, MaxBytes: c.MaxBytes,
			WhenFull: FullPolicy(c.WhenFull), Perm: Perm(c.Perm), DedupWindow: c.DedupWindow, Trace: c.Trace,
		},
		Queues: convert(t.Queues, func(q backend.Queue) Queue { return Queue(q) }),
	}
}
