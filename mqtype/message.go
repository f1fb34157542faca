package mqtype

import "time"

// MessageID names a message. It stays the same through retries and dead-lettering, and is never used
// for another. One that a RocketMQ client has chosen is kept, and is as unique as that client has made it.
type MessageID string

// MessageGroup names messages that must be delivered in order, such as those of one customer. All of
// a group's messages go to the same queue. It has up to 255 bytes.
type MessageGroup string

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

// Result is how a consumer group has finished a message.
type Result struct {
	// State is StateCommitted if the message was acked. Otherwise it is StateDeadLettered, StateCancelled, StateFiltered,
	// StateSkipped or StateDiscarded.
	State MessageState
	// Reason is as in [MessageStatus].
	Reason string
	// Body is what the consumer has given to mq.Delivery.SetResult before its ack, or nil.
	Body []byte
}

// BlockedGroup is a message group whose first message waits for a retry, or is held as a dead letter.
type BlockedGroup struct {
	Group MessageGroup
	// Messages is its mq.Broker.GroupBacklog.
	Messages int64
	// Head is that first message, and Status says why it waits.
	Head   MessageID
	Status MessageStatus
}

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

var messageStates = names{"", "delayed", "ready", "blocked", "in flight", "retrying", "committed", "dead-lettered", "filtered",
	"skipped", "discarded", "cancelled"}

// String returns the state's name in lower case, such as "in flight".
func (s MessageState) String() string { return messageStates.of(int(s)) }

// MarshalText returns the name that String does.
func (s MessageState) MarshalText() ([]byte, error) { return messageStates.marshal(int(s)), nil }

// UnmarshalText reads that name in any letter case.
func (s *MessageState) UnmarshalText(text []byte) error {
	return messageStates.unmarshal((*int)(s), text)
}

// DedupMode says what a message's DedupKey does. The last two modes need a key, and ignore the topic's DedupWindow.
type DedupMode int

const (
	// DedupWithinWindow stores nothing if a message with the key is unfinished, or has entered its queue in this mode
	// within the topic's DedupWindow.
	DedupWithinWindow DedupMode = iota
	// DedupUntilDone stores nothing while a message with the key is unfinished. The key is free once every subscribed
	// group has acked or dead-lettered that message.
	DedupUntilDone
	// DedupReplace is always stored. In the same commit, it removes the message with the key if that is still delayed.
	DedupReplace
)

var dedupModes = names{"within-window", "until-done", "replace"}

// String returns the mode's name in lower case, such as "until-done".
func (m DedupMode) String() string { return dedupModes.of(int(m)) }

// MarshalText returns the name that String does.
func (m DedupMode) MarshalText() ([]byte, error) { return dedupModes.marshal(int(m)), nil }

// UnmarshalText reads that name in any letter case.
func (m *DedupMode) UnmarshalText(text []byte) error { return dedupModes.unmarshal((*int)(m), text) }
