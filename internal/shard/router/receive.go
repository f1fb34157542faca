package router

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// directContext is the context of the calls that wait on a consumer's only part. All workers of a push consumer share one.
type directContext struct {
	context.Context
	cancel context.CancelFunc
}

// onlyPart returns the consumer's part and a context for a call that waits there, or nil if it has had several. That context
// also ends when it gains another.
func (c *consumer) onlyPart(ctx context.Context) (*part, context.Context, func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.direct == nil {
		return nil, nil, nil
	}
	key := ctx.Done()
	shared := c.spec.Kind == backend.Push && key != nil && quota.From(ctx) == nil
	if d := c.direct[key]; d != nil && shared {
		return c.parts[0], d.Context, func() {}
	}
	d := new(directContext)
	d.Context, d.cancel = context.WithCancel(ctx)
	if !shared {
		key = d.Done()
	}
	c.direct[key] = d
	forget := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.direct, key)
		d.cancel()
	}
	if shared {
		context.AfterFunc(d.Context, forget)
		return c.parts[0], d.Context, func() {}
	}
	return c.parts[0], d.Context, forget
}

// direct makes a call on the consumer's only part. It reports false if the consumer has several, perhaps since the call began.
func direct[T any](ctx context.Context, c *consumer, call func(context.Context, *part) ([]T, error)) (items []T, ok bool, err error) {
	for {
		p, waiting, done := c.onlyPart(ctx)
		if p == nil {
			return nil, false, nil
		}
		items, err = call(waiting, p)
		interrupted := err != nil && waiting.Err() != nil && ctx.Err() == nil
		done()
		if !interrupted && !c.recover(ctx, err) {
			return items, true, err
		}
	}
}

// inTurn returns the parts, beginning with another each time.
func (c *consumer) inTurn() []*part {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn = (c.turn + 1) % len(c.parts)
	return slices.Concat(c.parts[c.turn:], c.parts[:c.turn])
}

// note takes what has become of a call that has looked for messages. It returns the call's error if that is the caller's own.
// The caller holds the lock.
func (c *consumer) note(p *part, found bool, err error) error {
	switch {
	case errors.Is(err, errs.ErrPlaceLost):
		return err
	case errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrDenied):
		news := p.failure == nil && !p.lost
		p.failure, p.lost = err, errors.Is(err, errs.ErrNotFound)
		if news && p.lost && c.failure() == nil {
			c.router.cfg.Logger.Warn("a consumer's subscription has been deleted, and it goes on with its others", "consumer", c.spec.Name, "error", err)
		}
		c.signal()
	case err != nil && !isAbsence(err):
		return err
	case !found && !p.idle:
		p.idle = c.router.spawn(func() { c.awaitReady(p) })
		fallthrough
	default:
		p.failure, p.lost = nil, false
	}
	return nil
}

