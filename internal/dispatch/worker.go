package dispatch

import (
	"bytes"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// worker is one handler slot. One timer serves all of its deliveries: it is set by the first, and when it
// fires it is set again for whichever is running then.
type worker struct {
	pool   *pool
	clock  clock.Clock
	values context.Context // the pool's, and the worker itself

	// fetch is held from the end of one batch to the start of the next, while the broker has the outcomes.
	fetch       sync.Mutex
	revocations uint64 // the broker's count before the batch was fetched
	waiter      waiter

	mu       sync.Mutex
	ctx      *handlerContext
	running  bool
	timedOut bool   // its handler has, so it has lost its slot
	endStuck func() // set once its handler is stuck; no other starts after that
	stopped  bool
	timeLimit
	batch
}

// run handles messages until the pool stops fetching, or a handler times out.
func (w *worker) run() {
	p := w.pool
	for !w.timedOut { // Only a running handler can time out, so this needs no lock.
		leases, err := w.nextBatch()
		if err != nil {
			p.stopFetching(err)
			break
		}
		p.watch()
		if p.idle.Add(-1) == 0 || w.needsHelp(leases) {
			p.grow()
		}
		for lease, ctx := w.begin(); lease != nil; lease, ctx = w.begin() {
			w.handle(ctx, lease)
		}
		p.idle.Add(1)
	}
	p.removeWorker(w)
}

// nextBatch reports the outcomes of one batch, waits for the next, and returns its length.
func (w *worker) nextBatch() (n int, err error) {
	w.fetch.Lock()
	defer w.fetch.Unlock()
	c := w.pool.consumer
	done, room := w.endBatch()
	w.revocations = c.host.Backend.Revocations()
	var leases []backend.Lease
	switch p := w.pool; {
	case p.batching != nil:
		leases, err = p.batching.fetch(p.fetching, c, done)
	case p.fetcher.suits(done, room):
		leases, err = p.fetcher.next(&w.waiter, done, room)
	default:
		leases, err = p.next(done, room)
	}
	if err == nil {
		w.pool.fetcher.note(leases)
		w.beginBatch(leases)
	}
	return len(leases), err
}

// handle runs the handler on a lease, or on the batch that starts with it, and records the outcome.
func (w *worker) handle(ctx context.Context, lease *backend.Lease) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			w.logPanic(lease, value)
			w.end(backend.Outcome{Outcome: Failure(fmt.Errorf("the handler panicked: %v", value))})
			return
		}
		w.end(backend.Outcome{Outcome: delivery.Outcome{Verdict: delivery.Retry, Reason: "the handler ended its goroutine"}})
		w.pool.idle.Add(1)
		go w.run() // runtime.Goexit cannot be stopped
	}()
	if w.pool.batching != nil {
		outcomes := w.callBatchHandler(ctx)
		returned = true
		w.end(outcomes...)
		return
	}
	whole := *lease
	if len(lease.Payload) >= largePayload {
		w.dropBody(lease)
	}
	outcome := w.pool.handler(ctx, whole)
	returned = true
	w.end(outcome)
}

// largePayload is the size from which a body is not kept here too while the handler has a copy.
const largePayload = 64 << 10

func (w *worker) dropBody(lease *backend.Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	head := len(lease.Payload) - len(lease.Payload.Body())
	lease.Payload = bytes.Clone(lease.Payload[:head])
}

// logPanic leaves out the value, which might hold a body. It is stored as the reason for the failure.
func (w *worker) logPanic(lease *backend.Lease, value any) {
	c := w.pool.consumer
	c.host.Logger.Error("a handler panicked", "group", c.cfg.Group, "topic", lease.Topic, "message", lease.ID.String(),
		"type", fmt.Sprintf("%T", value), "stack", string(debug.Stack()))
}

// begin returns the batch's next lease and the context for its handler, or nil if none may start.
func (w *worker) begin() (*backend.Lease, context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped || !w.mayStartNext() || w.started > 0 && w.revoked() || w.nextIsCancelled() {
		return nil, nil
	}
	w.running = true
	if w.ctx == nil {
		w.ctx = new(handlerContext)
		w.ctx.Context, w.ctx.cancel = context.WithCancelCause(w.values)
	}
	// The rest of a batch follows its first too soon to matter, unless the timer has fired between two of them.
	first := w.started
	w.started++
	if w.pool.batching != nil {
		w.started = len(w.leases)
	}
	if first == 0 || !w.armed || w.failure != nil {
		w.startTimeout(w.pool.consumer.cfg.HandlerTimeout, nil)
	}
	return &w.leases[first], w.ctx
}

// revoked reports whether the broker has stopped, or may have taken the batch back.
func (w *worker) revoked() bool {
	select {
	case <-w.pool.consumer.host.Backend.Done():
		return true
	default:
		return w.revocations != w.pool.consumer.host.Backend.Revocations()
	}
}

// end records how the handler ended. It takes outcomes as record does.
func (w *worker) end(outcomes ...backend.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
	if w.endStuck != nil {
		w.endStuck()
	}
	if w.timedOut {
		return // Its failure has been reported.
	}
	closed := w.pool.consumer.Closed()
	for i := range outcomes {
		o := &outcomes[i]
		failed := o.Verdict != delivery.Ack && o.Verdict != delivery.Postpone
		if closed || w.stopped && o.Verdict == delivery.Retry || w.ctx.cancelled && failed {
			o.Outcome = delivery.Outcome{Verdict: delivery.Release} // the stop or the cancellation is to blame, not the message
		}
	}
	if w.ctx.watched.Load() || w.ctx.cancelled {
		w.ctx.cancel(nil)
		w.ctx = nil
	}
	w.record(outcomes...)
}

// handlerContext ends when its handler returns, so that whatever waits on it is released. If nothing
// does, it serves the next handler too.
type handlerContext struct {
	context.Context
	cancel    context.CancelCauseFunc
	watched   atomic.Bool
	cancelled bool // A message of its handler has been. The worker's lock guards this.
}

func (c *handlerContext) Done() <-chan struct{} {
	c.watched.Store(true)
	return c.Context.Done()
}
