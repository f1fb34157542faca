// Package errs holds the kinds of failure, so that every package reports the same ones.
package errs

import (
	"errors"
	"fmt"

	"github.com/pocketmq/mq/storage"
)

// The kinds of failure. Package mq exports and documents them.
var (
	ErrInvalid        = errors.New("invalid argument")
	ErrNotFound       = errors.New("not found")
	ErrConflict       = errors.New("conflict")
	ErrTooLarge       = errors.New("too large")
	ErrFull           = errors.New("full")
	ErrDenied         = errors.New("denied")
	ErrStaleReceipt   = errors.New("stale receipt")
	ErrClosed         = storage.ErrClosed
	ErrLocked         = storage.ErrLocked
	ErrCorrupt        = storage.ErrCorrupt
	ErrUnavailable    = errors.New("unavailable")
	ErrOutcomeUnknown = errors.New("outcome unknown")
	ErrCancelled      = errors.New("the message has been cancelled")
)

// ErrWouldWait is the answer to a send with NoWait for which a topic has no room yet. No user sees it.
var ErrWouldWait = errors.New("the send would have to wait for room")

// ErrPlaceLost is that of a broadcast consumer which may have missed messages.
var ErrPlaceLost = fmt.Errorf("%w", ErrNotFound)

// ErrMoved is a shard's answer to a call about something that lies elsewhere, or is on its way. A router tries again.
var ErrMoved = fmt.Errorf("%w: it belongs to another shard", ErrUnavailable)

// Invalid returns an [ErrInvalid] that says what is wrong.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// During names the public package and the operation in an error that is about to reach the user, for whom a place
// that holds something other than a store is an [ErrInvalid].
func During(pkg, op string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, storage.ErrForeign) && !errors.Is(err, ErrInvalid) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if errors.Is(err, ErrOutcomeUnknown) && errors.Is(err, ErrUnavailable) {
		err = unknownOutcome{err}
	}
	return fmt.Errorf("%s: %s: %w", pkg, op, err)
}

// unknownOutcome matches all that its cause does but [ErrUnavailable], which would promise that nothing was written.
// The last try of a call may have been refused, although an earlier one may have taken effect.
type unknownOutcome struct{ cause error }

func (u unknownOutcome) Error() string { return u.cause.Error() }

func (u unknownOutcome) Is(target error) bool {
	return !errors.Is(target, ErrUnavailable) && errors.Is(u.cause, target)
}

func (u unknownOutcome) As(target any) bool { return errors.As(u.cause, target) }
