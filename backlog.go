package mq

import (
	"context"
	"iter"
	"time"
)

// Backlog counts the messages of a topic that a consumer group has not finished. Those that its filter
// excludes are not among them.
type Backlog struct {
	// Ready includes the messages that wait behind their message group. InFlight are leased, and
	// Retrying wait for a backoff to pass.
	Ready, InFlight, Retrying int64
	// OldestAge is how long ago the oldest of them entered its queue.
	OldestAge time.Duration
}

// Backlog returns a group's backlog in a topic, or [ErrNotFound] if it is not subscribed. What it shows
// as finished is confirmed.
func (b *Broker) Backlog(ctx context.Context, group, topic string) (Backlog, error) {
	backlog, err := b.backend.Backlog(ctx, group, topic)
	return Backlog(backlog), during("backlog", err)
}

// BacklogAlert says that a queue has reached [Options.BacklogAlert].
type BacklogAlert struct {
	// ConsumerGroup is empty if the topic has no subscriber.
	ConsumerGroup, Topic string
	// QueueID is the longest queue, and Messages its backlog.
	QueueID  int
	Messages int64
}

// GroupBacklog returns how many messages of one message group a consumer group has come to and not finished,
// under [OrderByGroup]. A running consumer with a free handler comes to each as it arrives. The call is cheap
// enough to make before each send, so that one stuck message group does not fill its topic.
func (b *Broker) GroupBacklog(ctx context.Context, group, topic string, of MessageGroup) (int64, error) {
	n, err := b.backend.GroupBacklog(ctx, group, topic, string(of))
	return n, during("group backlog", err)
}

// BlockedGroup is a message group whose first message waits for a retry, or is held as a dead letter.
type BlockedGroup struct {
	Group MessageGroup
	// Messages is its [Broker.GroupBacklog].
	Messages int64
	// Head is that first message, and Status says why it waits.
	Head   MessageID
	Status MessageStatus
}

// BlockedGroups yields the message groups that are blocked for a consumer group, the one with the oldest
// message first. An error ends it.
func (b *Broker) BlockedGroups(ctx context.Context, group, topic string) iter.Seq2[BlockedGroup, error] {
	return func(yield func(BlockedGroup, error) bool) {
		for from := uint64(0); ; {
			page, err := b.backend.BlockedGroups(ctx, group, topic, from)
			if err != nil {
				yield(BlockedGroup{}, during("list blocked groups", err))
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, g := range page {
				from = g.Next
				if !yield(BlockedGroup{MessageGroup(g.Group), g.Messages, MessageID(g.Head), statusOf(g.Status)}, nil) {
					return
				}
			}
		}
	}
}
