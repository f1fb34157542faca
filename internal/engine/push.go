package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/storage"
)

func (e *Engine) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	e.lock()
	defer e.unlock()
	c, err := e.findConsumer(id)
	err = cmp.Or(e.refusal(), err)
	if err != nil {
		return nil, err
	}
	c.started = true
	stored := c.finishAll(ctx, done)
	if cap(leases) == 0 {
		return nil, e.refusal()
	}
	if stored != nil {
		if err := e.await(ctx, stored); err != nil {
			return nil, err
		}
	}

	r := receive{ReceiveRequest: backend.ReceiveRequest{Max: cap(leases), PerGroup: 1}, leases: leases}
	err = c.collect(ctx, &r)
	if err == nil {
		err = e.awaitHandover(ctx, &r)
	}
	if err == nil && r.suspect {
		err = e.startSuspect(ctx, r.leases[0].Receipt)
	}
	if err != nil {
		e.release(r.leases)
		if e.journal.Err() != nil {
			return r.leases, err // see Legacy
		}
		return nil, err
	}
	if c.Foreign {
		c.watchLeases()
	}
	return r.leases, nil
}

// finishAll applies the outcomes of push handlers. It returns a commit if their slot has to wait.
func (c *consumer) finishAll(ctx context.Context, done []backend.Outcome) (stored *journal.Commit) {
	for len(done) > 0 && c.engine.refusal() == nil {
		s, n := c.ackRun(done)
		if n == 0 {
			s, n = c.finish(ctx, &done[0]), 1
			stored = cmp.Or(c.engine.backpressure(), stored) // Unlike a plain ack, it has caused writes.
		}
		done = done[n:]
		if s != nil {
			stored = cmp.Or(s.backpressure(), stored)
		}
	}
	return stored
}

// ackRun applies the plain acks of one subscription with which the outcomes start, and counts them.
func (c *consumer) ackRun(done []backend.Outcome) (s *subscription, n int) {
	s = c.engine.subscriptions[done[0].Receipt.Subscription]
	if s == nil || s.group.Name != c.Group {
		return nil, 0
	}
	for mayRead := s.AckMayRead(); n < len(done); n++ {
		o := &done[n]
		if o.Verdict != delivery.Ack || len(o.Sends) > 0 || o.Receipt.Subscription != s.def.ID || mayRead && s.SettleMayRead(o.Receipt.Ref, o.Verdict) {
			break
		}
		if lane, _ := s.Settle(o.Receipt.Ref, o.Receipt.Token, delivery.Outcome{Verdict: delivery.Ack}); lane != "" {
			s.handOver(lane, c)
		}
	}
	if n > 0 {
		s.changed()
	}
	return s, n
}

// finish applies any outcome. It returns nil if the message is no longer this consumer's business.
func (c *consumer) finish(ctx context.Context, o *backend.Outcome) *subscription {
	s, err := c.settle(ctx, o, false)
	if err != nil && len(o.Sends) > 0 && c.engine.refusal() == nil {
		failed := delivery.Outcome{Verdict: delivery.Retry, Reason: err.Error()}
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			failed.Verdict = delivery.Release // the consumer stopped while it waited for room
		}
		s, _ = c.settle(ctx, &backend.Outcome{Receipt: o.Receipt, Outcome: failed}, false)
	}
	return s
}

// startSuspect waits until a suspect may run, and writes down that it does.
func (e *Engine) startSuspect(ctx context.Context, r backend.Receipt) error {
	for {
		s := e.subscriptions[r.Subscription]
		if s == nil {
			return nil
		}
		retryAt, ok := s.Start(r.Ref, r.Token)
		if ok {
			return e.await(ctx, e.journal.Demand(s.savedIn, storage.Written))
		}
		e.alarms.set(&e.lapse, retryAt)
		if err := e.awaitSignal(ctx, &e.suspects); err != nil {
			return err
		}
	}
}

// abandon precedes the closing of a consumer whose process has died.
func (c *consumer) abandon() {
	c.died = true
	started := 0
	for _, m := range c.members {
		started += m.subscription.Started(uint64(c.id))
	}
	for _, m := range c.members {
		m.subscription.Orphan(uint64(c.id), started)
	}
}
