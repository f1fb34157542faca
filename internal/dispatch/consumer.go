package dispatch

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
)

// cancelGrace is how long a stopping Run lets cancelled handlers unwind.
const cancelGrace = 100 * time.Millisecond

// Handler handles a lease, and returns its outcome, which needs no receipt.
type Handler func(context.Context, backend.Lease) backend.Outcome

// Config describes a push consumer that the backend has opened. mq.PushOptions explains the limits.
type Config struct {
	ID                           backend.ConsumerID
	Group                        string
	Concurrency                  int
	HandlerTimeout, DrainTimeout time.Duration
}

// Consumer runs the handlers of one push consumer.
type Consumer struct {
	host *Host
	cfg  Config
	pool atomic.Pointer[pool] // nil until Run

	open  context.Context // ends with Close
	close context.CancelFunc
	// closing is a lock. Run closes the consumer too, and neither Close may return before the last acks are stored.
	closing chan struct{}

	timeoutLog, stuckLog lograte.Limit
}

// NewConsumer returns a consumer that has yet to run.
func (h *Host) NewConsumer(cfg Config) *Consumer {
	c := &Consumer{host: h, cfg: cfg, closing: make(chan struct{}, 1)}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Closed reports whether Close has been called.
func (c *Consumer) Closed() bool { return c.open.Err() != nil }

// Run handles messages until ctx ends, or the consumer or the broker does. It is called once, and Close follows it.
func (c *Consumer) Run(ctx context.Context, h Handler) error { return c.run(ctx, &pool{handler: h}) }

func (c *Consumer) run(ctx context.Context, p *pool) error {
	p.start(ctx, c)
	select {
	case <-p.fetching.Done():
		c.drain(p)
	case <-c.open.Done():
	case <-c.host.Backend.Done():
	}
	p.cancel()
	select {
	case <-p.done:
	case <-time.After(cancelGrace):
	}
	stuck := c.reportLeftRunning(p.leaveRunning())
	if ctx.Err() != nil || c.Closed() {
		return stuck
	}
	return errors.Join(cmp.Or(c.host.Backend.Err(), context.Cause(p.fetching)), stuck)
}

// drain waits for the handlers while there is a point in it. The timeout is real time, so that a test on a still clock
// cannot hang.
func (c *Consumer) drain(p *pool) {
	select {
	case <-p.done:
	case <-time.After(c.cfg.DrainTimeout):
	case <-c.open.Done():
	case <-c.host.Backend.Done():
	}
}

// Close cancels the running handlers, reports the outcomes of the others, and closes the consumer in the backend.
func (c *Consumer) Close() error {
	c.close()
	if p := c.pool.Load(); p != nil {
		p.cancel()
		p.leaveRunning()
		p.flush()
		c.host.pools.Delete(p)
	}
	c.closing <- struct{}{}
	defer func() { <-c.closing }()
	return c.host.Backend.CloseConsumer(c.cfg.ID)
}
