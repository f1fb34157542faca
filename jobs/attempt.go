package jobs

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/pocketmq/mq"
)

// handler runs one attempt at a job of some kind.
type handler func(context.Context, *mq.Delivery, []Middleware) error

// runningKey has the ID of a unique job, in the context of its handler.
type runningKey struct{}

func handlerFor[T any](w *Workers, k Kind[T], h func(context.Context, *Job[T]) error) handler {
	p := k.policy()
	return func(ctx context.Context, d *mq.Delivery, middleware []Middleware) error {
		j := &Job[T]{Info: Info{Delivery: *d, Kind: k.Name, ctx: ctx}}
		j.LastAttempt = d.LastAttempt || d.Attempt >= p.maxAttempts
		mq.SetTimeout(ctx, p.timeout, p.apply(&j.Info, d.Attempt, p.errTimeout))
		err := w.call(ctx, &j.Info, middleware, func(ctx context.Context) error {
			if d.Attempt > p.maxAttempts {
				return w.exhausted(ctx, d, p.maxAttempts)
			}
			if err := decode(j.Body, &j.Args); err != nil {
				return mq.DeadLetter(err)
			}
			if d.DedupMode == mq.DedupUntilDone {
				ctx = context.WithValue(ctx, runningKey{}, d.ID)
			}
			return h(ctx, j)
		})
		err = p.apply(&j.Info, d.Attempt, err)
		*d = j.Delivery // It has the result, and the messages to send with the ack.
		return err
	}
}

// apply returns the result that makes the broker follow the kind's policy instead of the group's.
func (p *policy) apply(j *Info, attempt int, err error) error {
	outcome := j.Outcome(err)
	if outcome == DeadLettered {
		return mq.DeadLetter(err)
	}
	if _, wait := mq.OutcomeOf(err); outcome == Retried && wait < 0 {
		return mq.RetryAfter(p.wait(attempt), err)
	}
	return err
}

// call runs a handler inside a chain of middleware. Each link sees a panic or a timeout within it as an error.
func (w *Workers) call(ctx context.Context, j *Info, chain []Middleware, h func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			// The value might hold arguments, so it is stored as the reason, and not logged.
			w.logger.Error("a job panicked", "kind", j.Kind, "job", j.ID, "type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()))
			err = fmt.Errorf("the job panicked: %v", value)
		}
		err = j.orTimeout(err)
	}()
	if len(chain) == 0 {
		return h(ctx)
	}
	return chain[0](ctx, j, func(ctx context.Context) error { return w.call(ctx, j, chain[1:], h) })
}

// exhausted gives up on a job whose last attempt has failed where no worker saw it, as in a crash.
func (w *Workers) exhausted(ctx context.Context, d *mq.Delivery, attempts int) error {
	reason := fmt.Sprintf("the job has no attempts left of its %d", attempts)
	statuses, _ := w.client.broker.Status(ctx, d.Topic, d.ID) // The reason holds without them.
	for _, s := range statuses {
		if s.ConsumerGroup == d.Topic && s.Reason != "" {
			reason += ": " + s.Reason
		}
	}
	return mq.DeadLetter(errors.New(reason))
}
