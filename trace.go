package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/trace"
)

// MessageState is where a message stands in one consumer group.
type MessageState int

const (
	// StateDelayed is not due yet.
	StateDelayed MessageState = iota + 1
	// StateReady waits for a consumer.
	StateReady
	// StateBlocked waits for an earlier message of its message group or queue, or for its twin.
	StateBlocked
	// StateInFlight is leased.
	StateInFlight
	// StateRetrying waits for its backoff to pass.
	StateRetrying
	// StateCommitted has been acked, or was skipped by a start position or a reset.
	StateCommitted
	// StateDeadLettered lies in the group's dead-letter topic, or holds its message group.
	StateDeadLettered
	// StateFiltered does not match the subscription's filter.
	StateFiltered
)

// String returns the state's name in lower case, such as "in flight".
func (s MessageState) String() string {
	return nameOf(int(s), "", "delayed", "ready", "blocked", "in flight", "retrying", "committed", "dead-lettered", "filtered")
}

// MessageStatus is what one consumer group has done with a message.
type MessageStatus struct {
	ConsumerGroup string
	State         MessageState
	// Attempts counts those that have failed, and Reason is the last error. A committed message has neither.
	Attempts int
	Reason   string
	// Consumer holds the message, if it is in flight.
	Consumer string
	// Until is the end of the delay, the backoff or a simple consumer's lease.
	Until time.Time
}

// Status returns where a message stands in each group that subscribes to its topic, sorted by group. It
// fails as [Broker.FindByID] does.
func (b *Broker) Status(ctx context.Context, topic string, id MessageID) ([]MessageStatus, error) {
	parsed, err := parseID(id)
	var statuses []backend.MessageStatus
	if err == nil {
		statuses, err = b.backend.Status(ctx, topic, parsed)
	}
	if err != nil {
		return nil, during("status", err)
	}
	return convert(statuses, statusOf), nil
}

func statusOf(s backend.MessageStatus) MessageStatus {
	return MessageStatus{s.Group, MessageState(s.State), s.Attempts, s.Reason, s.Consumer, timeOf(s.Until)}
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
// delivery names its Consumer.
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
