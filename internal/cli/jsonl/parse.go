package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/input"
)

// AnyQueue is the queue of a line that names none.
const AnyQueue = -1

// request is what a line asks to be sent.
type request struct {
	mq.Message
	queue int
}

// Parse reads a line, and returns what it asks to be sent, and to which queue. A field that is null is absent.
func Parse(line []byte) (_ mq.Message, queue int, _ error) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) // files that are joined keep their marks
	if !utf8.Valid(line) {                                           // the decoder would replace such bytes without a word
		return mq.Message{}, AnyQueue, errors.New(`the text is not UTF-8; a binary body belongs in "bodyBase64"`)
	} else if !bytes.HasPrefix(line, []byte("{")) {
		return mq.Message{}, AnyQueue, errors.New("a JSON object is needed; for lines that are bodies, use --lines")
	}
	r, given := request{queue: AnyQueue}, map[string]bool{}
	err := eachMember(line, func(name string, value json.RawMessage) error {
		field, present := strings.ToLower(name), string(value) != "null"
		if given[field] {
			return fmt.Errorf("%q is given twice", name)
		}
		given[field] = present
		read, known := fields[field]
		if !known {
			return fmt.Errorf("unknown field %.40q; a line has %s", name, fieldNames)
		} else if !present || read == nil {
			return nil
		}
		if err := read(&r, value); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		return nil
	})
	switch {
	case err != nil:
	case given["body"] && given["bodybase64"]:
		err = errors.New(`both "body" and "bodyBase64" are set`)
	case given["dedupkey"] && given["dedupkeybase64"]:
		err = errors.New(`both "dedupKey" and "dedupKeyBase64" are set`)
	case !given["body"] && !given["bodybase64"]:
		err = errors.New(`"body" is missing; an empty one is "", and for lines that are bodies, use --lines`)
	}
	return r.Message, r.queue, err
}

const fieldNames = "topic, body, bodyBase64, tag, keys, properties, messageGroup, dedupKey, dedupKeyBase64, delay, deliverAt and queue"

type reader func(*request, json.RawMessage) error

// fields has the reader of each field, by its name in lower case. What a broker has added has none.
var fields = map[string]reader{
	"topic":          fromText(func(r *request, text string) error { r.Topic = text; return nil }),
	"tag":            fromText(func(r *request, text string) error { r.Tag = text; return nil }),
	"messagegroup":   fromText(func(r *request, text string) error { r.Group = mq.MessageGroup(text); return nil }),
	"dedupkey":       fromText(func(r *request, text string) error { r.DedupKey = text; return nil }),
	"delay":          fromText((*request).readDelay),
	"deliverat":      fromText((*request).readDeliverAt),
	"queue":          fromText((*request).readQueue),
	"body":           (*request).readBody,
	"bodybase64":     (*request).readBodyBase64,
	"dedupkeybase64": (*request).readDedupKeyBase64,
	"keys":           (*request).readKeys,
	"properties":     (*request).readProperties,

	"id": nil, "offset": nil, "storedat": nil, "dead": nil, "attempt": nil, "groups": nil, "transaction": nil, "stale": nil,
}

func fromText(read func(*request, string) error) reader {
	return func(r *request, value json.RawMessage) error {
		text, err := textOf(value)
		if err != nil {
			return err
		}
		return read(r, text)
	}
}

func (r *request) readDelay(text string) (err error) {
	if text != "" {
		r.Delay, err = input.Duration(text)
	}
	return err
}

func (r *request) readDeliverAt(text string) (err error) {
	r.DeliverAt, err = input.Time(text, time.Local)
	return err
}

func (r *request) readQueue(text string) (err error) {
	r.queue, err = input.Whole[int](text)
	return err
}

// readBody takes a string's text, and any other value as it is written.
func (r *request) readBody(value json.RawMessage) error {
	if value[0] != '"' {
		r.Body = value
		return nil
	}
	text, err := textOf(value)
	r.Body = []byte(text)
	return err
}

func (r *request) readBodyBase64(value json.RawMessage) (err error) {
	r.Body, err = bytesOf(value)
	return err
}

func (r *request) readDedupKeyBase64(value json.RawMessage) error {
	key, err := bytesOf(value)
	r.DedupKey = string(key)
	return err
}

func (r *request) readKeys(value json.RawMessage) error {
	values := []json.RawMessage{value}
	if value[0] == '[' {
		values = nil
		if err := json.Unmarshal(value, &values); err != nil {
			return err
		}
	}
	for _, one := range values {
		key, err := textOf(one)
		if err != nil {
			return err
		}
		r.Keys = append(r.Keys, key)
	}
	return nil
}

func (r *request) readProperties(value json.RawMessage) error {
	if value[0] != '{' {
		return errors.New("it needs an object")
	}
	r.Properties = map[string]string{}
	return eachMember(value, func(name string, value json.RawMessage) error {
		if _, twice := r.Properties[name]; twice {
			return fmt.Errorf("%.40q is given twice", name)
		}
		text, err := textOf(value)
		if err != nil {
			return fmt.Errorf("%.40q: %w", name, err)
		}
		r.Properties[name] = text
		return nil
	})
}
