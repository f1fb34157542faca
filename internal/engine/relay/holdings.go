package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// These calls take or give up something that a successor inherits: a consumer, a lease or the hold on a transaction.
// Giving it up has to work during an outage too, or it would be held for ever.

// giveUp tells the current engine that something is no longer held, or else the carryover of one that has stopped. Both
// functions may be called, and repeating them must be harmless.
func (r *Relay) giveUp(tell func(*engine.Engine), note func(*engine.Carryover)) {
	for {
		r.mu.Lock()
		r.noticeStop()
		e, stopped := r.Engine(), r.carryover != nil
		if stopped {
			note(r.carryover)
		}
		r.mu.Unlock()
		if stopped {
			return
		}
		tell(e)
		if !e.Stopped() {
			return
		}
	}
}

func (r *Relay) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	return get(ctx, r, caller{}, func(e *engine.Engine) (backend.ConsumerID, error) {
		id, err := e.OpenConsumer(ctx, spec, first)
		if err != nil && id != 0 {
			_ = r.endConsumer(id, first.Resume) // One that was resuming will try again, and keeps its place.
			return 0, err
		}
		return id, err
	})
}

func (r *Relay) CloseConsumer(id backend.ConsumerID) error { return r.endConsumer(id, false) }

func (r *Relay) AbandonConsumer(id backend.ConsumerID) error { return r.endConsumer(id, true) }

func (r *Relay) endConsumer(id backend.ConsumerID, died bool) (err error) {
	end := (*engine.Engine).CloseConsumer
	if died {
		end = (*engine.Engine).AbandonConsumer
	}
	r.giveUp(func(e *engine.Engine) { err = errors.Join(err, end(e, id)) }, func(l *engine.Carryover) {
		if acks := l.EndConsumer(id, died); acks > 0 && r.final == nil {
			err = fmt.Errorf("%w: %d messages are delivered again if the broker is closed before it has recovered: %w", errs.ErrOutcomeUnknown, acks, l.Failure)
		}
		r.wake()
	})
	return err
}

// Next waits for a successor, and keeps the outcomes for that.
func (r *Relay) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, room []backend.Lease) ([]backend.Lease, error) {
	for e := r.Engine(); ; {
		leases, err := e.Next(ctx, id, done, room)
		if err == nil {
			return leases, nil
		}
		r.giveBack(id, leases, delivery.Unused)
		if !refusedByStop(e, err) {
			return nil, err
		}
		r.report(id, done)
		if cap(room) == 0 {
			return nil, r.Err()
		}
		done = nil
		e, err = r.successor(ctx, caller{consumer: id, waits: true})
		if err != nil {
			return nil, err
		}
	}
}

// NextBatch waits for a successor, where it begins a new batch.
func (r *Relay) NextBatch(ctx context.Context, id backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	return r.lease(ctx, caller{consumer: id, waits: !req.NoWait}, func(e *engine.Engine) ([]backend.Lease, error) { return e.NextBatch(ctx, id, req) })
}

func (r *Relay) Take(ctx context.Context, id backend.ConsumerID, room []backend.Lease) ([]backend.Lease, error) {
	return r.lease(ctx, caller{consumer: id}, func(e *engine.Engine) ([]backend.Lease, error) { return e.Take(ctx, id, room) })
}

// lease gives back the leases of a call that fails.
func (r *Relay) lease(ctx context.Context, c caller, call func(*engine.Engine) ([]backend.Lease, error)) ([]backend.Lease, error) {
	return get(ctx, r, c, func(e *engine.Engine) ([]backend.Lease, error) {
		leases, err := call(e)
		if err != nil {
			r.giveBack(c.consumer, leases, delivery.Unused)
			return nil, err
		}
		return leases, nil
	})
}

// Receive waits for a successor as it would for a message.
func (r *Relay) Receive(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	c := waitingFor(id, req.Wait)
	var unknown error // Leases may have been stored, and no successor has taken them back yet.
	for e := r.Engine(); ; {
		leases, err := e.Receive(ctx, id, req)
		switch {
		case err == nil:
			return leases, nil
		case len(leases) > 0:
			r.giveBack(id, leases, delivery.Release)
			unknown = err
		case !refusedByStop(e, err):
			return nil, err
		}
		e, err = r.successor(ctx, c)
		if err != nil && unknown != nil {
			return nil, errors.Join(unknown, ctx.Err())
		} else if err != nil {
			return nil, err
		}
		unknown, req.Wait = nil, c.remaining(req.Wait)
	}
}

// Settle keeps the outcomes even if the call is refused, since a gateway settles push leases with it, which never run out.
func (r *Relay) Settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	return r.do(ctx, caller{consumer: id}, func(e *engine.Engine) error {
		err := e.Settle(ctx, id, outcomes)
		if err != nil && refusedByStop(e, err) { // If there is a successor by now, the call is repeated there.
			r.giveUp(func(*engine.Engine) {}, func(l *engine.Carryover) { l.Report(id, outcomes) })
		}
		return err
	})
}

// giveBack ends leases that their receiver will never see.
func (r *Relay) giveBack(id backend.ConsumerID, leases []backend.Lease, verdict delivery.Verdict) {
	var outcomes []backend.Outcome
	for _, l := range slices.Backward(leases) { // Each goes to the front.
		outcomes = append(outcomes, backend.Outcome{Receipt: l.Receipt, Outcome: delivery.Outcome{Verdict: verdict}})
	}
	r.report(id, outcomes)
}

// report delivers outcomes without waiting for anything.
func (r *Relay) report(id backend.ConsumerID, outcomes []backend.Outcome) {
	if len(outcomes) == 0 {
		return
	}
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	r.giveUp(func(e *engine.Engine) {
		_, _ = e.Next(cancelled, id, outcomes, nil) // It fails only if the engine has stopped, or the consumer is closed.
	}, func(l *engine.Carryover) { l.Report(id, outcomes) })
}

func (r *Relay) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	return get(ctx, r, caller{}, func(e *engine.Engine) (backend.PendingTx, error) {
		tx, err := e.Prepare(ctx, spec, messages)
		if err != nil && spec.Hold && e.Stopped() {
			r.release(tx.ID, mqtype.TxUnknown)
		}
		return tx, err
	})
}

// NextCheck waits for a successor.
func (r *Relay) NextCheck(ctx context.Context, group string) (backend.PendingTx, error) {
	return get(ctx, r, caller{waits: true}, func(e *engine.Engine) (backend.PendingTx, error) {
		tx, err := e.NextCheck(ctx, group)
		if err != nil && e.Stopped() {
			r.release(tx.ID, backend.TxFailed)
		}
		return tx, err
	})
}

// Resolve ends the hold even if the verdict is refused, so that a check can find it out.
func (r *Relay) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	err := r.do(ctx, caller{}, func(e *engine.Engine) error { return e.Resolve(ctx, id, state) })
	if errors.Is(err, errs.ErrUnavailable) {
		r.release(id, backend.TxFailed)
	}
	return err
}

func (r *Relay) release(id record.ID, state mqtype.TxState) {
	r.giveUp(func(e *engine.Engine) {
		_ = e.Resolve(context.Background(), id, state) // It fails only if the engine has stopped.
	}, func(l *engine.Carryover) { l.Release(id, state) })
}
