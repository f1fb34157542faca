package strict

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// Kinds of [errs.ErrInvalid] for which RocketMQ has codes of their own.
var (
	ErrName     = fmt.Errorf("%w", errs.ErrInvalid)
	ErrProperty = fmt.Errorf("%w", errs.ErrInvalid)
)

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
	for name, value := range head.EachProperty() {
		if bytes.ContainsFunc(value, unicode.IsControl) {
			return refuse(ErrProperty, "a property's value has no control characters, as that of %.64q does", name)
		}
	}
	return nil
}
