package strict

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// Kinds of [errs.ErrInvalid] for which RocketMQ has codes of their own.
var (
	ErrName     = fmt.Errorf("%w", errs.ErrInvalid)
	ErrProperty = fmt.Errorf("%w", errs.ErrInvalid)
	ErrType     = fmt.Errorf("%w", errs.ErrInvalid)
)

// ErrPropertySize is the kind of [errs.ErrTooLarge] for which RocketMQ has a code of its own.
var ErrPropertySize = fmt.Errorf("%w", errs.ErrTooLarge)

// checkName refuses the characters that only PocketMQ takes in a name. Other faults are left to the broker.
func checkName(kind, name string) error {
	if i := strings.IndexAny(name, ".:/"); i >= 0 {
		return refuse(ErrName, "a %s name cannot contain %q, as %.127q does", kind, name[i], name)
	}
	return nil
}

func checkProperties(head record.Payload) error {
	if !head.Valid() {
		return nil // the broker reports it
	}
	size := len(head.Field(record.Tag))
	for key := range head.EachKey() {
		size += len(key)
	}
	for name, value := range head.EachProperty() {
		if bytes.ContainsFunc(value, unicode.IsControl) {
			return refuse(ErrProperty, "a property's value has no control characters, as that of %.64q does", name)
		}
		size += len(name) + len(value)
	}
	if size > maxPropertyBytes {
		return refuse(ErrPropertySize, "a message's tag, keys and properties have at most %d bytes", maxPropertyBytes)
	}
	return nil
}

// afterNot is what follows a NOT that means the same in RocketMQ.
var afterNot = []string{"(", "NOT", "NULL", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH"}

// checkFilter refuses SQL that RocketMQ rejects or reads differently. Other faults are left to the broker.
func checkFilter(f backend.Filter) error {
	compiled, err := filter.SQL(f.Expr)
	if !f.SQL || err != nil {
		return nil //nolint:nilerr // the broker reports it
	}
	// "!" is no operator, so this spoils an expression unless each "!=" is within a string or a comment.
	if _, err := filter.SQL(strings.ReplaceAll(f.Expr, "!=", "! ")); err != nil {
		return refuse(errs.ErrInvalid, `a filter has "<>", and no "!="`)
	}
	quoted, last := false, ""
	for word := range strings.FieldsSeq(compiled.Canonical) { // a token, or a piece of a string
		if !quoted && last == "NOT" && !slices.Contains(afterNot, word) {
			return refuse(errs.ErrInvalid, "NOT binds tighter than a comparison, so what it negates needs parentheses")
		}
		quoted = quoted != (strings.Count(word, "'")%2 == 1)
		last = word
	}
	return nil
}
