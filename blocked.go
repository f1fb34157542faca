package mq

import (
	"context"
	"iter"
)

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
				if from = g.Next; !yield(BlockedGroup{MessageGroup(g.Group), g.Messages, MessageID(g.Head.String()), statusOf(g.Status)}, nil) {
					return
				}
			}
		}
	}
}
