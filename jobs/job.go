package jobs

import (
	"context"
	"errors"

	"github.com/pocketmq/mq"
)

// Job is one attempt at a job, as its handler gets it.
type Job[T any] struct {
	Info
	Args T
}

// Info is a [Job] without its typed arguments. Its delivery has the ID, the Attempt and the Tenant, and takes a result
// with SetResult. LastAttempt follows the kind's MaxAttempts, and Group is the OrderKey.
type Info struct {
	mq.Delivery
	Kind string

	// The context that the broker has given the attempt, whose cause tells a timeout from a cancellation or a stop.
	ctx context.Context
}

// Middleware runs around each attempt at a job that has a handler, and returns the result in the handler's place. Next
// runs the rest. It turns a panic or a timeout into an error, and also fails for a job that is not run at all, because its
// arguments cannot be decoded or a crash has spent its last attempt.
type Middleware func(ctx context.Context, j *Info, next func(context.Context) error) error

// Outcome is what an attempt comes to.
type Outcome string

// The outcomes.
const (
	Acked        Outcome = "acked"
	Retried      Outcome = "retried"
	Postponed    Outcome = "postponed"
	DeadLettered Outcome = "dead-lettered"
	// Cancelled follows [Kind.Cancel], whatever the handler returns.
	Cancelled Outcome = "cancelled"
	// Interrupted is a failure after the workers have stopped waiting for the job. It spends no attempt.
	Interrupted Outcome = "interrupted"
)

// Outcome returns what becomes of the job if its attempt ends now with err. The broker stores that afterwards, so a crash,
// or a result that it refuses, can still bring the job back.
func (j *Info) Outcome(err error) Outcome {
	cause := j.cause()
	if errors.Is(cause, mq.ErrCancelled) {
		return Cancelled
	}
	asked, wait := mq.OutcomeOf(j.orTimeout(err))
	switch {
	case asked == mq.TraceAcked:
		return Acked
	case asked == mq.TracePostponed:
		return Postponed
	case asked == mq.TraceDeadLettered:
		return DeadLettered
	case cause != nil && wait < 0:
		return Interrupted
	case j.LastAttempt:
		return DeadLettered
	}
	return Retried
}

// orTimeout returns err, unless the broker has ended the attempt with a timeout, and so ignores err.
func (j *Info) orTimeout(err error) error {
	if cause := j.cause(); errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	return err
}

func (j *Info) cause() error {
	if j.ctx == nil { // A test has made the job.
		return nil
	}
	return context.Cause(j.ctx)
}
