package mq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
)

// Handler processes one delivery. Nil acks it. An error or a panic spends an attempt, and the message
// comes back after the group's backoff; [RetryAfter], [Postpone] and [DeadLetter] choose otherwise,
// also when they are wrapped. The context is for this call alone: work that outlives it needs its own.
type Handler func(ctx context.Context, d *Delivery) error

// RetryAfter fails an attempt, and brings the message back after d instead of the group's backoff.
func RetryAfter(d time.Duration, cause error) error {
	return &delivery.Choice{Verdict: delivery.RetryAfter, Delay: d, Cause: cause}
}

// Postpone brings the message back after d, and spends no attempt. Its message group waits with it.
func Postpone(d time.Duration) error { return &delivery.Choice{Verdict: delivery.Postpone, Delay: d} }

// DeadLetter gives up on the message at once, whatever attempts it has left.
func DeadLetter(cause error) error { return &delivery.Choice{Verdict: delivery.Dead, Cause: cause} }

// failure returns the outcome that a handler's error stands for.
func failure(err error) delivery.Outcome {
	o := delivery.Outcome{Verdict: delivery.Retry, Reason: fmt.Sprint(err)} // Sprint survives a nil pointer in err
	if v, ok := errors.AsType[*delivery.Choice](err); ok {
		o.Verdict, o.Delay = v.Verdict, v.Delay
	}
	return o
}
