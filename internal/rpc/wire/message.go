package wire

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// idOf reads an ID that the broker has given.
func idOf(text string) record.ID {
	id, _ := record.ParseID(text)
	return id
}

// setHead fills in the sender's fields.
func (m *Message) setHead(p record.Payload) {
	if p.Fields() == 0 {
		return
	}
	m.Group, m.Tag = string(p.Field(record.Group)), string(p.Field(record.Tag))
	m.Priority, m.Tenant = Narrow(int(p.Number(record.Priority))), string(p.Field(record.Tenant))
	m.DedupMode = Message_DedupMode(Narrow(p.DedupMode()))
	if key := p.Field(record.DedupKey); utf8.Valid(key) {
		m.DedupKey = string(key)
	} else {
		m.BinaryDedupKey = key
	}
	if p.Has(record.FromRocketMQ) {
		c := p.Client()
		m.Client = &Client{Id: c.ID, BornAtMillis: c.BornAt, Host: c.Host, Flag: c.Flag, DelayLevel: c.DelayLevel, Half: c.Half}
	}
	for key := range p.EachKey() {
		m.Keys = append(m.Keys, string(key))
	}
	if p.Has(record.Properties) {
		m.Properties = map[string]string{}
		for name, value := range p.EachProperty() {
			m.Properties[string(name)] = string(value)
		}
	}
}

func (m *Message) head() record.Payload {
	head := record.Header{
		Group: m.GetGroup(), Tag: m.GetTag(), Keys: m.GetKeys(), Properties: m.GetProperties(),
		DedupKey: cmp.Or(m.GetDedupKey(), string(m.GetBinaryDedupKey())),
		Priority: int64(m.GetPriority()), Tenant: m.GetTenant(), DedupMode: mqtype.DedupMode(m.GetDedupMode()),
	}.Encode()
	if c := m.GetClient(); c != nil {
		return head.WithClient(record.Client{
			ID: c.GetId(), BornAt: c.GetBornAtMillis(), Host: c.GetHost(), Flag: c.GetFlag(), DelayLevel: c.GetDelayLevel(), Half: c.GetHalf(),
		})
	}
	return head
}

// MessageOf converts to the wire. The result shares the body.
func MessageOf(o backend.Outgoing) *Message {
	m := &Message{Topic: o.Topic, Body: o.Body, Delay: DurationOf(o.Delay), DeliverAt: TimeOf(o.DeliverAt)}
	m.setHead(o.Head)
	if o.Queue != backend.AnyQueue {
		m.Queue = new(Narrow(o.Queue))
	}
	return m
}

func (m *Message) Plain() backend.Outgoing {
	o := backend.Outgoing{
		Topic: m.GetTopic(), Head: m.head(), Body: m.GetBody(), Queue: backend.AnyQueue,
		Delay: m.GetDelay().AsDuration(), DeliverAt: Nanos(m.GetDeliverAt()),
	}
	if m != nil && m.Queue != nil {
		o.Queue = int(m.GetQueue())
	}
	return o
}

// OriginOf converts to the wire.
func OriginOf(o backend.Origin) *Origin {
	return &Origin{Client: o.Sender.Client[:], Slot: o.Sender.Slot, Sequence: o.Seq, NoWait: o.NoWait}
}

func (o *Origin) Plain() (*backend.Origin, error) {
	if o == nil {
		return nil, nil
	}
	plain := &backend.Origin{Sender: backend.Sender{Slot: o.GetSlot()}, Seq: o.GetSequence(), NoWait: o.GetNoWait()}
	copy(plain.Sender.Client[:], o.GetClient())
	if len(o.GetClient()) != len(plain.Sender.Client) || plain.Seq == 0 {
		return nil, errs.Invalid("an origin needs a client of %d bytes, and a sequence from 1", len(plain.Sender.Client))
	}
	return plain, nil
}

// SendResultOf converts to the wire.
func SendResultOf(s backend.Sent) *SendResult {
	return &SendResult{Id: s.ID.String(), Queue: Narrow(s.Queue), Offset: s.Offset, Duplicate: s.Duplicate}
}

func (r *SendResult) Plain() backend.Sent {
	return backend.Sent{ID: idOf(r.GetId()), Queue: int(r.GetQueue()), Offset: r.GetOffset(), Duplicate: r.GetDuplicate()}
}

// RecordOf converts to the wire. The result shares the body.
func RecordOf(from backend.Record) *Record {
	p := from.Payload
	m := &Message{Topic: from.Topic, Body: p.Body(), DeliverAt: TimeOf(p.Number(record.DeliverAt))}
	r := &Record{Id: p.Name(from.ID), Message: m, Queue: Narrow(from.Queue), Offset: from.Offset, StoredAt: TimeOf(from.StoredAt), Stale: from.Stale}
	m.setHead(p)
	if p.Has(record.Dead) {
		d := p.DeadLetter()
		r.Dead = &DeadLetter{Topic: d.Topic, Group: d.Group, Reason: d.Reason, Attempts: int64(d.Attempts)}
	}
	return r
}

func (r *Record) Plain() backend.Record {
	m := r.GetMessage()
	head := m.head()
	if at := Nanos(m.GetDeliverAt()); at != 0 {
		head = head.WithNumber(record.DeliverAt, at)
	}
	if d := r.GetDead(); d != nil {
		head = head.WithDeadLetter(record.DeadLetter{Topic: d.GetTopic(), Group: d.GetGroup(), Reason: d.GetReason(), Attempts: int(d.GetAttempts())})
	}
	return backend.Record{
		Topic: m.GetTopic(), ID: idOf(r.GetId()), Queue: int(r.GetQueue()), Offset: r.GetOffset(), StoredAt: Nanos(r.GetStoredAt()),
		Payload: slices.Concat(head, m.GetBody()), Stale: r.GetStale(),
	}
}

// TransactionOf converts to the wire.
func TransactionOf(tx backend.PendingTx) *Transaction {
	return &Transaction{
		Id: tx.ID.String(), Serial: tx.Serial, TxGroup: tx.Group, Messages: Each(tx.Messages, RecordOf),
		PreparedAt: TimeOf(tx.PreparedAt), Checks: int64(tx.Checks), Parked: tx.Parked,
	}
}

func (tx *Transaction) Plain() backend.PendingTx {
	return backend.PendingTx{
		ID: idOf(tx.GetId()), Serial: tx.GetSerial(), Group: tx.GetTxGroup(), Messages: Each(tx.GetMessages(), (*Record).Plain),
		PreparedAt: Nanos(tx.GetPreparedAt()), Checks: int(tx.GetChecks()), Parked: tx.GetParked(),
	}
}

// SelectionOf converts to the wire.
func SelectionOf(s backend.Selection) *Selection {
	return &Selection{All: s.All, ById: s.ByID, Ids: Each(s.IDs, record.ID.String), MessageGroup: s.Group, Filter: To[Filter](s.Filter)}
}

// Plain converts from the wire, and refuses a malformed ID.
func (s *Selection) Plain() (backend.Selection, error) {
	plain := backend.Selection{All: s.GetAll(), ByID: s.GetById() || len(s.GetIds()) > 0, Group: s.GetMessageGroup(), Filter: From[backend.Filter](s.GetFilter())}
	for _, text := range s.GetIds() {
		id, err := backend.ParseID(text)
		if err != nil {
			return plain, err
		}
		plain.IDs = append(plain.IDs, id)
	}
	return plain, nil
}
