package record

import (
	"bytes"

	"github.com/pocketmq/mq/internal/format/codec"
)

// hasSince is set in a stored queue if Since follows. Format 1 has none.
const hasSince = 1 << 10

// Overdue is the Since of a message that was due already when it was scheduled.
const Overdue = -1

// Waiting is a delayed or half message: it has an ID, but has yet to enter its queue.
type Waiting struct {
	Queue int
	// Due is the steady time before which it stays out of its queue, or zero.
	Due int64
	// Since is the steady time of its send, if it waits for a duration. Otherwise it is zero, and the message waits for
	// the wall clock to show its DeliverAt; or Overdue, if it waits only for its turn.
	Since int64
	// SentAt is wall time, and so is CommittedAt, which only a transaction's message has.
	SentAt, CommittedAt int64
	Payload             Payload
}

// ID returns the message's ID.
func (w *Waiting) ID() ID {
	id, _ := w.Payload.MovedID()
	return id
}

// Encode returns the message as it is stored.
func (w *Waiting) Encode() []byte { return w.AppendTo(make(codec.Writer, 0, 40+len(w.Payload))) }

// AppendTo appends what Encode returns.
func (w *Waiting) AppendTo(value codec.Writer) codec.Writer {
	if w.Since == 0 {
		value = value.Uint(uint64(w.Queue))
	} else {
		value = value.Uint(uint64(w.Queue) | hasSince).Int(w.Since)
	}
	return append(value.Int(w.Due).Int(w.SentAt).Int(w.CommittedAt), w.Payload...)
}

// DecodeWaiting reverses Encode, and copies the payload.
func DecodeWaiting(value []byte) (w Waiting, ok bool) {
	r := codec.Read(value)
	queue := r.Uint()
	if queue&hasSince != 0 {
		w.Since = r.Int()
	}
	w.Queue = int(queue &^ hasSince)
	w.Due, w.SentAt, w.CommittedAt = r.Int(), r.Int(), r.Int()
	w.Payload = bytes.Clone(r.Rest())
	return w, r.OK() && w.Payload.Valid()
}

// Unplaced returns the payload of a message that is about to wait. Head must have no body, delivery time
// or ID; deliverAt is zero if the message is not delayed.
func Unplaced(head Payload, deliverAt int64, id ID, body []byte) Payload {
	w := append(make(codec.Writer, 0, len(head)+UnplacedBytes+len(body)), head...)
	if deliverAt != 0 {
		var number [10]byte
		w = put(w, DeliverAt, codec.Writer(number[:0]).Int(deliverAt))
	}
	return append(Payload(put(w, MovedID, id[:])), body...)
}

// UnplacedBytes is the most that Unplaced adds to a message.
const UnplacedBytes = 11 + 17
