package redisdedup

import (
	"errors"

	"github.com/pocketmq/mq/internal/errs"
)

// The kinds of failure. Match them with [errors.Is]. They are the same values as in packages mq and dedup.
var (
	// ErrInvalid marks a bad option or argument.
	ErrInvalid = errs.ErrInvalid
	// ErrTooLarge marks a key longer than [MaxKeyBytes].
	ErrTooLarge = errs.ErrTooLarge
	// ErrClosed marks a call on a guard whose client is closed.
	ErrClosed = errs.ErrClosed
	// ErrUnavailable marks a call that Redis has refused or has not answered. The function has not run.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutcomeUnknown marks a change that may not have been stored. From [Guard.Do] it means that
	// the function has succeeded, but another call may run it too.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
)

// ErrClaimLost marks a call whose claim has vanished or could not be renewed, so that another call may have run its
// function meanwhile. It is also the [context.Cause] of the function's context.
var ErrClaimLost = errors.New("the claim on the key is lost")

// during names the operation in an error.
func during(op string, err error) error { return errs.During("redisdedup", op, err) }
