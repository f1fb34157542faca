// Package jsonl is the form of a message in JSON Lines, which export writes and send reads. Parsing a line that was
// written gives the same message, byte for byte, without what a broker has added to it.
package jsonl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/field"
)

// Line is a JSON object whose members keep their order.
type Line []member

type member struct {
	name  string
	value any
}

// With returns the line with one more member, if present is set.
func (l Line) With(name string, value any, present bool) Line {
	if !present {
		return l
	}
	return append(l, member{name, value})
}

// withBytes adds data as a string if it is text, and otherwise in base64.
func (l Line) withBytes(name string, data []byte) Line {
	if utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' }) {
		return append(l, member{name, string(data)})
	}
	return append(l, member{name + "Base64", data})
}

// MarshalJSON returns one line without spaces. It leaves HTML unescaped, as the rest of the output does.
func (l Line) MarshalJSON() ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, 512))
	encoder, separator := json.NewEncoder(out), byte('{')
	encoder.SetEscapeHTML(false)
	for _, m := range l {
		out.Write(append(append(append(out.AvailableBuffer(), separator, '"'), m.name...), '"', ':'))
		if err := encoder.Encode(m.value); err != nil {
			return nil, err
		}
		out.Truncate(out.Len() - len("\n"))
		separator = ','
	}
	return append(out.Bytes(), '}'), nil
}

// failure gives [mq.DeadLetterInfo] and [mq.RetryInfo] their names in JSON.
type failure struct {
	Topic         string `json:"topic"`
	ConsumerGroup string `json:"group"`
	Reason        string `json:"error"`
	Attempts      int    `json:"attempts"`
}

// Status says where a message stands in a group.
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

// OfResult returns the line of what Await has returned.
func OfResult(r mq.Result) Line {
	return Line{{"state", r.State.String()}}.With("error", r.Reason, r.Reason != "").withBytes("result", r.Body)
}

// Of returns the line of a stored message.
func Of(r *mq.Record) Line {
	l := append(ofMessage(&r.Message), member{"queue", r.QueueID}, member{"id", r.ID})
	l = l.With("offset", r.Offset, r.Offset >= 0).With("storedAt", r.StoredAt.UTC(), !r.StoredAt.IsZero())
	return l.With("dead", (*failure)(r.Dead), r.Dead != nil).With("retry", (*failure)(r.Retry), r.Retry != nil)
}

func ofMessage(m *mq.Message) Line {
	l := append(make(Line, 0, 16), member{"topic", m.Topic})
	for _, f := range field.All {
		if value, set := f.Get(m); set && f.Binary {
			l = l.withBytes(f.Name, fmt.Append(nil, value))
		} else {
			l = l.With(f.Name, value, set)
		}
	}
	return l.withBytes("body", m.Body)
}
