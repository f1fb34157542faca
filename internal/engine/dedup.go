package engine

import (
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/record"
)

// brokerMarks owns the marks that belong to no topic or subscription: verdicts, and the last sends of remote senders.
const brokerMarks keys.ID = 0

// dedupKey returns the key under which a message is deduplicated, or nil.
func (t *topic) dedupKey(head record.Payload) []byte {
	if t.Config.DedupWindow <= 0 {
		return nil
	}
	return head.Field(record.DedupKey)
}

// original returns the message of which this one is a duplicate. That one may be in the open batch, so
// the answer holds once the batch is confirmed.
func (t *topic) original(head record.Payload) (sent backend.Sent, ok bool) {
	key := t.dedupKey(head)
	if key == nil {
		return sent, false
	}
	m, expires := t.findMark(key)
	m.Duplicate = true
	return m.Sent, expires > t.engine.now().Steady || expires != 0 && t.waits(m)
}

// dedupMark is the value of a dedup key's mark: the result of the first send, and where that message lies.
type dedupMark struct {
	backend.Sent
	seq uint64 // never while it is delayed
}

func decodeDedupMark(value []byte) dedupMark {
	r := codec.Read(value)
	m := dedupMark{Sent: readSent(&r), seq: never}
	if len(r.Rest()) > 0 {
		m.seq = r.Uint()
	} else if seq, ok := m.ID.Seq(); ok && m.Offset != backend.Unplaced { // Format 1 has only the result.
		m.seq = seq
	}
	return m
}

// findMark returns a key's mark and when its window ends, which is zero if it has none.
func (t *topic) findMark(key []byte) (m dedupMark, expires int64) {
	value, expires := t.engine.marks.Find(t.ID, key)
	return decodeDedupMark(value), expires
}

// waits reports whether a mark's message is delayed, or has yet to be consumed. Its key holds for that long.
func (t *topic) waits(mark dedupMark) bool {
	if mark.seq == never {
		_, delayed := t.timers.Find(mark.ID)
		return delayed
	}
	if mark.seq >= t.log.End().Seq {
		return mark.seq < t.log.Appended().Seq
	}
	m, ok := t.log.Get(mark.seq)
	return ok && t.log.ID(m) == mark.ID && t.unconsumed(m)
}

// markNeeded is a cheap stand-in for waits, which errs toward keeping a mark.
func (e *Engine) markNeeded(owner keys.ID, value []byte) bool {
	t := e.topicsByID[owner]
	if t == nil {
		return false
	}
	m := decodeDedupMark(value)
	if !t.log.SurelyHolds(m.seq) {
		return t.waits(m)
	}
	return m.seq >= t.Cursor() || slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.MayOwe(m.seq) })
}

// appendSent writes where a message went.
func appendSent(w codec.Writer, sent backend.Sent) codec.Writer {
	return w.Bytes(sent.ID[:]).Uint(uint64(sent.Queue)).Int(sent.Offset)
}

func readSent(r *codec.Reader) (sent backend.Sent) {
	copy(sent.ID[:], r.Bytes())
	sent.Queue, sent.Offset = int(r.Uint()), r.Int()
	return sent
}

// mark makes later messages with this one's key duplicates. It follows the storing of the message.
func (t *topic) mark(head record.Payload, sent backend.Sent) {
	t.putMark(head, sent, sent.Offset != backend.Unplaced)
}

// renewMark starts the window again for a delayed message that has just entered its queue or been rescheduled.
func (t *topic) renewMark(head record.Payload, sent backend.Sent) {
	key := t.dedupKey(head)
	if key == nil {
		return
	}
	entered := sent.Offset != backend.Unplaced
	switch m, expires := t.findMark(key); {
	case expires == 0:
		t.putMark(head, sent, entered)
	case m.ID == sent.ID:
		t.putMark(head, m.Sent, entered)
	}
}

// putMark takes the message to be the last in the log, if it has entered its queue.
func (t *topic) putMark(head record.Payload, sent backend.Sent, entered bool) {
	key := t.dedupKey(head)
	if key == nil {
		return
	}
	var buf [48]byte
	value := appendSent(buf[:0], sent)
	if entered {
		value = value.Uint(t.log.Appended().Seq - 1)
	}
	t.engine.marks.Put(t.ID, key, value, t.engine.now().Steady, span(t.Config.DedupWindow))
	t.engine.marked()
}

// unmark frees a message's key, unless that has since passed to another.
func (t *topic) unmark(head record.Payload, id record.ID) {
	key := head.Field(record.DedupKey) // Its mark lasts even while the topic does not deduplicate.
	if key == nil {
		return
	}
	if m, expires := t.findMark(key); expires != 0 && m.ID == id {
		t.engine.marks.Delete(t.ID, key)
	}
}

// Marked implements delivery.Host.
func (s *subscription) Marked() { s.engine.marked() }

func (e *Engine) marked() { e.alarms.set(&e.expiry, e.marks.NextMaintenance(e.now().Steady)) }

func (e *Engine) maintainMarks() {
	e.marks.Maintain(e.now().Steady)
	e.marked()
}
