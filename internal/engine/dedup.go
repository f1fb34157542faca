package engine

import (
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
	return t.marked(t.dedupKey(head))
}

// marked returns the message that has taken a key, which may be nil.
func (t *topic) marked(key []byte) (sent backend.Sent, ok bool) {
	if key == nil {
		return sent, false
	}
	value, ok := t.engine.marks.Get(t.ID, key, t.engine.now().Steady)
	r := codec.Read(value)
	sent = readSent(&r)
	sent.Duplicate = true
	return sent, ok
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

// mark makes later messages with this one's key duplicates.
func (t *topic) mark(head record.Payload, sent backend.Sent) {
	if key := t.dedupKey(head); key != nil {
		var buf [32]byte
		t.engine.marks.Put(t.ID, key, appendSent(buf[:0], sent), t.engine.now().Steady+span(t.Config.DedupWindow))
		t.engine.marked()
	}
}

// unmark frees a message's key, unless that has since passed to another.
func (t *topic) unmark(head record.Payload, id record.ID) {
	key := head.Field(record.DedupKey) // its mark lasts even while the topic does not deduplicate
	if sent, ok := t.marked(key); ok && sent.ID == id {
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
