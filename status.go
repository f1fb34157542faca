package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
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
	// StateCommitted has been acked, or committed by a pull consumer.
	StateCommitted
	// StateDeadLettered lies in the group's dead-letter topic, or holds its message group.
	StateDeadLettered
	// StateFiltered does not match the subscription's filter, or did not when the group came to it.
	StateFiltered
	// StateSkipped was passed by a reset, lies before the subscription's start, or is the twin of one that was acked.
	StateSkipped
	// StateDiscarded was a dead letter, which has been purged or has expired.
	StateDiscarded
	// StateCancelled was withdrawn before the group had finished it.
	StateCancelled
)

// String returns the state's name in lower case, such as "in flight".
func (s MessageState) String() string {
	return nameOf(int(s), "", "delayed", "ready", "blocked", "in flight", "retrying", "committed", "dead-lettered", "filtered",
		"skipped", "discarded", "cancelled")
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

// Status returns where a message stands in each group that subscribes to its topic, sorted by group. Once only a
// redriven copy is left, that is its group alone. It fails as [Broker.FindByID] does.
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
