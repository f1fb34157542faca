package strict

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
)

// DrainName is the name of the simple consumer with which mqtest stands in for a push consumer.
const DrainName = "mqtest.Drain"

var errPostpone = refuse(errs.ErrInvalid, "every delivery spends an attempt, so there is no Postpone")

func (p profile) checkSubscription(ctx context.Context, sub backend.Subscription) error {
	return cmp.Or(p.checkTopic(ctx, sub.Topic), checkFilter(sub.Filter))
}

func (p profile) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	if err := cmp.Or(p.checkGroup(ctx, spec.Group), p.checkSubscription(ctx, first)); err != nil {
		return 0, err
	}
	id, err := p.Backend.OpenConsumer(ctx, spec, first)
	if err == nil && spec.Kind == backend.Simple && !spec.Foreign && spec.Name != DrainName { // a foreign one has only RocketMQ's calls
		p.cannotNack.Store(id, true)
	}
	return id, err
}

func (p profile) CloseConsumer(c backend.ConsumerID) error {
	defer p.cannotNack.Delete(c)
	return p.Backend.CloseConsumer(c)
}

func (p profile) AbandonConsumer(c backend.ConsumerID) error {
	defer p.cannotNack.Delete(c)
	return p.Backend.AbandonConsumer(c)
}

func (p profile) Subscribe(ctx context.Context, c backend.ConsumerID, sub backend.Subscription) error {
	if err := p.checkSubscription(ctx, sub); err != nil {
		return err
	}
	return p.Backend.Subscribe(ctx, c, sub)
}

func (p profile) Receive(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	if req.Invisible < minInvisible || req.Invisible > MaxInvisible {
		return nil, refuse(errs.ErrInvalid, "a lease lasts from %v to %v, not %v", minInvisible, MaxInvisible, req.Invisible)
	}
	req.Max = min(req.Max, maxReceive)
	return p.Backend.Receive(ctx, c, req)
}

func checkOutcome(o backend.Outcome, cannotNack bool) error {
	switch o.Verdict {
	case delivery.Ack:
		if len(o.Sends) > 0 {
			return refuse(errs.ErrInvalid, "there is no SendOnAck")
		}
	case delivery.Extend:
		if o.Delay > MaxInvisible {
			return refuse(errs.ErrInvalid, "a lease lasts at most %v", MaxInvisible)
		}
	case delivery.Retry, delivery.RetryAfter, delivery.Postpone, delivery.Dead:
		if cannotNack {
			return refuse(errs.ErrInvalid, "a simple consumer has no Nack; let the lease run out, or use ChangeInvisible")
		} else if o.Verdict == delivery.Postpone {
			return errPostpone
		}
	}
	return nil
}

// failed returns what stands in for a handler's outcome that is refused, since nobody is there to be told.
func failed(o backend.Outcome, cause error) backend.Outcome {
	return backend.Outcome{Receipt: o.Receipt, Outcome: delivery.Outcome{Verdict: delivery.Retry, Reason: cause.Error()}}
}

func (p profile) Settle(ctx context.Context, c backend.ConsumerID, outcomes []backend.Outcome) error {
	var allowed []backend.Outcome
	var refused error
	_, cannotNack := p.cannotNack.Load(c)
	for _, o := range outcomes {
		switch err := checkOutcome(o, cannotNack); {
		case err == nil:
			allowed = append(allowed, o)
		case errors.Is(err, errPostpone): // a handler's
			allowed = append(allowed, failed(o, err))
		default:
			refused = errors.Join(refused, err)
		}
	}
	return errors.Join(refused, p.Backend.Settle(ctx, c, allowed))
}

func (p profile) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	done = slices.Clone(done)
	for i, o := range done {
		if err := checkOutcome(o, false); err != nil {
			done[i] = failed(o, err)
		}
	}
	return p.Backend.Next(ctx, c, done, leases)
}
