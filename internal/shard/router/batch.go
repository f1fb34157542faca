package router

import (
	"cmp"
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// batch is a call of NextBatch on several parts.
type batch struct {
	max    int
	leases []backend.Lease
	size   int
	alone  bool // It has a suspect, which shares a batch with nothing.
}

func (b *batch) full() bool { return len(b.leases) >= b.max || b.size >= backend.BatchBytes || b.alone }

func (b *batch) take(ctx context.Context, p *part) (bool, error) {
	leases, err := p.NextBatch(ctx, p.id, backend.BatchRequest{Max: b.max - len(b.leases), Linger: -1, NoWait: true})
	for i := range leases {
		b.size += len(leases[i].Payload)
		b.alone = b.alone || leases[i].Suspect
	}
	b.leases = append(b.leases, leases...)
	return len(leases) > 0, err
}

// NextBatch lingers here if the consumer has several parts. A batch that has waited is then given back and taken again, since only
// its shards know what has been purged, reset or paused meanwhile.
func (r *Router) NextBatch(ctx context.Context, id backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	c, err := r.consumer(id)
	if err := cmp.Or(err, req.Check()); err != nil {
		return nil, err
	}
	leases, ok, err := direct(ctx, c, func(ctx context.Context, p *part) ([]backend.Lease, error) { return p.NextBatch(ctx, p.id, req) })
	if ok {
		return leases, err
	}
	for {
		b := &batch{max: req.Max}
		err := c.fill(ctx, b, req.Linger)
		if err != nil {
			return nil, cmp.Or(err, c.report(ctx, backend.Unused(b.leases)))
		}
		if b.alone { // Its start has been stored, so it is the others that go back.
			last := len(b.leases) - 1
			_ = c.report(ctx, backend.Unused(b.leases[:last])) // It fails only once they are free anyway.
			b.leases = b.leases[last:]
		}
		if len(b.leases) > 0 {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.countStarts(1)
			return b.leases, nil
		}
	}
}

// fill may leave the batch empty.
func (c *consumer) fill(ctx context.Context, b *batch, linger time.Duration) error {
	k := collector{take: b.take, full: b.full}
	if err := cmp.Or(c.awaitPace(ctx), c.collect(ctx, k, 0)); err != nil || linger <= 0 || b.full() {
		return err
	}
	over := make(chan struct{})
	defer c.router.cfg.Clock.AfterFunc(linger, func() { close(over) }).Stop()
	waited := false
	for lingers := true; lingers && !b.full(); {
		c.mu.Lock()
		changed := c.changed
		c.mu.Unlock()
		found, _, err := c.round(ctx, k, false)
		if err != nil {
			return err
		} else if found {
			continue
		}
		waited = true
		select {
		case <-changed:
		case <-over:
			lingers = false
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return context.Cause(c.life)
		}
	}
	if !waited || b.alone || c.pacer != nil { // Each shard would count a second take against the rate limit.
		return nil
	}
	return c.takeAgain(ctx, b)
}

func (c *consumer) takeAgain(ctx context.Context, b *batch) error {
	shares := shareOut(c, b.leases, func(l *backend.Lease) keys.ID { return l.Receipt.Subscription })
	*b = batch{max: b.max}
	brief := backend.WithPatience(ctx, directory.Brief)
	for _, s := range shares {
		p := c.partOn(s.shard)
		_ = p.Settle(brief, p.id, backend.Unused(s.items)) // Those that are stale are the reason for this.
		if b.full() {
			continue
		}
		if _, err := b.take(brief, p); err != nil { // The next round finds out more.
			_ = c.report(ctx, backend.Unused(s.items))
		}
	}
	return ctx.Err()
}

// awaitPace returns once the consumer's rate limit allows another start.
func (c *consumer) awaitPace(ctx context.Context) error {
	for {
		c.mu.Lock()
		paused, changed := c.paused, c.changed
		c.mu.Unlock()
		if !paused {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
