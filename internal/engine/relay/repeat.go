package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
)

var (
	errConsumerClosed = fmt.Errorf("the consumer is %w", errs.ErrClosed)
	errInterrupted    = fmt.Errorf("%w: the broker has reopened its store during the call", errs.ErrUnavailable)
)

// caller says how a call is to be treated during an outage. The zero value is refused at once.
type caller struct {
	consumer backend.ConsumerID // zero unless the call is a consumer's
	waits    bool               // for the successor, until the deadline if there is one
	deadline time.Time
}

// waitingFor returns the caller of a receive or a poll with the given Wait.
func waitingFor(id backend.ConsumerID, wait time.Duration) caller {
	c := caller{consumer: id, waits: wait >= 0}
	if wait > 0 {
		c.deadline = time.Now().Add(wait)
	}
	return c
}

// remaining returns what is left of a receive's or a poll's Wait.
func (c caller) remaining(wait time.Duration) time.Duration {
	if c.deadline.IsZero() {
		return wait
	}
	return max(time.Until(c.deadline), 1)
}

// refusedByStop reports whether an error means only that the engine has stopped, and that the call has had no effect.
func refusedByStop(e *engine.Engine, err error) bool {
	return (errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed)) && !errors.Is(err, errs.ErrOutcomeUnknown) && e.Stopped()
}

// successor returns the engine on which to repeat a call that has been turned away, or the call's error.
func (r *Relay) successor(ctx context.Context, c caller) (*engine.Engine, error) {
	var timeout <-chan time.Time
	if !c.deadline.IsZero() {
		timeout = time.After(time.Until(c.deadline))
	}
	for {
		r.mu.Lock()
		r.noticeStop()
		e, ready, final, refused, changed := r.Engine(), r.carryover == nil, r.final, r.unavailable(), r.changed
		closed := !ready && c.consumer != 0 && !r.carryover.IsOpen(c.consumer)
		r.mu.Unlock()
		switch {
		case ready:
			return e, nil
		case final != nil:
			return nil, final
		case closed:
			return nil, errConsumerClosed
		case refused == nil: // A restart is short.
			timeout = nil
		case !c.waits:
			return nil, refused
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, refused
		case <-ctx.Done():
			if refused == nil {
				return nil, ctx.Err()
			}
			return nil, fmt.Errorf("%w: %w", refused, ctx.Err())
		}
	}
}

// do makes a call, and repeats it on each successor of an engine that turns it away.
func (r *Relay) do(ctx context.Context, c caller, call func(*engine.Engine) error) error {
	for e := r.Engine(); ; {
		err := call(e)
		if err == nil || !refusedByStop(e, err) {
			return err
		}
		e, err = r.successor(ctx, c)
		if err != nil {
			return err
		}
	}
}

func get[T any](ctx context.Context, r *Relay, c caller, call func(*engine.Engine) (T, error)) (result T, err error) {
	err = r.do(ctx, c, func(e *engine.Engine) error {
		result, err = call(e)
		return err
	})
	return result, err
}
