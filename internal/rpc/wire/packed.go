package wire

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// The calls that are made for each message have a packed form, in which a payload travels as it is stored, and an item needs
// no allocation of its own. A piece is a series of items. A change to these, or to record.Payload, needs a new Revision.

const (
	// pieceBytes is the size at which a piece of leases ends, since a handler that runs for long keeps its piece in memory.
	pieceBytes = 32 << 10
	// leaseBytes is enough for the numbers and lengths of most leases.
	leaseBytes = 64
	ackBytes   = 4 + 8 + 8
	// UnpackedBytes is what a packed message or ack takes of a server's memory, beyond its own bytes.
	UnpackedBytes = 192
)

var errMalformedPiece = errs.Invalid("a packed field is malformed")

// AppendMessages adds messages to a piece.
func AppendMessages(piece []byte, messages []backend.Outgoing) []byte {
	w := codec.Writer(piece)
	for i := range messages {
		m := &messages[i]
		w = w.Text(m.Topic).Bytes(m.Head).Bytes(m.Body).Int(int64(m.Queue)).Int(int64(m.Delay)).Int(m.DeliverAt)
	}
	return w
}

// readMessage takes the topic of the message before, which is mostly the same.
func readMessage(r *codec.Reader, topic string) backend.Outgoing {
	if name := r.Bytes(); string(name) != topic {
		topic = string(name)
	}
	return backend.Outgoing{
		Topic: topic, Head: r.Bytes(), Body: r.Bytes(), Queue: int(Narrow(r.Int())), Delay: time.Duration(r.Int()),
		DeliverAt: min(r.Int(), math.MaxInt64-1),
	}
}

// CountMessages allocates nothing, and refuses what is malformed or too much for one batch. It checks the heads too, since a
// server that passes a send on may read them before any engine has.
func (p *Packed) CountMessages() (n int, err error) {
	for _, piece := range p.GetPieces() {
		for r := codec.Read(piece); len(r.Rest()) > 0; n++ {
			_, head, _, _, _, deliverAt := r.Bytes(), r.Bytes(), r.Bytes(), r.Int(), r.Int(), r.Int()
			if !r.OK() || deliverAt < 0 || !record.Payload(head).ValidHead() {
				return 0, errMalformedPiece
			}
		}
	}
	return n, backend.CheckBatchLength(n)
}

// AppendMessagesTo unpacks messages that CountMessages has accepted. They share the pieces' bytes.
func (p *Packed) AppendMessagesTo(messages []backend.Outgoing) []backend.Outgoing {
	var m backend.Outgoing
	for _, piece := range p.GetPieces() {
		for r := codec.Read(piece); len(r.Rest()) > 0; {
			m = readMessage(&r, m.Topic)
			messages = append(messages, m)
		}
	}
	return messages
}

func readID(r *codec.Reader) (id record.ID) {
	copy(id[:], r.Bytes())
	return id
}

// SendResultsOf converts to the wire.
func SendResultsOf(results []backend.Sent, packed bool) *SendResults {
	if !packed {
		return &SendResults{Results: Each(results, SendResultOf)}
	}
	w := make(codec.Writer, 0, 24*len(results))
	for i := range results {
		s := &results[i]
		w = w.Bytes(s.ID[:]).Int(int64(s.Queue)).Int(s.Offset).Bool(s.Duplicate)
	}
	return &SendResults{Packed: &Packed{Pieces: [][]byte{w}}}
}

// Plain converts from either form. It takes the number of results to expect, and leaves out one that is malformed.
func (s *SendResults) Plain(n int) []backend.Sent {
	if s.GetPacked() == nil {
		return Each(s.GetResults(), (*SendResult).Plain)
	}
	results := make([]backend.Sent, 0, n)
	for _, piece := range s.GetPacked().GetPieces() {
		for r := codec.Read(piece); len(r.Rest()) > 0; {
			if sent := (backend.Sent{ID: readID(&r), Queue: int(r.Int()), Offset: r.Int(), Duplicate: r.Bool()}); r.OK() {
				results = append(results, sent)
			}
		}
	}
	return results
}

// LeasesOf converts to the wire.
func LeasesOf(leases []backend.Lease, packed bool) *Leases {
	if !packed {
		return &Leases{Leases: Each(leases, leaseOf)}
	}
	all := &Packed{}
	for len(leases) > 0 {
		n, size := 0, 0
		for ; n < len(leases) && size < pieceBytes; n++ {
			size += len(leases[n].Topic) + len(leases[n].Payload) + leaseBytes
		}
		all.Pieces = append(all.Pieces, packLeases(leases[:n], size))
		leases = leases[n:]
	}
	return &Leases{Packed: all}
}

