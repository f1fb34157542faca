package backend

import (
	"fmt"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// ParseID reads the ID of a message or transaction that a caller has given.
func ParseID(text string) (record.ID, error) {
	id, ok := record.ParseID(text)
	if !ok {
		return id, malformedID(text)
	}
	return id, nil
}

// malformedID is invalid, and also an ID that is not there.
type malformedID string

func (text malformedID) Error() string {
	return fmt.Sprintf("%v: %.64q is not an ID, which has at least %d hexadecimal digits", errs.ErrInvalid, string(text), record.IDLength)
}

func (malformedID) Unwrap() []error { return []error{errs.ErrInvalid, errs.ErrNotFound} }
