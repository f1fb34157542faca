package router

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// reserveTime is how long a shard that is slow to answer keeps the workers for which it has been asked.
const reserveTime = 50 * time.Millisecond

// feed serves the workers of a push consumer that has several parts. It shares those that wait out among the parts that may have
// messages, and asks each for no more than its share. The consumer's lock guards it.
type feed struct {
	waiters  []*waiter
	reserved int         // how many of them a fetch is under way for
	pacer    *pace.Pacer // nil without a rate limit, which each shard can apply only to itself
	paused   bool
}

type waiter struct {
	leases []backend.Lease
	err    error
	served chan struct{}
}

func (r *Router) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, room []backend.Lease) ([]backend.Lease, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	leases, ok, err := direct(ctx, c, func(ctx context.Context, p *part) ([]backend.Lease, error) {
		outcomes := done
		done = nil // They count even if the call is cut short.
		return p.Next(ctx, p.id, outcomes, room)
	})
	if ok {
		return leases, err
	}
	if err := c.report(ctx, done); err != nil || cap(room) == 0 {
		return nil, err
	}
	for {
		leases, err := c.await(ctx, room)
		if !c.recover(ctx, err) {
			return leases, err
		}
	}
}

// report passes outcomes on without waiting for them to be stored.
func (c *consumer) report(ctx context.Context, outcomes []backend.Outcome) (err error) {
	for _, s := range shareOut(c, outcomes, func(o *backend.Outcome) keys.ID { return o.Receipt.Subscription }) {
		if p := c.partOn(s.shard); p != nil {
			_, failure := p.Next(ctx, p.id, s.items, nil)
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (c *consumer) await(ctx context.Context, room []backend.Lease) ([]backend.Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := &waiter{leases: room, served: make(chan struct{})}
	c.mu.Lock()
	c.waiters = append(c.waiters, w)
	c.pump()
	c.mu.Unlock()
	select {
	case <-w.served:
		return w.leases, w.err
	case <-ctx.Done():
	case <-c.life.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.waiters, w); i >= 0 {
		c.waiters = slices.Delete(c.waiters, i, i+1)
		return nil, cmp.Or(ctx.Err(), context.Cause(c.life))
	}
	return w.leases, w.err
}

// pump starts the fetches that there is a need for. The caller holds the lock.
func (c *consumer) pump() {
	if len(c.waiters) == 0 {
		return
	}
	if err := c.failure(); err != nil {
		c.failWaiters(err)
	}
	for len(c.waiters) > c.reserved && !c.paused && (c.pacer == nil || c.reserved == 0) {
		p, available := c.nextAvailable()
		if p == nil {
			return
		}
		free := c.waiters[:len(c.waiters)-c.reserved]
		n, size := (len(free)+available-1)/available, 0
		for _, w := range free[len(free)-n:] {
			size += cap(w.leases)
		}
		p.fetching = c.router.spawn(func() { c.fetch(p, n, size) })
		c.reserved += n
	}
}

// nextAvailable returns the next part that may have messages and is not being asked, or nil, and counts such parts.
func (c *consumer) nextAvailable() (next *part, count int) {
	start := c.turn
	for i := range c.parts {
		at := (start + 1 + i) % len(c.parts)
		if p := c.parts[at]; !p.idle && !p.fetching && p.failure == nil {
			count++
			if next == nil {
				next, c.turn = p, at
			}
		}
	}
	return next, count
}

func (c *consumer) failWaiters(err error) {
	for _, w := range c.waiters {
		w.leases, w.err = nil, err
		close(w.served)
	}
	c.waiters = nil
}

// fetch asks a part for leases, for which some waiters are reserved.
func (c *consumer) fetch(p *part, waiters, size int) {
	release := func() {
		c.reserved -= waiters
		waiters = 0
	}
	lapse := time.AfterFunc(reserveTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		release()
		c.pump()
	})
	leases, err := p.Take(c.life, p.id, make([]backend.Lease, 0, size))
	lapse.Stop()

	c.mu.Lock()
	release()
	left := c.serve(leases)
	if err := c.note(p, len(leases) > 0, err); err != nil {
		c.failWaiters(err)
	}
	c.mu.Unlock()
	if len(left) > 0 {
		_, _ = p.Next(c.life, p.id, backend.Unused(left), nil) // It fails only once they are free anyway.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.fetching = false
	c.pump()
}

// serve hands leases to the waiters, and returns those that are left.
func (c *consumer) serve(leases []backend.Lease) []backend.Lease {
	for len(leases) > 0 && len(c.waiters) > 0 {
		w := c.waiters[len(c.waiters)-1] // Its stack is still warm.
		c.waiters = slices.Delete(c.waiters, len(c.waiters)-1, len(c.waiters))
		n := min(len(leases), cap(w.leases))
		w.leases, leases = append(w.leases, leases[:n]...), leases[n:]
		close(w.served)
		c.countStarts(n)
	}
	return leases
}

// countStarts pauses a consumer that has reached its rate limit. The caller holds the lock.
func (c *consumer) countStarts(n int) {
	if c.pacer == nil {
		return
	}
	c.pacer.Spend(n)
	if pause := c.pacer.Pause(); pause > 0 && !c.paused {
		c.paused = true
		c.router.cfg.Clock.AfterFunc(pause, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.paused = false
			c.countStarts(0)
			c.signal()
		})
	}
}

func (r *Router) Reclaim(ctx context.Context, id backend.ConsumerID, claims []backend.Claim) error {
	c, err := r.consumer(id)
	if err != nil {
		return err
	}
	parts, _ := c.snapshot()
	return cmp.Or(directory.Each(parts, func(_ int, p *part) error { return p.Reclaim(ctx, p.id, c.claimsOf(p, claims)) })...)
}

func (c *consumer) claimsOf(p *part, claims []backend.Claim) []backend.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(claim backend.Claim) bool { return c.router.shardOf(claim.Subscription) != p.number })
}

// Cancellations waits on all parts. What it knows of the others stays when one answers.
func (r *Router) Cancellations(ctx context.Context, id backend.ConsumerID, known []backend.Claim) ([]backend.Claim, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	type answer struct {
		part   *part
		claims []backend.Claim
		err    error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, backend.MaxShards)
	for asked := 0; ; {
		parts, added := c.snapshot()
		for _, p := range parts[asked:] {
			asking.Go(func() {
				claims, err := p.Cancellations(ctx, p.id, c.claimsOf(p, known))
				answers <- answer{p, claims, err}
			})
		}
		asked = len(parts)
		select {
		case <-added:
		case a := <-answers:
			if errors.Is(a.err, errs.ErrNotFound) && asked > 1 { // Its subscriptions are gone, and the others go on.
				continue
			}
			others := slices.DeleteFunc(slices.Clone(known), func(claim backend.Claim) bool { return r.shardOf(claim.Subscription) == a.part.number })
			return append(others, a.claims...), a.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.life.Done():
			return nil, context.Cause(c.life)
		}
	}
}
