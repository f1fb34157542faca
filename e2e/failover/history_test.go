package failover

import (
	"errors"
	"fmt"
	"strings"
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

// send is one call that sends messages.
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

const simpleGroup, pushGroup = "simple", "push"

// promised reports whether the messages have to be stored, and forbidden whether they must not be.
func (s send) promised() bool  { return s.Committed || !s.Tx && s.Outcome == confirmed }
func (s send) forbidden() bool { return s.Tx && !s.Committed || !s.Tx && s.Outcome == refused }

// placed reports whether the answer has a message's offset. A shard that had to be told twice of its part of a batch gives none.
func (s send) placed(i int) bool {
	return s.promised() && !s.Tx && s.Delay == 0 && s.Places[i].Offset >= 0
}

// lease is a delivery to a simple consumer, with the ack that followed it.
type lease struct {
	Key          key
	Attempt      int
	Receive, Ack span
	result           // of the ack
	Reply        key // what the ack was to send, or nothing
}

// resend is a message with a dedup key that is sent again, after a send of it has been confirmed.
type resend struct {
	Key key
	answer
	// Grown is set if its topic has grown in between.
	Grown bool
}

// replyTopic takes the messages that acks send. Each such ack sends replyParts of them, with one key.
const replyTopic, replyParts = "replies", 2

// replyKey names what one try of a consumer group sends with its ack of a message.
func replyKey(group string, to key, try int64) key {
	return key(fmt.Sprintf("%s>%s>%d", group, to, try))
}

// replied reverses replyKey.
func (k key) replied() (group string, to key) {
	fields := strings.Split(string(k), ">")
	return fields[0], key(fields[1])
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
	Topic  string
	Shard  int
	Queue  int
	Offset int64
	Sum    uint32 // of the body
}

// replica is what a node holds in the end. Its records are in order of topic, queue and offset.
type replica struct {
	Records     []record
	Replies     []record
	Verified    mq.Verification
	VerifyError string
}

// history is all that a run has seen. It ends when both consumer groups have finished every message.
type history struct {
	Sends   []send
	Resends []resend
	Leases  []lease
	Pushes  []push // in order of time
	Copies  []replica
	// Answered has the messages whose acks send replies, in each consumer group.
	Answered map[key]bool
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

// places returns the number of each message within its message group, if it has one.
func (h *history) places() map[key]int {
	place := map[key]int{}
	for _, records := range h.groups() {
		for i, r := range records {
			place[r.Key] = i
		}
	}
	return place
}

func index[K comparable, V any](values []V, keyOf func(V) K) map[K][]V {
	m := map[K][]V{}
	for _, v := range values {
		m[keyOf(v)] = append(m[keyOf(v)], v)
	}
	return m
}
