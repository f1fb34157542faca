package wire

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
)

// The answers that are about the connection, not the call.
var (
	ErrPending     = errors.New("the call is still running")
	ErrSessionLost = errors.New("the session has ended")
)

// kinds is in order of precedence: the first that matches an error chooses its code.
var kinds = []struct {
	kind Failure_Kind
	err  error
	code connect.Code
}{
	{Failure_OUTCOME_UNKNOWN, errs.ErrOutcomeUnknown, connect.CodeUnknown},
	{Failure_SESSION_LOST, ErrSessionLost, connect.CodeUnavailable},
	{Failure_PENDING, ErrPending, connect.CodeAborted},
	{Failure_CANCELED, context.Canceled, connect.CodeCanceled},
	{Failure_DEADLINE_EXCEEDED, context.DeadlineExceeded, connect.CodeDeadlineExceeded},
	{Failure_CORRUPT, errs.ErrCorrupt, connect.CodeDataLoss},
	{Failure_MOVED, errs.ErrMoved, connect.CodeUnavailable},
	{Failure_PLACE_LOST, errs.ErrPlaceLost, connect.CodeNotFound},
	{Failure_UNAVAILABLE, errs.ErrUnavailable, connect.CodeUnavailable},
	{Failure_INVALID, errs.ErrInvalid, connect.CodeInvalidArgument},
	{Failure_NOT_FOUND, errs.ErrNotFound, connect.CodeNotFound},
	{Failure_CONFLICT, errs.ErrConflict, connect.CodeFailedPrecondition},
	{Failure_TOO_LARGE, errs.ErrTooLarge, connect.CodeInvalidArgument},
	{Failure_FULL, errs.ErrFull, connect.CodeResourceExhausted},
	{Failure_WOULD_WAIT, errs.ErrWouldWait, connect.CodeResourceExhausted},
	{Failure_DENIED, errs.ErrDenied, connect.CodePermissionDenied},
	{Failure_STALE_RECEIPT, errs.ErrStaleReceipt, connect.CodeFailedPrecondition},
	{Failure_CLOSED, errs.ErrClosed, connect.CodeFailedPrecondition},
	{Failure_LOCKED, errs.ErrLocked, connect.CodeFailedPrecondition},
}

// ErrorOf converts a broker's error to the wire.
func ErrorOf(err error) error {
	var failure Failure
	code := connect.CodeInternal
	for _, k := range slices.Backward(kinds) {
		if errors.Is(err, k.err) {
			failure.Kinds = append(failure.Kinds, k.kind)
			code = k.code
		}
	}
	failure.Count = int64(CountOf(err))
	wired := connect.NewError(code, errors.New(err.Error()))
	if detail, err := connect.NewErrorDetail(&failure); err == nil {
		wired.AddDetail(detail)
	}
	return wired
}

// PlainError reverses ErrorOf. It returns nil for an error that does not come from a broker.
func PlainError(err error) error {
	wired, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range wired.Details() {
		value, _ := detail.Value() // one that cannot be read is not ours
		if failure, ok := value.(*Failure); ok {
			plain := &brokerError{text: wired.Message()}
			for _, k := range kinds {
				if slices.Contains(failure.GetKinds(), k.kind) {
					plain.kinds = append(plain.kinds, k.err)
				}
			}
			return WithCount(plain, int(failure.GetCount()))
		}
	}
	return nil
}

// Interrupted returns the error of a call that its client has cancelled for a reason, which takes the place of the
// cancellation and of the session's end. What else the broker's answer has said is kept.
func Interrupted(answer, reason error) error {
	var others []error
	for _, k := range kinds {
		replaced := k.kind == Failure_CANCELED || k.kind == Failure_SESSION_LOST || k.kind == Failure_PENDING
		if k.kind == Failure_UNAVAILABLE && errors.Is(reason, errs.ErrOutcomeUnknown) {
			continue // It was the cancellation that had no effect, not the call.
		}
		if !replaced && errors.Is(answer, k.err) && !errors.Is(reason, k.err) {
			others = append(others, k.err)
		}
	}
	if len(others) > 0 {
		reason = fmt.Errorf("%w: %w", reason, &brokerError{text: answer.Error(), kinds: others})
	}
	return WithCount(reason, CountOf(answer))
}

type brokerError struct {
	text  string
	kinds []error
}

func (e *brokerError) Error() string        { return e.text }
func (e *brokerError) Is(target error) bool { return slices.Contains(e.kinds, target) }

// WithCount adds to an error how many messages its call had dealt with.
func WithCount(err error, count int) error {
	if err == nil || count == 0 {
		return err
	}
	return partialError{err, count}
}

// CountOf reverses WithCount.
func CountOf(err error) int {
	partial, _ := errors.AsType[partialError](err)
	return partial.count
}

type partialError struct {
	error
	count int
}

func (e partialError) Unwrap() error { return e.error }
