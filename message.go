package mq

import (
	"bytes"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// Message is what a producer sends. Only Topic is required.
//
// A property's value is any UTF-8 text. Its name, Tag, Keys, Group and Tenant are text without control
// characters, and not blank. Tag, Keys and Properties may have 30 KiB together.
type Message struct {
	Topic string
	Body  []byte
	// Tag is what [Tags] filters on. It cannot contain '|', or start or end with a space.
	Tag string
	// Keys are your own names for the message, such as an order number.
	Keys []string
	// Properties has up to 128 entries. The names under which RocketMQ carries a message's own fields, such
	// as "TAGS", "KEYS" and "DELAY", are an [ErrInvalid].
	Properties map[string]string
	// Group is a message group, not a consumer group. It makes the message wait for the earlier ones with the same Group.
	Group MessageGroup
	// Delay or DeliverAt keeps the message out of its queue until then, for up to 100 years. Delay counts
	// from the send, and DeliverAt follows the broker's wall clock. A stored message shows either as DeliverAt.
	Delay     time.Duration
	DeliverAt time.Time
	// DedupKey makes another send with the same key to the same topic store nothing, for the topic's
	// DedupWindow and for as long as this message is delayed or unconsumed. It has up to 255 bytes.
	DedupKey string
	// DedupMode changes that: [DedupUntilDone] frees the key as soon as the message is finished, and [DedupReplace] takes
	// the place of a message with the key that is still delayed.
	DedupMode DedupMode
	// Priority is from 0 to 9, and a higher one goes first. While lower ones wait, they get one delivery in 20.
	Priority int
	// Tenant says whose message this is, in up to 255 bytes. Within a priority, the tenants that have ready messages
	// take turns, and messages without one count as one tenant. Order wins over both fields: a message group waits with
	// those of its oldest unfinished message. Pull consumers ignore them.
	Tenant string
}

// Record is a message as it is stored.
type Record struct {
	Message
	ID      MessageID
	QueueID int
	// Offset is -1 for a delayed or half message.
	Offset int64
	// StoredAt is when the message entered its queue or, if it has yet to, when it was sent.
	StoredAt time.Time
	// Dead is set only in a dead-letter topic.
	Dead *DeadLetterInfo
	// Retry is set in the copy through which a group of RocketMQ 4 clients retries a message. That waits in the topic
	// "%RETRY%" plus the group's name, and has the ID of its original.
	Retry *RetryInfo
	// Stale reports that it was read from a replica's own copy, which may be behind the cluster.
	Stale bool
}

// DeadLetterInfo says where a dead letter came from, and why.
type DeadLetterInfo struct {
	// Topic is the original one. Reason is the text of the last error, up to 1 KiB.
	Topic, ConsumerGroup, Reason string
	Attempts                     int
}

// RetryInfo says which topic has the original of a retry, and how often and why the group has failed it so far.
type RetryInfo DeadLetterInfo

// Receipt names one delivery of a message. Any simple consumer of the same group can settle it, in a
// [Delivery] that has no other field set, and also after a restart.
type Receipt string

// Delivery is a message that a consumer holds. It is the consumer's own copy, to keep or change.
type Delivery struct {
	Record
	// Attempt counts from 1.
	Attempt int
	// LastAttempt reports that the message becomes a dead letter if this attempt fails.
	LastAttempt bool
	Receipt     Receipt

	onAck *withAck
}

// withAck is what is stored in the commit of an ack.
type withAck struct {
	sends  []backend.Outgoing
	result string
}

// SendOnAck adds messages that are stored in the same commit as the delivery's ack, or not at all. If they
// are refused, so is the ack: a handler's attempt fails, and [SimpleConsumer.Ack] returns the error and
// leaves the lease in force. Under [BlockWhenFull] the ack waits for room, but not in the delivery's own
// topic, where that is an [ErrFull]. SendOnAck copies the messages, and is not safe for concurrent use.
func (d *Delivery) SendOnAck(ms ...Message) {
	onAck := orZero(d.onAck)
	for i := range ms {
		m := ms[i].outgoing()
		m.Body = bytes.Clone(m.Body)
		onAck.sends = append(onAck.sends, m)
	}
	d.onAck = &onAck
}

func (m *Message) outgoing() backend.Outgoing {
	head := record.Header{
		Group: string(m.Group), Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, DedupKey: m.DedupKey,
		Priority: int64(m.Priority), Tenant: m.Tenant, DedupMode: m.DedupMode,
	}.Encode()
	out := backend.Outgoing{Topic: m.Topic, Head: head, Body: m.Body, Queue: backend.AnyQueue, Delay: m.Delay}
	if !m.DeliverAt.IsZero() {
		out.DeliverAt = backend.UnixNano(m.DeliverAt)
	}
	return out
}

func parseID[T MessageID | TxID](text T) (record.ID, error) { return backend.ParseID(string(text)) }

func recordOf(from backend.Record) *Record {
	r := recordValueOf(from)
	return &r
}

func recordValueOf(from backend.Record) Record {
	r := Record{ID: MessageID(from.Payload.Name(from.ID))}
	r.fill(&from)
	return r
}

// fill copies all but the ID from a stored message.
func (r *Record) fill(from *backend.Record) {
	p := from.Payload
	r.Topic, r.QueueID, r.Offset, r.StoredAt = from.Topic, from.Queue, from.Offset, time.Unix(0, from.StoredAt)
	r.Stale = from.Stale
	r.Message.fill(p)
	if p.Has(record.Dead) {
		d := p.DeadLetter()
		past := &DeadLetterInfo{Topic: d.Topic, ConsumerGroup: d.Group, Reason: d.Reason, Attempts: d.Attempts}
		if from.IsDeadLetter() {
			r.Dead = past
		} else {
			r.Retry = (*RetryInfo)(past)
		}
	}
}

// fill copies the body and the fields from a payload.
func (m *Message) fill(p record.Payload) {
	if body := p.Body(); len(body) > 0 {
		own := make([]byte, len(body)) // cheaper than append
		copy(own, body)
		m.Body = own
	}
	if p.Fields() == 0 {
		return
	}
	h := p.Header()
	m.Group, m.Tag, m.Keys, m.Properties = MessageGroup(h.Group), h.Tag, h.Keys, h.Properties
	m.DedupKey, m.DedupMode, m.Priority, m.Tenant = h.DedupKey, h.DedupMode, int(h.Priority), h.Tenant
	m.DeliverAt = backend.TimeOf(p.Number(record.DeliverAt))
}

func deliveryOf(l *backend.Lease) *Delivery {
	var buf [record.IDLength + backend.ReceiptLength]byte
	both := string(l.Receipt.AppendTo(l.ID.AppendTo(buf[:0]))) // one allocation serves both
	d := &Delivery{Attempt: l.Attempt, LastAttempt: l.LastAttempt, Receipt: Receipt(both[record.IDLength:])}
	d.ID = MessageID(both[:record.IDLength])
	if l.Payload.Has(record.FromRocketMQ) {
		d.ID = MessageID(l.Payload.Name(l.ID))
	}
	d.fill(&l.Record)
	return d
}

// convert applies f to each item.
func convert[From, To any](items []From, f func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
