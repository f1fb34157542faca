package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/format/trace"
)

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
	// TracePostponed is a delivery that [Postpone] ended.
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
)

// String returns the kind's name in lower case, such as "dead-lettered".
func (k TraceKind) String() string {
	return nameOf(int(k), "", "stored", "prepared", "committed", "released", "delivered", "failed", "postponed", "returned",
		"acked", "deduplicated", "dead-lettered", "redriven")
}

// TraceEvent is one step in a message's history. Fields that do not apply to its kind are zero; only a
// delivery, or a failure at a RocketMQ 4 client, names its Consumer.
type TraceEvent struct {
	Kind                    TraceKind
	At                      time.Time
	ConsumerGroup, Consumer string
	Attempt                 int
	Reason                  string
}

// Trace returns a message's history, oldest first: what has happened to it while its topic had
// [TopicConfig.Trace] set. Each event is stored with the change that it records, and goes when the message
// goes. Trace fails as [Broker.FindByID] does.
func (b *Broker) Trace(ctx context.Context, topic string, id MessageID) ([]TraceEvent, error) {
	parsed, err := parseID(id)
	var events []trace.Event
	if err == nil {
		events, err = b.backend.Trace(ctx, topic, parsed)
	}
	if err != nil {
		return nil, during("trace", err)
	}
	return convert(events, func(e trace.Event) TraceEvent {
		return TraceEvent{TraceKind(e.Kind), timeOf(e.At), e.Group, e.Consumer, e.Attempt, e.Reason}
	}), nil
}
