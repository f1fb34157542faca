package mqtype

import "time"

// TraceEvent is one step in a message's history. Fields that do not apply to its kind are zero; only a
// delivery, or a failure at a RocketMQ 4 client, names its Consumer.
type TraceEvent struct {
	Kind                    TraceKind
	At                      time.Time
	ConsumerGroup, Consumer string
	Attempt                 int
	Reason                  string
}

// TraceKind says what happened to a message.
type TraceKind int

const (
	// TraceStored is a send.
	TraceStored TraceKind = iota + 1
	// TracePrepared takes the place of TraceStored for a half message.
	TracePrepared
	// TraceCommitted is the commit of its transaction.
	TraceCommitted
	// TraceReleased is the end of a delay.
	TraceReleased
	// TraceDelivered is the start of a lease, or a poll.
	TraceDelivered
	// TraceFailed is an attempt that failed.
	TraceFailed
	// TracePostponed is a delivery that mq.Postpone ended.
	TracePostponed
	// TraceReturned is a lease that ended through no fault of the message, and spent no attempt.
	TraceReturned
	// TraceAcked is an ack.
	TraceAcked
	// TraceDeduplicated is an ack without a delivery, because of the group's DedupWindow.
	TraceDeduplicated
	// TraceDeadLettered is the move to the dead-letter topic.
	TraceDeadLettered
	// TraceRedriven is the move back.
	TraceRedriven
	// TraceCancelled is a call of mq.Broker.Cancel.
	TraceCancelled
)

var traceKinds = names{"", "stored", "prepared", "committed", "released", "delivered", "failed", "postponed", "returned",
	"acked", "deduplicated", "dead-lettered", "redriven", "cancelled"}

// String returns the kind's name in lower case, such as "dead-lettered".
func (k TraceKind) String() string { return traceKinds.of(int(k)) }

// MarshalText returns the name that String does.
func (k TraceKind) MarshalText() ([]byte, error) { return traceKinds.marshal(int(k)), nil }

// UnmarshalText reads that name in any letter case.
func (k *TraceKind) UnmarshalText(text []byte) error { return traceKinds.unmarshal((*int)(k), text) }
