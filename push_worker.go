package mq

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/delivery"
)

// crew is the workers of one Run.
type crew struct {
	consumer *PushConsumer
	handler  Handler
	values   context.Context // the parent of each handler's context; it never ends

	fetching     context.Context // ends with Run's context, or with the first error
	stopFetching context.CancelCauseFunc

	idle atomic.Int64 // workers that wait for a message, or are about to
	left atomic.Int64
	gone chan struct{} // closed when no worker is left

	mu      sync.Mutex
	workers []*worker
}

func startCrew(ctx context.Context, consumer *PushConsumer, h Handler) *crew {
	c := &crew{consumer: consumer, handler: h, values: context.WithoutCancel(ctx), gone: make(chan struct{})}
	c.fetching, c.stopFetching = context.WithCancelCause(ctx)
	c.hire()
	return c
}

// hire adds a worker, unless all have been. They are hired as the need arises, since each has a stack.
func (c *crew) hire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if opts := &c.consumer.opts; len(c.workers) == 0 || len(c.workers) < opts.Concurrency && c.fetching.Err() == nil {
		w := &worker{crew: c, clock: c.consumer.broker.clock, timeout: opts.HandlerTimeout}
		c.workers = append(c.workers, w)
		c.left.Add(1)
		c.idle.Add(1)
		go w.run(nil)
	}
}

// cancel ends the contexts of all handlers, and lets no more start.
func (c *crew) cancel() {
	c.stopFetching(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.workers {
		w.mu.Lock()
		if w.stopped = true; w.ctx != nil {
			w.ctx.cancel(nil)
		}
		if w.timer != nil {
			w.timer.Stop()
		}
		w.mu.Unlock()
	}
}

// worker is one handler slot. One timer serves all of its deliveries: it is set by the first, and when it
// fires it is set again for whichever is running then.
type worker struct {
	crew    *crew
	clock   clock.Clock
	timeout time.Duration
	next    [1]backend.Lease
	outcome backend.Outcome

	mu       sync.Mutex
	ctx      *handlerContext
	running  bool
	since    time.Duration // when the running handler began
	timer    clock.Timer
	armed    bool
	timedOut error // set once the running handler has
	stopped  bool
}

// run reports done, if it is not nil, and then handles messages until the crew stops fetching.
func (w *worker) run(done *backend.Outcome) {
	c := w.crew
	for {
		if err := c.consumer.broker.backend.Next(c.fetching, c.consumer.id, done, &w.next); err != nil {
			c.stopFetching(err)
			break
		}
		if c.idle.Add(-1) == 0 {
			c.hire()
		}
		w.handle()
		done = &w.outcome
	}
	if c.left.Add(-1) == 0 {
		close(c.gone)
	}
}

// handle runs the handler on the lease, and sets the outcome.
func (w *worker) handle() {
	defer w.crew.idle.Add(1)
	lease := &w.next[0]
	w.outcome = backend.Outcome{Receipt: lease.Receipt, Outcome: delivery.Outcome{Verdict: delivery.Release}}
	d := deliveryOf(lease)
	lease.Payload = nil // an idle worker should not pin it
	ctx := w.begin()
	if ctx == nil {
		return
	}
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			w.logPanic(value)
			w.end(failure(fmt.Errorf("the handler panicked: %v", value)))
			return
		}
		w.end(delivery.Outcome{Verdict: delivery.Retry, Reason: "the handler ended its goroutine"})
		go w.run(&w.outcome) // runtime.Goexit cannot be stopped
	}()
	outcome := delivery.Outcome{Verdict: delivery.Ack}
	if err := w.crew.handler(ctx, d); err != nil {
		outcome = failure(err)
	}
	returned, w.outcome.Sends = true, orZero(d.onAck)
	w.end(outcome)
}

// logPanic leaves out the value, which might hold a body. It is stored as the reason for the failure.
func (w *worker) logPanic(value any) {
	c := w.crew.consumer
	c.broker.log.Error("a handler panicked", "group", c.group, "topic", w.next[0].Topic, "message", w.next[0].ID.String(),
		"type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()))
}

// begin returns the context for a handler, or nil if none may start.
func (w *worker) begin() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return nil
	}
	if w.running = true; w.ctx == nil {
		w.ctx = new(handlerContext)
		w.ctx.Context, w.ctx.cancel = context.WithCancelCause(w.crew.values)
	}
	if w.timeout > 0 {
		if w.since = w.clock.Elapsed(); !w.armed {
			w.arm(w.timeout)
		}
	}
	return w.ctx
}

func (w *worker) arm(d time.Duration) {
	if w.armed = true; w.timer == nil {
		w.timer = w.clock.AfterFunc(d, w.checkTimeout)
	} else {
		w.timer.Reset(d)
	}
}

func (w *worker) checkTimeout() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed = false; !w.running || w.stopped {
		return
	}
	if left := w.timeout - (w.clock.Elapsed() - w.since); left > 0 {
		w.arm(left)
		return
	}
	w.timedOut = fmt.Errorf("the handler timed out after %v: %w", w.timeout, context.DeadlineExceeded)
	w.ctx.cancel(w.timedOut)
}

// end records how the handler ended.
func (w *worker) end(o delivery.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.timedOut != nil:
		o = failure(w.timedOut)
	case w.stopped && o.Verdict == delivery.Retry:
		o = delivery.Outcome{Verdict: delivery.Release} // the stop is to blame, not the message
	}
	if w.timedOut != nil || w.ctx.watched.Load() {
		w.ctx.cancel(nil)
		w.ctx = nil
	}
	w.outcome.Outcome, w.running, w.timedOut = o, false, nil
}

// handlerContext ends when its handler returns, so that whatever waits on it is released. If nothing
// does, it serves the next handler too.
type handlerContext struct {
	context.Context
	cancel  context.CancelCauseFunc
	watched atomic.Bool
}

func (c *handlerContext) Done() <-chan struct{} {
	c.watched.Store(true)
	return c.Context.Done()
}
