package engine

// broadcastRange is the sequence numbers that count as consumed in a topic which only broadcast consumers read. What
// was there before the first of them came still waits for a group, so a mere look at a topic loses nothing.
type broadcastRange struct {
	From uint64 `json:"From"`
	// To is how far they had come when the last one left.
	To uint64 `json:"To"`
}

// noteSubscribers follows the start of a subscription, and the end of one that had come to a cursor.
func (t *topic) noteSubscribers(cursor uint64) {
	before := t.Broadcast
	switch {
	case t.subscribed() || isDeadLetterTopic(t.Name):
		t.Broadcast = nil
	case before != nil:
		t.Broadcast = &broadcastRange{From: min(before.From, cursor), To: max(before.To, cursor)}
	case len(t.subscriptions) > 0:
		t.Broadcast = &broadcastRange{From: cursor, To: cursor}
	}
	if t.Broadcast != before {
		t.save()
	}
}

// unread reports whether the message at seq waits for the topic's first group.
func (t *topic) unread(seq uint64) bool {
	if t.Broadcast != nil {
		return seq < t.Broadcast.From || len(t.subscriptions) == 0 && seq >= t.Cursor()
	}
	return !t.subscribed()
}
