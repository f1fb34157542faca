// Package trace encodes the events in a message's history.
package trace

import "github.com/pocketmq/mq/internal/format/codec"

// Kind says what happened.
type Kind int

// The kinds, numbered as in package mq and in the store.
const (
	Stored       Kind = 1
	Prepared     Kind = 2
	Committed    Kind = 3
	Released     Kind = 4
	Delivered    Kind = 5
	Failed       Kind = 6
	Postponed    Kind = 7
	Returned     Kind = 8
	Acked        Kind = 9
	Deduplicated Kind = 10
	DeadLettered Kind = 11
	Redriven     Kind = 12
)

// Event mirrors mq.TraceEvent.
type Event struct {
	Kind                    Kind
	At                      int64 // Unix nanoseconds
	Group, Consumer, Reason string
	Attempt                 int
}

// Encode returns the event as it is stored.
func (e Event) Encode() []byte {
	return codec.Writer(nil).Uint(uint64(e.Kind)).Int(e.At).Text(e.Group).Text(e.Consumer).Text(e.Reason).Uint(uint64(e.Attempt))
}

// Decode reverses Encode.
func Decode(value []byte) (e Event, ok bool) {
	r := codec.Read(value)
	e = Event{Kind(r.Uint()), r.Int(), r.Text(), r.Text(), r.Text(), int(r.Uint())}
	return e, r.OK()
}
