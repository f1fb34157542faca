package dedup

import (
	"fmt"

	"github.com/pocketmq/mq/internal/errs"
)

// The kinds of failure. Match them with [errors.Is]. They are the same values as in package mq.
var (
	// ErrInvalid marks a bad option or argument, or a directory that holds something else.
	ErrInvalid = errs.ErrInvalid
	// ErrTooLarge marks a key longer than [MaxKeyBytes].
	ErrTooLarge = errs.ErrTooLarge
	// ErrClosed marks a call on a closed guard.
	ErrClosed = errs.ErrClosed
	// ErrLocked marks a directory that is already open.
	ErrLocked = errs.ErrLocked
	// ErrCorrupt marks stored data that is damaged or missing.
	ErrCorrupt = errs.ErrCorrupt
	// ErrUnavailable marks a call that was refused because the store has failed. The guard recovers by
	// itself as a broker does, unless its data is damaged or an error other than a shortage lasts for 5 minutes.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutcomeUnknown marks a change that may not have been stored. From [Guard.Do] it means that
	// the function has succeeded, but a later call may run it again.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
)

var errGuardClosed = fmt.Errorf("the guard is %w", ErrClosed)

// during names the operation in an error.
func during(op string, err error) error { return errs.During("dedup", op, err) }
