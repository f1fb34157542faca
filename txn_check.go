package mq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/errs"
)

// checkSlots is how many checks one producer runs at once, apart from those that are stuck.
const checkSlots = 64

// checking is what a producer's checks share.
type checking struct {
	slots chan struct{} // has a value for each free slot
	stuck chan struct{} // has a value for each check that has timed out and given its slot back

	failureLog, stuckLog, panicLog lograte.Limit
}

// runChecks answers for the transactions of the producer's group until it or the broker is closed.
func (p *Producer) runChecks() {
	defer p.tellChecking(-1)
	ctx, cancel := context.WithCancel(p.open)
	defer cancel()
	p.slots, p.stuck = make(chan struct{}, checkSlots), make(chan struct{}, maxStuck)
	for range checkSlots {
		p.slots <- struct{}{}
	}
	for {
		if p.await(ctx, p.slots) != nil {
			return
		}
		tx, err := p.broker.backend.NextCheck(ctx, p.opts.TxGroup)
		if err != nil {
			return
		}
		go p.check(ctx, tx)
	}
}

func (p *Producer) tellChecking(change int) {
	if tell := p.broker.onChecker; tell != nil {
		tell(p.opts.TxGroup, change)
	}
}

// check puts a held transaction to the checker, and ends the hold when that answers or times out.
func (p *Producer) check(ctx context.Context, tx backend.PendingTx) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience, timedOut := max(p.opts.CheckInterval, time.Minute), make(chan struct{})
	replaced := false
	timer := p.broker.clock.AfterFunc(patience, func() {
		defer close(timedOut)
		p.broker.tellStuck(+1)
		cancel(fmt.Errorf("the check timed out after %v: %w", patience, context.DeadlineExceeded))
		p.logFailedCheck(tx, "it timed out")
		p.endCheck(tx, backend.TxFailed)
		replaced = p.replaceSlot()
	})

	p.ask(ctx, p.opts.Checker, tx, func(state TxState, err error) {
		answer := state
		if err != nil || state == TxUnknown && ctx.Err() != nil {
			answer = backend.TxFailed
		}
		if timer.Stop() {
			if err != nil && ctx.Err() == nil {
				p.logFailedCheck(tx, fmt.Sprintf("an error of type %T", err)) // Its text might hold a body.
			}
			p.endCheck(tx, answer)
		} else {
			<-timedOut
			if backend.IsVerdict(answer) { // The hold may be another check's by now.
				p.endCheck(tx, answer)
			}
			p.broker.tellStuck(-1)
		}
		if replaced {
			<-p.stuck
		} else {
			p.slots <- struct{}{}
		}
	})
}

// replaceSlot frees the slot of a check that has timed out, and reports false if too many are stuck for that.
func (p *Producer) replaceSlot() bool {
	select {
	case p.stuck <- struct{}{}:
		p.slots <- struct{}{}
		return true
	default:
	}
	if omitted, ok := p.stuckLog.Allow(p.broker.clock.Elapsed()); ok {
		p.broker.log.Error("too many checks are stuck, so the producer loses a slot until one returns", "group", p.opts.TxGroup, "omitted", omitted)
	}
	return false
}

func (p *Producer) endCheck(tx backend.PendingTx, answer TxState) {
	err := p.broker.backend.Resolve(context.Background(), tx.ID, answer)
	if errors.Is(err, ErrConflict) {
		p.broker.log.Error("a checker contradicted a transaction's verdict", "tx", tx.ID.String(), "group", tx.Group, "error", err)
	}
}

func (p *Producer) logFailedCheck(tx backend.PendingTx, reason string) {
	if omitted, ok := p.failureLog.Allow(p.broker.clock.Elapsed()); ok {
		p.broker.log.Warn("a transaction's check failed, and does not count", "tx", tx.ID.String(), "group", tx.Group, "reason", reason, "omitted", omitted)
	}
}

// ask puts a transaction to user code, and calls then however that code ends. A panic, an end of the goroutine and
// a state that does not exist all come as TxUnknown with an error.
func (p *Producer) ask(ctx context.Context, callback TxChecker, tx backend.PendingTx, then func(TxState, error)) {
	state, err := TxUnknown, errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("mq: the transaction's callback panicked: %v", value)
			p.logPanic(tx, value)
		}
		if state != TxUnknown && state != TxCommit && state != TxRollback {
			state, err = TxUnknown, errors.Join(err, errs.Invalid("TxState %d is unknown", state))
		}
		then(state, err)
	}()
	state, err = callback(ctx, pendingTxOf(tx))
}

var errGoexit = errors.New("mq: the transaction's callback ended its goroutine")

// logPanic leaves out the value, which might hold a body.
func (p *Producer) logPanic(tx backend.PendingTx, value any) {
	if omitted, ok := p.panicLog.Allow(p.broker.clock.Elapsed()); ok {
		p.broker.log.Error("a transaction's callback panicked", "tx", tx.ID.String(), "group", tx.Group,
			"type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()), "omitted", omitted)
	}
}
