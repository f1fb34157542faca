package engine

import (
	"log/slog"

	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
)

// noteSubscribers follows a change of subscribers, of which one has come to a cursor. That is zero for a
// group, whose messages all count as consumed once it has left broadcast consumers behind.
func (t *topic) noteSubscribers(cursor uint64) {
	before := t.Broadcast
	switch {
	case t.subscribed() || rules.IsDeadLetterTopic(t.Name):
		t.Broadcast = nil
	case before != nil:
		t.Broadcast = &stored.BroadcastRange{From: before.From, To: max(before.To, cursor)}
	case len(t.subscriptions) > 0:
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
		return seq < t.Broadcast.From || len(t.subscriptions) == 0 && seq >= t.Cursor()
	}
	return !t.subscribed()
}