func (c *consumer) awaitReady(p *part) {
	if err := p.Ready(c.life, p.id); err != nil { // The next call finds out more.
		directory.Sleep(c.life, directory.Brief)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.idle = false
	c.signal()
}

// failure returns an error once no part can receive. The caller holds the lock.
func (c *consumer) failure() error {
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	if slices.ContainsFunc(c.parts, func(p *part) bool { return p.failure == nil }) {
		return nil
	}
	denied := slices.IndexFunc(c.parts, func(p *part) bool { return errors.Is(p.failure, errs.ErrDenied) })
	return c.parts[max(denied, 0)].failure
}

// collector is a call that gathers messages from a consumer's parts.
type collector struct {
	// take asks one part without waiting, and reports whether that had any.
	take func(context.Context, *part) (bool, error)
	full func() bool
}

// round asks the parts that may have messages, or with all each of them. It passes over those that are out of reach, and returns
// the error of one if all that it has asked are.
func (c *consumer) round(ctx context.Context, k collector, all bool) (found bool, absent, err error) {
	brief, reached := backend.WithPatience(ctx, directory.Brief), false
	for _, p := range c.inTurn() {
		c.mu.Lock()
		skip := !all && (p.idle || p.failure != nil)
		c.mu.Unlock()
		if skip || k.full() {
			continue
		}
		got, err := k.take(brief, p)
		if ctx.Err() != nil && err != nil {
			return found, nil, err
		}
		if isAbsence(err) {
			absent = directory.OnShard(p.number, err)
		} else {
			reached = true
		}
		c.mu.Lock()
		err = c.note(p, got, err)
		c.mu.Unlock()
		found = found || got
		if err != nil {
			return found, nil, err
		}
	}
	if reached {
		absent = nil
	}
	return found, absent, nil
}

// collect returns once it has found messages, or its wait has run out. The wait is as in a ReceiveRequest.
func (c *consumer) collect(ctx context.Context, k collector, wait time.Duration) error {
	var timeout <-chan time.Time
	if wait > 0 {
		timeout = time.After(wait)
	}
	for last, first := wait < 0, true; ; first = false {
		c.mu.Lock()
		changed, failing := c.changed, c.failure() != nil
		c.mu.Unlock()
		found, absent, err := c.round(ctx, k, last || first && failing)
		if found { // What has been taken must reach the caller.
			return nil
		}
		c.mu.Lock()
		err = cmp.Or(err, c.failure())
		c.mu.Unlock()
		switch {
		case c.recover(ctx, err):
			continue
		case err != nil:
			return err
		case last:
			return absent
		}
		select {
		case <-changed:
		case <-timeout:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
		}
	}
}

// receive is a Receive or a Poll.
func receive[T any](ctx context.Context, c *consumer, req backend.ReceiveRequest, size func(*T) int, call func(context.Context, *part, backend.ReceiveRequest) ([]T, error)) (all []T, err error) {
	began := time.Now()
	all, ok, err := direct(ctx, c, func(ctx context.Context, p *part) ([]T, error) { return call(ctx, p, req) })
	if ok {
		return all, err
	}
	if req.Wait > 0 {
		req.Wait = max(req.Wait-time.Since(began), 1)
	}
	bytes := 0
	err = c.collect(ctx, collector{
		take: func(ctx context.Context, p *part) (bool, error) {
			rest := req
			rest.Max, rest.Wait = req.Max-len(all), -1
			items, err := call(ctx, p, rest)
			for i := range items {
				bytes += size(&items[i])
			}
			all = append(all, items...)
			return len(items) > 0, err
		},
		full: func() bool { return len(all) > 0 && (len(all) >= req.Max || bytes >= backend.ReceiveBytes) },
	}, req.Wait)
	return all, err
}

func (r *Router) Receive(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	size := func(l *backend.Lease) int { return len(l.Payload) }
	return receive(ctx, c, req, size, func(ctx context.Context, p *part, req backend.ReceiveRequest) ([]backend.Lease, error) {
		return p.Receive(ctx, p.id, req)
	})
}

func (r *Router) Settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	c, err := r.consumer(id)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	shares := shareOut(c, outcomes, func(o *backend.Outcome) keys.ID { return o.Receipt.Subscription })
	return errors.Join(directory.Each(shares, func(_ int, s share[backend.Outcome]) error {
		if p := c.partOn(s.shard); p != nil {
			return p.Settle(ctx, p.id, s.items)
		}
		return r.dir.Shard(s.shard).SettleAs(ctx, c.spec.Group, s.items)
	})...)
}

// share is those of a call's items that are one shard's.
type share[T any] struct {
	shard int
	items []T
}

// shareOut divides items by the shards of their subscriptions, and keeps their order.
func shareOut[T any](c *consumer, items []T, subscription func(*T) keys.ID) (shares []share[T]) {
	for start := 0; start < len(items); {
		shard, end := c.router.shardOf(subscription(&items[start])), start+1
		for end < len(items) && c.router.shardOf(subscription(&items[end])) == shard {
			end++
		}
		if i := slices.IndexFunc(shares, func(s share[T]) bool { return s.shard == shard }); i >= 0 {
			shares[i].items = append(shares[i].items, items[start:end]...)
		} else {
			shares = append(shares, share[T]{shard, items[start:end:end]})
		}
		start = end
	}
	return shares
}
