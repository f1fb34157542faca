package mq

import (
	"github.com/pocketmq/mq/internal/errs"
)

// The kinds of failure. Match them with [errors.Is]; the text of an error names the operation, the
// object and, where there is one, the remedy.
var (
	// ErrInvalid marks a bad name, option or argument, or a directory that holds something else.
	ErrInvalid = errs.ErrInvalid
	// ErrNotFound marks a topic, group, subscription, message or transaction that does not exist.
	ErrNotFound = errs.ErrNotFound
	// ErrConflict marks a call that contradicts what has already happened or is going on.
	ErrConflict = errs.ErrConflict
	// ErrTooLarge marks a message, batch or filter beyond a limit of size.
	ErrTooLarge = errs.ErrTooLarge
	// ErrFull marks a send for which a topic or the disk has no room.
	ErrFull = errs.ErrFull
	// ErrDenied marks a call that a topic's permission or a server forbids.
	ErrDenied = errs.ErrDenied
	// ErrStaleReceipt marks a delivery whose lease is over. The call has touched nothing.
	ErrStaleReceipt = errs.ErrStaleReceipt
	// ErrClosed marks a call on a closed broker, producer or consumer.
	ErrClosed = errs.ErrClosed
	// ErrLocked marks a directory that another broker has open.
	ErrLocked = errs.ErrLocked
	// ErrCorrupt marks stored data that is damaged or missing.
	ErrCorrupt = errs.ErrCorrupt
	// ErrUnavailable marks a call that has reached no broker, or one that is recovering from a failure of its disk or has
	// failed for good. Nothing was written, and unless [Broker.Done] is closed the call may succeed later.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutcomeUnknown marks a call that may or may not have taken effect, because the disk or the
	// network failed, or its context ended, while it was being written. It also marks a Run that leaves
	// handlers running.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
	// ErrCancelled is the [context.Cause] of a handler's context once [Broker.Cancel] has withdrawn its message.
	ErrCancelled = errs.ErrCancelled
)

// during names the operation in an error.
func during(op string, err error) error { return errs.During("mq", op, err) }
