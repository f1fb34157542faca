package mq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// checkSlots is how many checks one producer runs at once.
const checkSlots = 64

// runChecks answers for the transactions of the producer's group until it or the broker is closed.
func (p *Producer) runChecks() {
	defer p.tellChecking(-1)
	ctx, cancel := context.WithCancel(p.open)
	defer cancel()
	slots := make(chan struct{}, checkSlots)
	for range checkSlots {
		slots <- struct{}{}
	}
	for {
		if p.await(ctx, slots) != nil {
			return
		}
		tx, err := p.broker.backend.NextCheck(ctx, p.opts.TxGroup)
		if err != nil {
			return
		}
		go func() {
			defer func() { slots <- struct{}{} }()
			p.check(ctx, tx)
		}()
	}
}

func (p *Producer) tellChecking(change int) {
	if tell := p.broker.onChecker; tell != nil {
		tell(p.opts.TxGroup, change)
	}
}

func (p *Producer) check(ctx context.Context, tx backend.PendingTx) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := max(p.opts.CheckInterval, time.Minute)
	defer p.broker.clock.AfterFunc(patience, func() {
		cancel(fmt.Errorf("the check timed out after %v: %w", patience, context.DeadlineExceeded))
	}).Stop()
	_, _, err := p.decide(ctx, func(ctx context.Context, tx PendingTx) (TxState, error) {
		state, err := p.opts.Checker(ctx, tx)
		if err != nil {
			return TxUnknown, err
		}
		return state, nil
	}, tx)
	if errors.Is(err, ErrConflict) {
		p.broker.log.Error("a checker contradicted a transaction's verdict", "tx", tx.ID.String(), "group", tx.Group, "error", err)
	}
}

// decide asks user code about a transaction that is held, and resolves it however that code ends.
func (p *Producer) decide(ctx context.Context, ask TxChecker, tx backend.PendingTx) (state TxState, askErr, err error) {
	defer func() {
		if value := recover(); value != nil {
			askErr = fmt.Errorf("mq: the transaction's callback panicked: %v", value)
			p.broker.log.Error("a transaction's callback panicked", "tx", tx.ID.String(), "group", tx.Group,
				"type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()))
		}
		if state != TxUnknown && state != TxCommit && state != TxRollback {
			state, askErr = TxUnknown, errors.Join(askErr, errs.Invalid("TxState %d is unknown", state))
		}
		err = p.broker.backend.Resolve(context.WithoutCancel(ctx), tx.ID, backend.TxState(state))
	}()
	state, askErr = ask(ctx, pendingTxOf(tx))
	return state, askErr, nil
}
