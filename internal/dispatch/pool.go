package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/errs"
)

// pool is the workers of one Run.
type pool struct {
	consumer *Consumer
	handler  Handler
	batching *batching // set in place of handler
	fetcher  *fetcher
	started  time.Time
	values   context.Context // the parent of each handler's context; it never ends

	fetching     context.Context // ends with Run's context, or with the first error
	stopFetching context.CancelCauseFunc

	handling     context.Context // ends when the handlers are cancelled
	stopHandling context.CancelFunc
	watch        func() // starts watchCancellations, once
	cancelled    atomic.Pointer[cancelled]

	idle atomic.Int64  // workers that wait for a message, or are about to
	live atomic.Int64  // workers that have yet to return
	done chan struct{} // closed when no worker is left

	mu       sync.Mutex           // taken before a worker's
	workers  map[*worker]struct{} // those that have a slot
	timedOut int                  // workers that have lost theirs, and have yet to return
}

// start takes a pool that has only its handler.
func (p *pool) start(ctx context.Context, consumer *Consumer) {
	p.consumer, p.done, p.workers = consumer, make(chan struct{}), map[*worker]struct{}{}
	p.values = scope.ForHandlers(context.WithoutCancel(ctx), consumer.cfg.Group, consumer.host.Clock)
	p.fetching, p.stopFetching = context.WithCancelCause(ctx)
	p.handling, p.stopHandling = context.WithCancel(context.WithoutCancel(ctx))
	p.fetcher, p.started = newFetcher(p), time.Now()
	p.watch = sync.OnceFunc(func() { go p.watchCancellations() })
	consumer.pool.Store(p) // before any handler can call Close
	consumer.host.pools.Store(p, nil)
	if consumer.open.Err() != nil {
		p.stopFetching(errs.ErrClosed) // That Close may have missed the pool.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addWorker()
}

// age is real time, at half the cost of time.Now.
func (p *pool) age() time.Duration { return time.Since(p.started) }

// next reports outcomes, and waits for as many leases as there is room for.
func (p *pool) next(done []backend.Outcome, room []backend.Lease) ([]backend.Lease, error) {
	return p.consumer.host.Backend.Next(p.fetching, p.consumer.cfg.ID, done, room)
}

// grow adds a worker, unless all slots are taken. They start as the need arises, since each has a stack.
func (p *pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	slots := p.consumer.cfg.Concurrency - max(p.timedOut-maxStuck, 0)
	if len(p.workers) < slots && p.fetching.Err() == nil {
		p.addWorker()
	}
}

// addWorker needs the lock.
func (p *pool) addWorker() {
	w := &worker{pool: p, clock: p.consumer.host.Clock, waiter: waiter{served: make(chan struct{}, 1)}}
	w.values = context.WithValue(p.values, workerKey{}, w)
	p.workers[w] = struct{}{}
	p.live.Add(1)
	p.idle.Add(1)
	go w.run()
}

// removeWorker is the last that a worker calls.
func (p *pool) removeWorker(w *worker) {
	if w.timedOut {
		p.mu.Lock()
		p.timedOut--
		p.mu.Unlock()
		if p.idle.Add(-1) == 0 {
			p.grow()
		}
	}
	if p.live.Add(-1) == 0 {
		close(p.done)
	}
}

// cancel ends the contexts of all handlers, and lets no more start.
func (p *pool) cancel() {
	p.stopFetching(nil)
	p.stopHandling()
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.workers {
		w.mu.Lock()
		w.stopped = true
		if w.ctx != nil {
			w.ctx.cancel(nil)
		}
		if w.timer != nil {
			w.timer.Stop()
		}
		w.mu.Unlock()
	}
}

// flush stops the fetching, and returns once the broker has the outcome of each handler that has returned.
func (p *pool) flush() {
	p.stopFetching(errs.ErrClosed)
	p.mu.Lock()
	workers := slices.Collect(maps.Keys(p.workers))
	p.mu.Unlock()
	for _, w := range workers {
		w.flush()
	}
}
