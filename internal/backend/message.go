package backend

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// AnyQueue leaves the choice of a queue to the broker.
const AnyQueue = -1

// Outgoing is a message on its way in. The body is kept apart, so that it is copied only once.
type Outgoing struct {
	Topic string
	Head  record.Payload
	Body  []byte
	Queue int

	Delay     time.Duration
	DeliverAt int64 // Unix nanoseconds, or zero

	// Origin, on the first message of a Send or Prepare, describes the whole call. It may be nil.
	Origin *Origin
}

// Origin names a send that came over a network, and so may come again. For OriginMemory, and across restarts, a
// repeat stores nothing and gets the results of the first.
type Origin struct {
	Sender Sender
	// Seq rises with each send of the Sender, which makes one at a time.
	Seq uint64
	// NoWait makes the call fail with errs.ErrWouldWait instead of waiting for room.
	NoWait bool
}

// Sender is one of a client's slots for calls.
type Sender struct {
	Client [16]byte
	Slot   uint32
}

// OriginMemory is how long a sender's last send is remembered.
const OriginMemory = time.Hour

// Delayed reports whether the message has a delay or a time, even one that is past.
func (m *Outgoing) Delayed() bool { return m.Delay > 0 || m.DeliverAt != 0 }

// Sent is where a message went.
type Sent struct {
	ID        record.ID
	Queue     int
	Offset    int64
	Duplicate bool
}

// Unplaced is the offset of a message that has yet to enter its queue.
const Unplaced = -1

// Record is a stored message.
type Record struct {
	Topic    string
	ID       record.ID
	Queue    int
	Offset   int64
	StoredAt int64 // Unix nanoseconds
	Payload  record.Payload
	Stale    bool
}

// ConsumerID names an open consumer.
type ConsumerID uint64

// ConsumerKind tells consumers apart.
type ConsumerKind int

// The kinds of consumer.
const (
	Simple ConsumerKind = iota + 1
	Push
	Pull
	QueueConsumer
)

// ConsumerSpec describes a consumer.
type ConsumerSpec struct {
	Group, Name string
	Kind        ConsumerKind
	Broadcast   bool
	RateLimit   float64
	// ResumeKey is unique to a broadcast consumer that may outlive its connection or the engine. Unless CloseConsumer
	// ends it, its subscriptions wait a while for a consumer with the same key.
	ResumeKey string
	// Foreign marks a RocketMQ client's consumer. A group that it creates is unordered, and a test's clock gives it
	// only so long to handle a message.
	Foreign bool
	// Manual marks a queue consumer that takes messages only when its user asks, and that a test's clock does not wait for.
	Manual bool
}

// QueueOffset is the offset from which a queue is to go on.
type QueueOffset struct {
	Queue  int
	Offset int64
}

// ReceiveRequest describes a receive or a poll, with the defaults filled in.
type ReceiveRequest struct {
	Max, PerGroup   int
	Invisible, Wait time.Duration
}

// Lease is one delivery of a message.
type Lease struct {
	Record
	Attempt     int
	LastAttempt bool
	Receipt     Receipt
	Ordered     bool // other messages may wait for this one
	// Suspect is set if the call has waited to store that its handler starts. It crosses a network only packed.
	Suspect bool
	// Follows is the token of the lease just before this one in its lane, if NextBatch has returned both.
	Follows uint64
}

// Receipt names a lease.
type Receipt struct {
	Subscription keys.ID
	Ref          delivery.Ref
	Token        uint64
}

// Claim is a lease that a push consumer has had.
type Claim struct {
	Receipt
	ID record.ID
}

// Lane names the messages that wait for one another: those of the message group or of the queue, as the order has it.
type Lane struct {
	Subscription keys.ID
	Queue        int
	MessageGroup string
}

const receiptBytes = 4 + 8 + 8

// ReceiptLength is the length of a receipt as text.
const ReceiptLength = 2 * receiptBytes

// AppendTo appends the receipt as text.
func (r Receipt) AppendTo(b []byte) []byte {
	return codec.AppendHex64(codec.AppendHex64(codec.AppendHex32(b, uint32(r.Subscription)), uint64(r.Ref)), r.Token)
}

// ParseReceipt reverses AppendTo.
func ParseReceipt(s string) (r Receipt, ok bool) {
	var raw [receiptBytes]byte
	if len(s) != ReceiptLength {
		return r, false
	}
	_, err := hex.Decode(raw[:], []byte(s))
	be := binary.BigEndian
	return Receipt{keys.ID(be.Uint32(raw[:])), delivery.Ref(be.Uint64(raw[4:])), be.Uint64(raw[12:])}, err == nil
}

// Outcome is a consumer's verdict on a lease.
type Outcome struct {
	Receipt Receipt
	delivery.Outcome
	// Sends are stored with an ack.
	Sends []Outgoing
	// Span is set if other shards have prepared some of those. It does not cross a network.
	Span *Span
}

// IsPlainAck reports whether it is an ack that stores nothing.
func (o *Outcome) IsPlainAck() bool {
	return o.Verdict == delivery.Ack && len(o.Sends) == 0 && o.Result == ""
}

// MaxDuration is the longest lease, backoff or delay.
const MaxDuration = 100 * 365 * 24 * time.Hour

// MaxBatchLength is the most messages in one call.
const MaxBatchLength = 1 << 16

// CheckBatchLength lets a caller refuse a long batch before it spends anything on encoding it.
func CheckBatchLength(n int) error {
	if n > MaxBatchLength {
		return fmt.Errorf("%w: the batch has %d messages, and the limit is %d", errs.ErrTooLarge, n, MaxBatchLength)
	}
	return nil
}

// MaxResultBytes is the size of the largest result of an ack.
const MaxResultBytes = 1 << 20

// CheckResult refuses a result that is too large.
func CheckResult(result string) error {
	if len(result) > MaxResultBytes {
		return fmt.Errorf("%w: the result has %d bytes, and the limit is %d", errs.ErrTooLarge, len(result), MaxResultBytes)
	}
	return nil
}

// Unused returns the outcomes that give leases back as if they had never been out. The last comes first, since each goes to the front.
func Unused(leases []Lease) (outcomes []Outcome) {
	for i := len(leases) - 1; i >= 0; i-- {
		outcomes = append(outcomes, Outcome{Receipt: leases[i].Receipt, Outcome: delivery.Outcome{Verdict: delivery.Unused}})
	}
	return outcomes
}
