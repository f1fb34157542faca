package failover

import (
	"errors"
	"time"

	"github.com/pocketmq/mq"
)

// outcome is what a call's error says about its effect.
type outcome string

const (
	confirmed outcome = "confirmed"
	refused   outcome = "refused"
	unknown   outcome = "unknown"
)

type result struct {
	Outcome outcome
	Error   string `json:",omitempty"`
}

func resultOf(err error) result {
	switch {
	case err == nil:
		return result{Outcome: confirmed}
	case errors.Is(err, mq.ErrOutcomeUnknown):
		return result{unknown, err.Error()}
	default:
		return result{refused, err.Error()}
	}
}

// span is when a call was made and when it returned, since the start of the test.
type span struct{ Call, Return time.Duration }

// key names a message, and is the start of its body.
type key string

// send is one call that sends messages, all of one message group.
type send struct {
	span
	answer
	// Via is the node that was called, or anyNode.
	Via   string
	Keys  []key
	Delay time.Duration
	// Tx marks a transaction. It has Committed if the producer's own database says so, whatever the call has returned.
	// Its outcome is confirmed only if the call has applied that verdict.
	Tx, Committed bool
}

const anyNode = "any"

// promised reports whether the messages have to be stored, and forbidden whether they must not be.
func (s send) promised() bool  { return s.Committed || !s.Tx && s.Outcome == confirmed }
func (s send) forbidden() bool { return s.Tx && !s.Committed || !s.Tx && s.Outcome == refused }

// lease is a delivery to a simple consumer, with the ack that followed it.
type lease struct {
	Key          key
	Attempt      int
	Receive, Ack span
	result       // of the ack
}

// push is a call of the push consumer's handler.
type push struct {
	Key     key
	Attempt int
	At      time.Duration
}

// record is a message in a queue.
type record struct {
	Key    key
	ID     mq.MessageID
	Group  mq.MessageGroup
	Queue  int
	Offset int64
	Sum    uint32 // of the body
}

// replica is what a node holds in the end. Its records are in order of queue and offset.
type replica struct {
	Records     []record
	Verified    mq.Verification
	VerifyError string
}

// history is all that a run has seen. It ends when both consumer groups have finished every message.
type history struct {
	Sends  []send
	Leases []lease
	Pushes []push // in order of time
	Copies []replica
}

// stored returns each message's records in the first copy.
func (h *history) stored() map[key][]record {
	return index(h.Copies[0].Records, func(r record) key { return r.Key })
}

func (h *history) leased() map[key][]lease {
	return index(h.Leases, func(l lease) key { return l.Key })
}
func (h *history) pushed() map[key][]push { return index(h.Pushes, func(p push) key { return p.Key }) }

// groups returns the records of each message group, in order.
func (h *history) groups() map[mq.MessageGroup][]record {
	groups := index(h.Copies[0].Records, func(r record) mq.MessageGroup { return r.Group })
	delete(groups, "")
	return groups
}

func index[K comparable, V any](values []V, keyOf func(V) K) map[K][]V {
	m := map[K][]V{}
	for _, v := range values {
		m[keyOf(v)] = append(m[keyOf(v)], v)
	}
	return m
}
