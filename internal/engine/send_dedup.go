package engine

import (
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// brokerMarks owns the marks that belong to no topic or subscription: verdicts, and the last sends of remote senders.
const brokerMarks keys.ID = 0

// dedupKey returns the key under which a message is deduplicated, or nil.
func (t *topic) dedupKey(head record.Payload) []byte {
	if t.Config.DedupWindow <= 0 && !head.Has(record.DedupMode) {
		return nil
	}
	return head.Field(record.DedupKey)
}

// findDuplicate returns the message of which one with a head is a duplicate. That one may be in the open batch, so the answer
// holds once the batch is confirmed. Later is set if the new one is due in the future.
func (t *topic) findDuplicate(head record.Payload, later bool) (sent backend.Sent, ok bool) {
	key := t.dedupKey(head)
	if key == nil {
		return sent, false
	}
	now := t.engine.now().Steady
	m, expires := t.findMark(key)
	m.Duplicate = true
	switch mode := head.DedupMode(); {
	case expires == 0:
		held := t.inheritedKey(key)
		return held.Sent, held.Duplicate && mode != mqtype.DedupReplace
	case mode == mqtype.DedupReplace:
		t.findReplaced(head) // A preview has to make this read too.
		return m.Sent, false
	case mode == mqtype.DedupUntilDone || m.sent == noWindow:
		return m.Sent, t.unfinished(m)
	}
	if later && m.seq != never && t.engine.steady.Expiry(m.sent, m.sent+span(t.Config.DedupWindow)) <= now && !t.queued(m) {
		return m.Sent, false // A job that recurs is scheduling its next run.
	}
	return m.Sent, expires > now || t.waits(m)
}

// dedupMark is the value of a dedup key's mark. Format 1 has only the result.
type dedupMark struct {
	backend.Sent        // the result of the first send
	sent         int64  // the steady time of that, or noWindow
	seq          uint64 // where the message lies; never while it is delayed
}

func (m dedupMark) appendTo(w codec.Writer) codec.Writer {
	w = appendSent(w, m.Sent).Int(m.sent)
	if m.seq != never {
		w = w.Uint(m.seq)
	}
	return w
}

func decodeDedupMark(value []byte) dedupMark {
	r := codec.Read(value)
	m := dedupMark{Sent: readSent(&r), seq: never}
	if len(r.Rest()) == 0 {
		m.sent = never - int64(backend.MaxDuration)
		if seq, ok := m.ID.Seq(); ok && m.Offset != backend.Unplaced {
			m.seq = seq
		}
		return m
	}
	m.sent = r.Int()
	if len(r.Rest()) > 0 {
		m.seq = r.Uint()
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
		return t.timers.Has(mark.ID)
	}
	if mark.seq >= t.log.End().Seq {
		return mark.seq < t.log.Appended().Seq
	}
	m, ok := t.log.Get(mark.seq)
	return ok && t.log.ID(m) == mark.ID && t.unconsumed(m)
}

// queued is waits, but false for a message that is in the hands of a consumer.
func (t *topic) queued(mark dedupMark) bool {
	m, ok := t.log.Get(mark.seq)
	inFlight := ok && slices.ContainsFunc(t.subscriptions, func(s *subscription) bool {
		return s.Status(m).Stage == delivery.InFlight || s.def.Pull && slices.ContainsFunc(s.members, func(r *member) bool { return r.returned[m.Queue] > m.Offset })
	})
	return !inFlight && t.waits(mark)
}

// markNeeded is a cheap stand-in for waits, which errs toward keeping a mark.
func (cat *catalog) markNeeded(owner keys.ID, value []byte) bool {
	t := cat.topicsByID[owner]
	if t == nil {
		return false
	}
	m := decodeDedupMark(value)
	switch {
	case m.seq == never || m.seq < t.log.Start().Seq:
		return t.waits(m) || m.sent == noWindow && t.unfinished(m)
	case m.seq >= t.Cursor():
		return true
	}
	return slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.MayNeed(m.seq) })
}

// markCostly reports whether markNeeded reads the mark's message.
func (cat *catalog) markCostly(owner keys.ID, value []byte) bool {
	t := cat.topicsByID[owner]
	if t == nil {
		return false
	}
	seq := decodeDedupMark(value).seq
	return seq < t.log.Start().Seq && t.log.MayHold(seq)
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

// takeKey makes later messages with this one's key duplicates, and removes the message that it replaces. It follows the
// storing of the message.
func (t *topic) takeKey(head record.Payload, sent backend.Sent) {
	key := t.dedupKey(head)
	if key == nil {
		return
	}
	if timer, ok := t.findReplaced(head); ok {
		t.withdraw(&timer, replacedVerdict)
	}
	t.replaceInherited(head, key)
	t.saveAcksBefore(head, key)
	t.putMark(key, dedupMark{Sent: sent, sent: windowStart(head, t.engine.now().Steady), seq: t.seqOf(sent)})
}

// seqOf returns the place of the message that has just been stored.
func (t *topic) seqOf(sent backend.Sent) uint64 {
	if sent.Offset == backend.Unplaced {
		return never
	}
	return t.log.Appended().Seq - 1
}

// renewMark starts the window again for a message that has just been released, rescheduled or redriven.
func (t *topic) renewMark(head record.Payload, sent backend.Sent) {
	key := t.dedupKey(head)
	if key == nil {
		return
	}
	m, expires := t.findMark(key)
	if expires == 0 || m.ID != sent.ID && head.Has(record.DedupMode) && !t.unfinished(m) {
		m = dedupMark{Sent: sent, sent: windowStart(head, 1)}
	}
	if m.ID == sent.ID {
		m.seq = t.seqOf(sent)
		t.putMark(key, m)
	}
}

func (t *topic) putMark(key []byte, m dedupMark) {
	window := t.Config.DedupWindow
	if m.sent == noWindow {
		window = firstMarkReview
	}
	var buf [64]byte
	t.engine.marks.Put(t.ID, key, m.appendTo(buf[:0]), t.engine.now().Steady, span(window))
	t.engine.scheduleMarkExpiry()
}

// freeKey frees a message's key, unless that has since passed to another.
func (t *topic) freeKey(head record.Payload, id record.ID) {
	key := head.Field(record.DedupKey) // Its mark lasts even while the topic does not deduplicate.
	if key == nil {
		return
	}
	if m, expires := t.findMark(key); expires != 0 && m.ID == id {
		t.engine.marks.Delete(t.ID, key)
	}
}

// previewMark makes the read of renewMark and freeKey.
func (t *topic) previewMark(head record.Payload) {
	key := head.Field(record.DedupKey)
	if key == nil {
		return
	}
	if m, expires := t.findMark(key); expires != 0 && head.Has(record.DedupMode) {
		t.unfinished(m)
	}
}

func (e *core) scheduleMarkExpiry() { e.alarms.set(&e.expiry, e.marks.NextMaintenance(e.now().Steady)) }

func (e *core) maintainMarks() {
	if now := e.now().Steady; e.journal.Probe(func() { e.marks.Preview(now) }) {
		e.marks.Maintain(now)
	}
	e.scheduleMarkExpiry()
}
