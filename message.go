package mq

import (
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// MessageID names a message. It stays the same through retries and dead-lettering, and is never used
// for another.
type MessageID string

// Message is what a producer sends. Only Topic is required.
//
// Tag, Keys, Properties and Group are text without control characters. The first three may have
// 16 KiB together.
type Message struct {
	Topic string
	Body  []byte
	// Tag is what [Tags] filters on. It cannot contain '|', or start or end with a space.
	Tag string
	// Keys are your own names for the message, such as an order number.
	Keys []string
	// Properties has up to 128 entries.
	Properties map[string]string
	// Group makes the message wait for the earlier ones of the same group.
	Group MessageGroup
}

// Record is a message as it is stored.
type Record struct {
	Message
	ID      MessageID
	QueueID int
	Offset  int64
	// StoredAt is when the message entered its queue.
	StoredAt time.Time
	// Dead is set in a dead-letter topic.
	Dead *DeadLetterInfo
}

// DeadLetterInfo says where a dead letter came from, and why.
type DeadLetterInfo struct {
	// Topic is the original one. Reason is the text of the last error, up to 1 KiB.
	Topic, ConsumerGroup, Reason string
	Attempts                     int
}

// Receipt names one delivery of a message. Any simple consumer of the same group can settle it, in a
// [Delivery] that has no other field set, and also after a restart.
type Receipt string

// Delivery is a message that a consumer holds. It is the consumer's own copy, to keep or change.
type Delivery struct {
	Record
	// Attempt counts from 1.
	Attempt int
	Receipt Receipt
}

func (m *Message) outgoing() backend.Outgoing {
	head := record.Head(string(m.Group), m.Tag, m.Keys, m.Properties, "")
	return backend.Outgoing{Topic: m.Topic, Head: head, Body: m.Body, Queue: backend.AnyQueue}
}

// fill copies all but the ID from a stored message.
func (r *Record) fill(from *backend.Record) {
	p := from.Payload
	r.Topic, r.QueueID, r.Offset, r.StoredAt = from.Topic, from.Queue, from.Offset, time.Unix(0, from.StoredAt)
	if body := p.Body(); len(body) > 0 {
		own := make([]byte, len(body)) // cheaper than append
		copy(own, body)
		r.Body = own
	}
	if p.Fields() == 0 {
		return
	}
	r.Group, r.Tag = MessageGroup(p.Field(record.Group)), string(p.Field(record.Tag))
	for key := range p.EachKey() {
		r.Keys = append(r.Keys, string(key))
	}
	if p.Has(record.Properties) {
		r.Properties = map[string]string{}
		for name, value := range p.EachProperty() {
			r.Properties[string(name)] = string(value)
		}
	}
	if p.Has(record.Dead) {
		d := p.DeadLetter()
		r.Dead = &DeadLetterInfo{Topic: d.Topic, ConsumerGroup: d.Group, Reason: d.Reason, Attempts: d.Attempts}
	}
}

func deliveryOf(l *backend.Lease) *Delivery {
	var buf [record.IDLength + backend.ReceiptLength]byte
	both := string(l.Receipt.AppendTo(l.ID.AppendTo(buf[:0]))) // one allocation serves both
	d := &Delivery{Attempt: l.Attempt, Receipt: Receipt(both[record.IDLength:])}
	d.ID = MessageID(both[:record.IDLength])
	d.fill(&l.Record)
	return d
}
