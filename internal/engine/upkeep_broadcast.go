package engine

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
)

// peeks is true for a RocketMQ client that has yet to say whether it broadcasts, and may be a tool that only prints messages.
func (c *consumer) peeks() bool {
	return c.Broadcast && c.Kind == backend.QueueConsumer && strings.HasPrefix(c.Name, rules.Unnamed)
}

// hasReaders reports whether the topic has a subscription whose messages count as consumed.
func (t *topic) hasReaders() bool {
	return slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return !s.peeked })
}

// noteSubscribers follows a change of subscribers, of which one has come to a cursor. That is zero for a
// group, whose messages all count as consumed once it has left broadcast consumers behind.
func (t *topic) noteSubscribers(cursor uint64) {
	before := t.Broadcast
	switch {
	case t.subscribed() || rules.IsDeadLetterTopic(t.Name):
		t.Broadcast = nil
	case before != nil:
		t.Broadcast = &stored.BroadcastRange{From: before.From, To: max(before.To, cursor)}
	case t.hasReaders():
		t.Broadcast = &stored.BroadcastRange{From: cursor, To: cursor}
	}
	if t.Broadcast != before {
		t.save()
	}
}

// noteSubscriber follows the start of a subscription.
func (t *topic) noteSubscriber() {
	end := t.log.End().Seq
	if b := t.Broadcast; b != nil && len(t.subscriptions) == 1 && !t.subscribed() {
		if unread := end - min(end, max(b.To, t.log.Checkpointed())); unread > 0 {
			t.engine.logLimited(&t.dropLog, slog.LevelWarn, "messages that came while no broadcast consumer was open will go after the topic's retention", func() []any {
				return []any{"topic", t.Name, "messages", unread}
			})
		}
	}
	t.noteSubscribers(end)
}

// unread reports whether the message at seq waits for the topic's first group.
func (t *topic) unread(seq uint64) bool {
	if t.Broadcast != nil {
		return seq < t.Broadcast.From || !t.hasReaders() && seq >= t.Cursor()
	}
	return !t.subscribed()
}
