package engine

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A key's mark names the last message that was stored with it, in whatever mode. An ack does not touch the mark: the next
// send with the key looks at what has become of that message.

const (
	// noWindow stands for the time of the send in the mark of a message that has a DedupMode.
	noWindow = 0
	// firstMarkReview is when such a mark is cleared away, if its message is finished by then.
	firstMarkReview = time.Hour
	// replacedVerdict is what a replaced message leaves under its recallKey.
	replacedVerdict = mqtype.TxCommit
)

// windowStart returns what the mark of a message that was sent at a steady time has for that time.
func windowStart(head record.Payload, sent int64) int64 {
	if head.Has(record.DedupMode) {
		return noWindow
	}
	return sent
}

// unfinished reports whether a mark's message is delayed, or some group has yet to ack or dead-letter it.
func (t *topic) unfinished(mark dedupMark) bool {
	if mark.seq >= t.log.End().Seq { // It is delayed, or not confirmed yet.
		return t.waits(mark)
	}
	return slices.ContainsFunc(t.log.FindID(mark.ID), t.groupsNeed) // A redrive may have made copies.
}

// groupsNeed is unconsumed, but leaves out held dead letters, and broadcast consumers that only look on beside a group.
func (t *topic) groupsNeed(m topiclog.Message) bool {
	if !t.subscribed() {
		return t.unconsumed(m)
	}
	return slices.ContainsFunc(t.subscriptions, func(s *subscription) bool {
		return !s.def.Broadcast && s.Needs(m) && (!s.HoldsAny() || s.Status(m).Stage != delivery.Held)
	})
}

// saveAcksBefore puts the acks that are only in memory into the open batch, if one of them may have freed the key that a
// message takes. A crash could otherwise bring the acked message back beside that one.
func (t *topic) saveAcksBefore(head record.Payload, key []byte) {
	if !slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.Unsaved() > 0 && !s.Dirty() }) {
		return
	}
	if head.DedupMode() != mqtype.DedupUntilDone {
		if last, expires := t.findMark(key); expires == 0 || last.sent != noWindow {
			return
		}
	}
	for _, s := range t.subscriptions {
		if s.Unsaved() > 0 {
			s.MustSave()
		}
	}
}

// succeeds reports whether a message that is sent with the ack of the one at seq inherits the key of that one.
func (t *topic) succeeds(head record.Payload, seq uint64) bool {
	key := t.dedupKey(head)
	if key == nil {
		return false
	}
	m, expires := t.findMark(key)
	if expires == 0 || !head.Has(record.DedupMode) && m.sent != noWindow {
		return false
	}
	acked, ok := t.log.Get(seq) // A redrive may have moved the mark to another copy.
	return ok && t.log.ID(acked) == m.ID
}

// passKeyOn frees the key of the message at seq if it has a successor among the sends of its ack. Other groups may still be
// at work on it, and a job that sends its next run must not depend on them.
func (t *topic) passKeyOn(sends []backend.Outgoing, seq uint64) {
	for i := range sends {
		if m := &sends[i]; m.Topic == t.Name && t.succeeds(m.Head, seq) {
			t.engine.marks.Delete(t.ID, m.Head.Field(record.DedupKey))
		}
	}
}

// retakeKey gives a held dead letter that is redriven its key again, unless another that is unfinished has it.
func (t *topic) retakeKey(m topiclog.Message) {
	if !m.Payload.Has(record.DedupMode) {
		return
	}
	key := m.Payload.Field(record.DedupKey)
	if last, expires := t.findMark(key); expires == 0 || !t.unfinished(last) {
		t.putMark(key, dedupMark{Sent: backend.Sent{ID: t.log.ID(m), Queue: m.Queue, Offset: m.Offset}, sent: noWindow, seq: m.Seq})
	}
}

// findReplaced returns the delayed message whose place one with this head takes. One that is due is delayed no longer.
func (t *topic) findReplaced(head record.Payload) (timers.Timer, bool) {
	if head.DedupMode() != mqtype.DedupReplace {
		return timers.Timer{}, false
	}
	m, expires := t.findMark(head.Field(record.DedupKey))
	if expires == 0 || m.seq != never {
		return timers.Timer{}, false
	}
	if timer, ok := t.timers.Find(m.ID); ok && t.engine.dueOf(&timer.Waiting) > t.engine.now().Steady {
		return timer, true
	}
	return timers.Timer{}, false
}
