// Package jsonl is the form of a message in JSON Lines, which export writes and send reads.
package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pocketmq/mq"
)

// Message is one line.
type Message struct {
	Topic          string            `json:"topic"`
	Tag            string            `json:"tag,omitempty"`
	Keys           []string          `json:"keys,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	Group          mq.MessageGroup   `json:"messageGroup,omitempty"`
	DedupKey       string            `json:"dedupKey,omitempty"`
	DedupKeyBase64 []byte            `json:"dedupKeyBase64,omitempty"`
	Delay          string            `json:"delay,omitempty"`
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
}

// StatusOf converts a status.
func StatusOf(s mq.MessageStatus) Status {
	return Status{s.ConsumerGroup, s.State.String(), s.Attempts, s.Reason, s.Consumer, s.Until.UTC()}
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

// AnyQueue is the queue of a line that names none.
const AnyQueue = -1

// Parse reads a line, and returns what it asks to be sent, and to which queue.
func Parse(line []byte) (_ mq.Message, queue int, _ error) {
	m, err := decode(line)
	if err != nil {
		return mq.Message{}, AnyQueue, err
	}
	out := mq.Message{
		Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Group: m.Group, DeliverAt: m.DeliverAt,
		Body: m.BodyBase64, DedupKey: m.DedupKey + string(m.DedupKeyBase64),
	}
	if m.Body != nil {
		out.Body = []byte(*m.Body)
	}
	if m.Delay != "" {
		if out.Delay, err = time.ParseDuration(m.Delay); err != nil || out.Delay < 0 {
			return out, AnyQueue, fmt.Errorf(`"delay" is %.40q; it needs a duration such as "90s"`, m.Delay)
		}
	}
	if m.Queue == nil {
		return out, AnyQueue, nil
	}
	return out, *m.Queue, nil
}

func decode(line []byte) (m Message, err error) {
	line = bytes.TrimSpace(line)
	if !utf8.Valid(line) { // the decoder would replace such bytes without a word
		return m, errors.New(`the text is not UTF-8; a binary body belongs in "bodyBase64"`)
	} else if !bytes.HasPrefix(line, []byte("{")) {
		return m, errors.New("a JSON object is needed; for lines that are bodies, use --lines")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&m)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return m, fmt.Errorf("%q cannot take this JSON %.40s", mismatch.Field, mismatch.Value)
	}
	switch {
	case err != nil:
		return m, fmt.Errorf("bad JSON: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() < int64(len(line)):
		return m, errors.New("text follows the JSON object")
	case m.Body != nil && m.BodyBase64 != nil:
		return m, errors.New(`both "body" and "bodyBase64" are set`)
	case m.DedupKey != "" && m.DedupKeyBase64 != nil:
		return m, errors.New(`both "dedupKey" and "dedupKeyBase64" are set`)
	case m.Queue != nil && *m.Queue < 0:
		return m, errors.New(`"queue" is negative`)
	}
	return m, nil
}
