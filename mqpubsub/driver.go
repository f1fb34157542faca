package mqpubsub

import (
	"errors"
	"fmt"

	"gocloud.dev/gcerrors"

	"github.com/pocketmq/mq"
)

// handle is what a topic and a subscription have in common.
type handle struct {
	broker  *mq.Broker
	release func() error // It ends the handle's use of the broker.
}

// borrow returns a handle that leaves the broker open.
func borrow(b *mq.Broker) handle { return handle{b, func() error { return nil }} }

func (h handle) As(target any) bool { return as(h.broker)(target) }

func (handle) ErrorAs(err error, target any) bool { return errors.As(err, target) }

// codes is searched in order, since an error may be of several kinds.
var codes = []struct {
	kind error
	code gcerrors.ErrorCode
}{
	{mq.ErrOutcomeUnknown, gcerrors.Unknown},
	{errors.ErrUnsupported, gcerrors.Unimplemented},
	{mq.ErrNotFound, gcerrors.NotFound},
	{mq.ErrInvalid, gcerrors.InvalidArgument},
	{mq.ErrTooLarge, gcerrors.InvalidArgument},
	{mq.ErrDenied, gcerrors.PermissionDenied},
	{mq.ErrFull, gcerrors.ResourceExhausted},
	{mq.ErrConflict, gcerrors.FailedPrecondition},
	{mq.ErrClosed, gcerrors.FailedPrecondition},
	{mq.ErrCorrupt, gcerrors.Internal},
	{mq.ErrUnavailable, gcerrors.Internal},
}

func (handle) ErrorCode(err error) gcerrors.ErrorCode {
	for _, c := range codes {
		if errors.Is(err, c.kind) {
			return c.code
		}
	}
	return gcerrors.Unknown
}

// transient reports whether a call has met an outage that the broker may yet recover from.
func (h handle) transient(err error) bool {
	return (errors.Is(err, mq.ErrUnavailable) || errors.Is(err, mq.ErrOutcomeUnknown)) && h.broker.Err() == nil
}

// as returns one of the CDK's As functions, which gives out value.
func as[T any](value T) func(any) bool {
	return func(target any) bool {
		p, ok := target.(*T)
		if ok {
			*p = value
		}
		return ok
	}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mq.ErrInvalid, fmt.Sprintf(format, args...))
}

// during names the operation in an error.
func during(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mqpubsub: %s: %w", op, err)
}
