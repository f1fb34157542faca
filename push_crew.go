package mq

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/dispatch/scope"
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

	mu       sync.Mutex           // taken before a worker's
	workers  map[*worker]struct{} // those that have a slot
	timedOut int                  // workers that have lost theirs, and have yet to return
}

func startCrew(ctx context.Context, consumer *PushConsumer, h Handler) *crew {
	values := scope.ForHandlers(context.WithoutCancel(ctx), consumer.group, consumer.broker.clock)
	c := &crew{consumer: consumer, handler: h, values: values, gone: make(chan struct{}), workers: map[*worker]struct{}{}}
	c.fetching, c.stopFetching = context.WithCancelCause(ctx)
	consumer.crew.Store(c) // before any handler can call Close
	consumer.broker.crews.Store(c, nil)
	if consumer.open.Err() != nil {
		c.stopFetching(ErrClosed) // That Close may have missed the crew.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addWorker()
	return c
}

// hire adds a worker, unless all have been. They are hired as the need arises, since each has a stack.
func (c *crew) hire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	slots := c.consumer.opts.Concurrency - max(c.timedOut-maxStuck, 0)
	if len(c.workers) < slots && c.fetching.Err() == nil {
		c.addWorker()
	}
}

// addWorker needs the lock.
func (c *crew) addWorker() {
	w := &worker{crew: c, clock: c.consumer.broker.clock, timeout: c.consumer.opts.HandlerTimeout}
	c.workers[w] = struct{}{}
	c.left.Add(1)
	c.idle.Add(1)
	go w.run()
}

// retire is a worker's last act.
func (c *crew) retire(w *worker) {
	if w.timedOut {
		c.mu.Lock()
		c.timedOut--
		c.mu.Unlock()
		if c.idle.Add(-1) == 0 {
			c.hire()
		}
	}
	if c.left.Add(-1) == 0 {
		close(c.gone)
	}
}

// cancel ends the contexts of all handlers, and lets no more start.
func (c *crew) cancel() {
	c.stopFetching(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.workers {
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

// handIn stops the fetching, and returns once the broker has the outcome of each handler that has returned.
func (c *crew) handIn() {
	c.stopFetching(ErrClosed)
	c.mu.Lock()
	workers := slices.Collect(maps.Keys(c.workers))
	c.mu.Unlock()
	for _, w := range workers {
		w.handIn()
	}
}