func packLeases(leases []backend.Lease, size int) []byte {
	w := make(codec.Writer, 0, size)
	for i := range leases {
		l := &leases[i]
		w = w.Text(l.Topic).Bytes(l.ID[:]).Int(int64(l.Queue)).Int(l.Offset).Int(l.StoredAt).Bytes(l.Payload).Bool(l.Stale)
		w = w.Uint(uint64(l.Receipt.Subscription)).Uint(uint64(l.Receipt.Ref)).Uint(l.Receipt.Token)
		w = w.Int(int64(l.Attempt)).Bool(l.LastAttempt).Bool(l.Ordered).Bool(l.Suspect).Uint(l.Follows)
	}
	return w
}

// AppendTo converts from either form. Packed leases share the pieces' bytes.
func (ls *Leases) AppendTo(leases []backend.Lease) ([]backend.Lease, error) {
	for _, l := range ls.GetLeases() {
		leases = append(leases, l.plain())
	}
	var l backend.Lease
	for _, piece := range ls.GetPacked().GetPieces() {
		for r := codec.Read(piece); len(r.Rest()) > 0; {
			if name := r.Bytes(); string(name) != l.Topic {
				l.Topic = string(name)
			}
			l.ID, l.Queue, l.Offset, l.StoredAt, l.Payload, l.Stale = readID(&r), int(r.Int()), r.Int(), r.Int(), r.Bytes(), r.Bool()
			l.Receipt = backend.Receipt{Subscription: keys.ID(r.Uint()), Ref: delivery.Ref(r.Uint()), Token: r.Uint()}
			l.Attempt, l.LastAttempt, l.Ordered, l.Suspect, l.Follows = int(r.Int()), r.Bool(), r.Bool(), r.Bool(), r.Uint()
			if !r.OK() {
				return nil, errMalformedPiece
			}
			leases = append(leases, l)
		}
	}
	return leases, nil
}

// AppendAck adds a plain ack, which joins those just before it.
func AppendAck(outcomes []*Outcome, r backend.Receipt) []*Outcome {
	if len(outcomes) == 0 || len(outcomes[len(outcomes)-1].GetPackedAcks()) == 0 {
		outcomes = append(outcomes, &Outcome{})
	}
	last, be := outcomes[len(outcomes)-1], binary.BigEndian
	last.PackedAcks = be.AppendUint64(be.AppendUint64(be.AppendUint32(last.PackedAcks, uint32(r.Subscription)), uint64(r.Ref)), r.Token)
	return outcomes
}

// CountPackedAcks counts the acks that have no Outcome of their own.
func CountPackedAcks(outcomes []*Outcome) (n int) {
	for _, o := range outcomes {
		n += len(o.GetPackedAcks()) / ackBytes
	}
	return n
}

func unpackAcks(plain []backend.Outcome, acks []byte) ([]backend.Outcome, error) {
	if len(acks)%ackBytes != 0 {
		return nil, errMalformedPiece
	}
	for be := binary.BigEndian; len(acks) > 0; acks = acks[ackBytes:] {
		r := backend.Receipt{Subscription: keys.ID(be.Uint32(acks)), Ref: delivery.Ref(be.Uint64(acks[4:])), Token: be.Uint64(acks[12:])}
		plain = append(plain, backend.Outcome{Receipt: r, Outcome: delivery.Outcome{Verdict: delivery.Ack}})
	}
	return plain, nil
}

// unpack rewrites a request of this process for a server that knows no packed form.
func unpack(request any) {
	switch r := request.(type) {
	case *SendRequest:
		r.Messages = append(r.Messages, Each(r.GetPacked().AppendMessagesTo(nil), MessageOf)...)
		r.Packed = nil
	case *NextRequest:
		r.Outcomes = withoutPackedAcks(r.GetOutcomes())
	case *SettleRequest:
		r.Outcomes = withoutPackedAcks(r.GetOutcomes())
	}
}

func withoutPackedAcks(outcomes []*Outcome) (single []*Outcome) {
	for _, o := range outcomes {
		acks, _ := unpackAcks(nil, o.GetPackedAcks())
		single = append(single, Each(acks, OutcomeOf)...)
		if len(acks) == 0 {
			single = append(single, o)
		}
	}
	return single
}
