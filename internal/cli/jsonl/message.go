// Package jsonl is the form of a message in JSON Lines, which export writes and send reads.
package jsonl

import (
	"bytes"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/triage"
)

// Message is a line as it is written.
type Message struct {
	Topic          string            `json:"topic"`
	Tag            string            `json:"tag,omitempty"`
	Keys           []string          `json:"keys,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	Group          mq.MessageGroup   `json:"messageGroup,omitempty"`
	DedupKey       string            `json:"dedupKey,omitempty"`
	DedupKeyBase64 []byte            `json:"dedupKeyBase64,omitempty"`
	DeliverAt      time.Time         `json:"deliverAt,omitzero"`
	Body           *string           `json:"body,omitempty"`
	BodyBase64     []byte            `json:"bodyBase64,omitempty"`
	Queue          *int              `json:"queue,omitempty"`

	// The rest is what a broker has added. A send ignores it.
	ID       mq.MessageID `json:"id,omitempty"`
	Offset   *int64       `json:"offset,omitempty"`
	StoredAt time.Time    `json:"storedAt,omitzero"`
	Dead     *Dead        `json:"dead,omitempty"`
	Attempt  int          `json:"attempt,omitempty"`
	Groups   []Status     `json:"groups,omitempty"`
	Tx       mq.TxID      `json:"transaction,omitempty"`
	// Stale is added to each line that is printed from a replica's own copy.
	Stale bool `json:"stale,omitempty"`
}

// Dead mirrors [mq.DeadLetterInfo].
type Dead struct {
	Topic         string `json:"topic"`
	ConsumerGroup string `json:"group"`
	Reason        string `json:"error"`
	Attempts      int    `json:"attempts"`
}

// Status mirrors [mq.MessageStatus].
type Status struct {
	Group    string    `json:"group"`
	State    string    `json:"state"`
	Attempts int       `json:"attempts"`
	Reason   string    `json:"error,omitempty"`
	Consumer string    `json:"consumer,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	// Explanation is for people, so a line leaves it out.
	Explanation string `json:"-"`
}

// StatusOf converts a status.
func StatusOf(s mq.MessageStatus) Status {
	return Status{s.ConsumerGroup, s.State.String(), s.Attempts, s.Reason, s.Consumer, s.Until.UTC(), triage.Explain(s.State)}
}

// Of converts a stored message.
func Of(r *mq.Record) Message {
	m := Message{
		Topic: r.Topic, Tag: r.Tag, Keys: r.Keys, Properties: r.Properties, Group: r.Group, DeliverAt: r.DeliverAt.UTC(),
		Queue: &r.QueueID, ID: r.ID, StoredAt: r.StoredAt.UTC(), Dead: (*Dead)(r.Dead),
	}
	if r.Offset >= 0 {
		m.Offset = &r.Offset
	}
	if isText(r.Body) {
		m.Body = new(string(r.Body))
	} else {
		m.BodyBase64 = r.Body
	}
	if isText([]byte(r.DedupKey)) {
		m.DedupKey = r.DedupKey
	} else {
		m.DedupKeyBase64 = []byte(r.DedupKey)
	}
	return m
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' })
}
