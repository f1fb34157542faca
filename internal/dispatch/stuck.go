package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// A handler is stuck if it still runs although its delivery is over, because it has timed out or its consumer has
// stopped. It occupies its lanes until it returns, and its result is ignored.

// maxStuck is how many stuck handlers of one consumer, or checks of one producer, have their slots replaced.
const maxStuck = 1000

// checkTimeout is what the worker's timer calls.
func (w *worker) checkTimeout() {
	p := w.pool
	p.mu.Lock()
	lease, timeout, timedOut := w.timeOut()
	if timedOut {
		delete(p.workers, w)
		p.timedOut++
	}
	stuck := p.timedOut
	p.mu.Unlock()
	if timedOut {
		p.consumer.logTimeout(&lease, timeout, stuck)
		p.grow()
	}
}

// timeOut fails the attempt of a handler whose time is up, and returns its lease. The worker then takes no more.
func (w *worker) timeOut() (lease backend.Lease, timeout time.Duration, timedOut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	if !w.running || w.stopped || w.timedOut || w.timeout <= 0 {
		return lease, 0, false
	}
	now := w.clock.Elapsed()
	if left := w.timeout - (now - w.since); left > 0 {
		w.arm(now, left)
		return lease, 0, false
	}
	cause, outcome := w.failure, w.outcome
	if cause == nil {
		cause = timeoutError(w.timeout)
		outcome = Failure(cause)
	}
	lease = w.current()[0]
	w.timedOut = true
	w.markStuck()
	w.ctx.cancel(cause)
	w.record(backend.Outcome{Outcome: outcome})
	w.reportEarly(context.Background())
	return lease, w.timeout, true
}

// markStuck precedes the end of a running handler's lease. The caller holds the lock.
func (w *worker) markStuck() {
	if w.endStuck != nil {
		return
	}
	h := w.pool.consumer.host
	var lanes []backend.Lane
	for _, l := range w.current() {
		if l.Ordered && l.Follows == 0 {
			lanes = append(lanes, backend.Lane{Subscription: l.Receipt.Subscription, Queue: l.Queue, MessageGroup: string(l.Payload.Field(record.Group))})
		}
	}
	for _, lane := range lanes {
		h.Backend.PauseLane(lane)
	}
	h.countStuck(+1)
	w.endStuck = func() {
		for _, lane := range lanes {
			h.Backend.ResumeLane(lane)
		}
		h.countStuck(-1)
	}
}

// leaveRunning marks the handlers that have yet to return as stuck, and counts them with those that have timed out.
// It follows cancel.
func (p *pool) leaveRunning() (running int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.workers {
		w.mu.Lock()
		if w.running {
			w.markStuck()
			running++
		}
		w.mu.Unlock()
	}
	return running + p.timedOut
}

// logTimeout takes the number of handlers that have timed out and still run, this one included.
func (c *Consumer) logTimeout(lease *backend.Lease, timeout time.Duration, stuck int) {
	log, now := c.host.Logger, c.host.Clock.Elapsed()
	if omitted, ok := c.timeoutLog.Allow(now); ok {
		log.Warn("a handler timed out", "group", c.cfg.Group, "topic", lease.Topic, "message", lease.ID.String(),
			"attempt", lease.Attempt, "timeout", timeout, "stuck", stuck, "omitted", omitted)
	}
	if stuck <= maxStuck {
		return
	}
	if omitted, ok := c.stuckLog.Allow(now); ok {
		log.Error("too many handlers are stuck, so the consumer loses a slot until one returns", "group", c.cfg.Group,
			"stuck", stuck, "slots", c.cfg.Concurrency+maxStuck-stuck, "omitted", omitted)
	}
}

// reportLeftRunning logs the handlers that a stopped Run leaves behind, and returns the error for them, if any.
func (c *Consumer) reportLeftRunning(n int) error {
	if n == 0 {
		return nil
	}
	c.host.Logger.Warn("a consumer has stopped, and leaves handlers running", "group", c.cfg.Group, "handlers", n)
	return fmt.Errorf("%w: handlers of group %q are still running after their contexts ended (%d of them); their messages are delivered again",
		errs.ErrOutcomeUnknown, c.cfg.Group, n)
}
