package mq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/delivery"
)

// Handler processes one delivery. Nil acks it. An error or a panic spends an attempt, and the message
// comes back after the group's backoff; [RetryAfter], [Postpone] and [DeadLetter] choose otherwise,
// also when they are wrapped. The context is for this call alone: work that outlives it needs its own.
type Handler func(ctx context.Context, d *Delivery) error

// RetryAfter fails an attempt, and brings the message back after d instead of the group's backoff.
func RetryAfter(d time.Duration, cause error) error { return &verdict{delivery.RetryAfter, d, cause} }

// Postpone brings the message back after d, and spends no attempt. Its message group waits with it.
func Postpone(d time.Duration) error { return &verdict{delivery.Postpone, d, nil} }

// DeadLetter gives up on the message at once, whatever attempts it has left.
func DeadLetter(cause error) error { return &verdict{delivery.Dead, 0, cause} }

// verdict is an error that says what to do next.
type verdict struct {
	kind  delivery.Verdict
	delay time.Duration
	cause error
}

func (v *verdict) Error() string {
	switch {
	case v.cause != nil:
		return v.cause.Error()
	case v.kind == delivery.Dead:
		return "dead-lettered by its consumer"
	case v.kind == delivery.Postpone:
		return fmt.Sprintf("postponed by %v", v.delay)
	}
	return fmt.Sprintf("to be retried after %v", v.delay)
}

func (v *verdict) Unwrap() error { return v.cause }

// failure returns the outcome that a handler's error stands for.
func failure(err error) delivery.Outcome {
	o := delivery.Outcome{Verdict: delivery.Retry, Reason: fmt.Sprint(err)} // Sprint survives a nil pointer in err
	if v, ok := errors.AsType[*verdict](err); ok {
		o.Verdict, o.Delay = v.kind, v.delay
	}
	return o
}
