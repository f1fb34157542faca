package engine

import "log/slog"

// broadcastRange is the sequence numbers that count as consumed in a topic which only broadcast consumers read. What
// was there before the first of them came still waits for a group, so a mere look at a topic loses nothing.
type broadcastRange struct {
	From uint64 `json:"From"`
	// To is how far they had come when the last one left.
	To uint64 `json:"To"`
}

// noteSubscribers follows a change of subscribers, of which one has come to a cursor. That is zero for a
// group, whose messages all count as consumed once it has left broadcast consumers behind.
func (t *topic) noteSubscribers(cursor uint64) {
	before := t.Broadcast
	switch {
	case t.subscribed() || isDeadLetterTopic(t.Name):
		t.Broadcast = nil
	case before != nil:
		t.Broadcast = &broadcastRange{From: before.From, To: max(before.To, cursor)}
	case len(t.subscriptions) > 0:
		t.Broadcast = &broadcastRange{From: cursor, To: cursor}
	}
	if t.Broadcast != before {
		t.save()
	}
}

// noteSubscriber follows the start of a subscription.
func (t *topic) noteSubscriber() {
	end := t.log.End().Seq
	if b := t.Broadcast; b != nil && len(t.subscriptions) == 1 && !t.subscribed() {
		if unread := end - min(end, max(b.To, t.log.Marked())); unread > 0 {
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
