package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/field"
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
		lower := strings.ToLower(name)
		if given[lower] {
			return fmt.Errorf("%q is given twice", name)
		}
		given[lower] = string(value) != "null"
		read, known := parsers[lower]
		if !known {
			return fmt.Errorf("unknown field %.40q; a line has %s and queue", name, strings.Join(names, ", "))
		} else if !given[lower] || read == nil {
			return nil
		}
		if err := read(&r, value); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		return nil
	})
	for i, name := range names { // each name in base64 follows its plain one
		if err == nil && strings.HasSuffix(name, "Base64") && given[strings.ToLower(name)] && given[strings.ToLower(names[i-1])] {
			err = fmt.Errorf("both %q and %q are set", names[i-1], name)
		}
	}
	if err == nil && !given["body"] && !given["bodybase64"] {
		err = errors.New(`"body" is missing; an empty one is "", and for lines that are bodies, use --lines`)
	}
	return r.Message, r.queue, err
}

type parser func(*request, json.RawMessage) error

// parsers has one for each member, by its name in lower case. Those that a broker has added have none, and are ignored.
// Names lists the members that make up a message.
var parsers, names = makeParsers()

func makeParsers() (map[string]parser, []string) {
	names := []string{"topic", "body", "bodyBase64"}
	parsers := map[string]parser{
		"topic": (*request).readTopic, "body": (*request).readBody, "bodybase64": (*request).readBodyBase64,
		"keys": (*request).readKeys, "properties": (*request).readProperties, "queue": (*request).readQueue,
		"id": nil, "offset": nil, "storedat": nil, "dead": nil, "retry": nil, "attempt": nil, "groups": nil, "transaction": nil, "stale": nil,
	}
	for _, f := range field.All {
		names = append(names, f.Name)
		if f.Parse != nil {
			parsers[strings.ToLower(f.Name)] = parserOf(f, textOf)
		}
		if f.Binary {
			names = append(names, f.Name+"Base64")
			parsers[strings.ToLower(f.Name)+"base64"] = parserOf(f, bytesOf)
		}
	}
	return parsers, names
}

// parserOf takes an empty duration for none.
func parserOf[T string | []byte](f field.Field, decode func(json.RawMessage) (T, error)) parser {
	return func(r *request, value json.RawMessage) error {
		text, err := decode(value)
		if err != nil || len(text) == 0 && f.Kind == "duration" {
			return err
		}
		return f.Parse(&r.Message, string(text))
	}
}

func (r *request) readTopic(value json.RawMessage) (err error) {
	r.Topic, err = textOf(value)
	return err
}

func (r *request) readQueue(value json.RawMessage) error {
	text, err := textOf(value)
	if err == nil {
		r.queue, err = input.Whole[int](text)
	}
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
