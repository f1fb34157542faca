package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// checkSlots is how many checks one producer runs at once, apart from those that are stuck.
const checkSlots = 64

// Callback is user code that is asked for a transaction's verdict.
type Callback func(context.Context, backend.PendingTx) (mqtype.TxState, error)

// Checker asks about the transactions of one producer's TxGroup.
type Checker struct {
	Host     *Host
	TxGroup  string
	Interval time.Duration // the producer's CheckInterval
	Callback Callback

	slots chan struct{} // has a value for each free slot
	stuck chan struct{} // has a value for each check that has timed out and given its slot back

	failureLog, stuckLog, panicLog lograte.Limit
}

// Start answers for the transactions that fall due, until ctx ends or the broker is closed.
func (c *Checker) Start(ctx context.Context) {
	c.slots, c.stuck = make(chan struct{}, checkSlots), make(chan struct{}, maxStuck)
	for range checkSlots {
		c.slots <- struct{}{}
	}
	c.count(+1)
	go c.run(ctx)
}

func (c *Checker) run(ctx context.Context) {
	defer c.count(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		select {
		case <-c.slots:
		case <-ctx.Done():
			return
		case <-c.Host.Backend.Done():
			return
		}
		tx, err := c.Host.Backend.NextCheck(ctx, c.TxGroup)
		if err != nil {
			return
		}
		go c.check(ctx, tx)
	}
}

func (c *Checker) count(change int) {
	if c.Host.OnChecker != nil {
		c.Host.OnChecker(c.TxGroup, change)
	}
}

// check puts a held transaction to the checker, and ends the hold when that answers or times out.
func (c *Checker) check(ctx context.Context, tx backend.PendingTx) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout, timedOut := max(c.Interval, time.Minute), make(chan struct{})
	replaced := false
	timer := c.Host.Clock.AfterFunc(timeout, func() {
		defer close(timedOut)
		c.Host.countStuck(+1)
		cancel(fmt.Errorf("the check timed out after %v: %w", timeout, context.DeadlineExceeded))
		c.logFailedCheck(tx, "it timed out")
		c.endCheck(tx, backend.TxFailed)
		replaced = c.replaceSlot()
	})

	c.Ask(ctx, c.Callback, tx, func(state mqtype.TxState, err error) {
		answer := state
		if err != nil || state == mqtype.TxUnknown && ctx.Err() != nil {
			answer = backend.TxFailed
		}
		if timer.Stop() {
			if err != nil && ctx.Err() == nil {
				c.logFailedCheck(tx, fmt.Sprintf("an error of type %T", err)) // Its text might hold a body.
			}
			c.endCheck(tx, answer)
		} else {
			<-timedOut
			if backend.IsVerdict(answer) { // The hold may be another check's by now.
				c.endCheck(tx, answer)
			}
			c.Host.countStuck(-1)
		}
		if replaced {
			<-c.stuck
		} else {
			c.slots <- struct{}{}
		}
	})
}

// replaceSlot frees the slot of a check that has timed out, and reports false if too many are stuck for that.
func (c *Checker) replaceSlot() bool {
	select {
	case c.stuck <- struct{}{}:
		c.slots <- struct{}{}
		return true
	default:
	}
	if omitted, ok := c.stuckLog.Allow(c.Host.Clock.Elapsed()); ok {
		c.Host.Logger.Error("too many checks are stuck, so the producer loses a slot until one returns", "group", c.TxGroup, "omitted", omitted)
	}
	return false
}

func (c *Checker) endCheck(tx backend.PendingTx, answer mqtype.TxState) {
	err := c.Host.Backend.Resolve(context.Background(), tx.ID, answer)
	if errors.Is(err, errs.ErrConflict) {
		c.Host.Logger.Error("a checker contradicted a transaction's verdict", "tx", tx.ID.String(), "group", tx.Group, "error", err)
	}
}

func (c *Checker) logFailedCheck(tx backend.PendingTx, reason string) {
	if omitted, ok := c.failureLog.Allow(c.Host.Clock.Elapsed()); ok {
		c.Host.Logger.Warn("a transaction's check failed, and does not count", "tx", tx.ID.String(), "group", tx.Group, "reason", reason, "omitted", omitted)
	}
}

// Ask puts a transaction to user code, and calls then however that code ends. A panic, an end of the goroutine and
// a state that does not exist all come as TxUnknown with an error.
func (c *Checker) Ask(ctx context.Context, callback Callback, tx backend.PendingTx, then func(mqtype.TxState, error)) {
	state, err := mqtype.TxUnknown, errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("mq: the transaction's callback panicked: %v", value)
			c.logPanic(tx, value)
		}
		if state != mqtype.TxUnknown && state != mqtype.TxCommit && state != mqtype.TxRollback {
			state, err = mqtype.TxUnknown, errors.Join(err, errs.Invalid("TxState %d is unknown", state))
		}
		then(state, err)
	}()
	state, err = callback(ctx, tx)
}

var errGoexit = errors.New("mq: the transaction's callback ended its goroutine")

// logPanic leaves out the value, which might hold a body.
func (c *Checker) logPanic(tx backend.PendingTx, value any) {
	if omitted, ok := c.panicLog.Allow(c.Host.Clock.Elapsed()); ok {
		c.Host.Logger.Error("a transaction's callback panicked", "tx", tx.ID.String(), "group", tx.Group,
			"type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()), "omitted", omitted)
	}
}
