package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

func (dl *delivering) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	return dl.next(ctx, id, done, leases, 0)
}

func (dl *delivering) Take(ctx context.Context, id backend.ConsumerID, leases []backend.Lease) ([]backend.Lease, error) {
	return dl.next(ctx, id, nil, leases, -1)
}

func (dl *delivering) next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, leases []backend.Lease, wait time.Duration) ([]backend.Lease, error) {
	dl.lock()
	defer dl.unlock()
	c, err := dl.findConsumer(id)
	err = cmp.Or(dl.closedOrErr(), err)
	if err != nil {
		return nil, err
	}
	c.started = true
	if len(done) == 1 && done[0].Span != nil { // The host decides what follows a refusal.
		_, err := c.settleMayUnlock(ctx, &done[0], true)
		return nil, err
	}
	commit := c.finishAllMayUnlock(ctx, done)
	if cap(leases) == 0 {
		return nil, dl.closedOrErr()
	}
	if commit != nil {
		if err := dl.await(ctx, commit); err != nil {
			return nil, err
		}
	}

	r := receive{ReceiveRequest: backend.ReceiveRequest{Max: cap(leases), PerGroup: 1, Wait: wait}, leases: leases}
	err = c.collectMayUnlock(ctx, &r)
	if err == nil {
		err = dl.awaitHandover(ctx, &r)
	}
	if err == nil && r.suspect {
		err = dl.startSuspectMayUnlock(ctx, r.leases[0].Receipt)
	}
	if err != nil {
		dl.release(r.leases)
		if dl.journal.Err() != nil {
			return r.leases, err // see Carryover
		}
		return nil, err
	}
	if c.Foreign {
		c.watchLeases()
	}
	return r.leases, nil
}

// finishAllMayUnlock applies the outcomes of push handlers. It returns a commit if their slot has to wait.
func (c *consumer) finishAllMayUnlock(ctx context.Context, done []backend.Outcome) (commit *journal.Commit) {
	for len(done) > 0 && c.engine.closedOrErr() == nil {
		s, n := c.ackRun(done)
		if n == 0 {
			s, n = c.finishMayUnlock(ctx, &done[0]), 1
			commit = cmp.Or(c.engine.backpressure(), commit) // Unlike a plain ack, it has caused writes.
		}
		done = done[n:]
		if s != nil {
			commit = cmp.Or(s.backpressure(), commit)
		}
	}
	return commit
}

// ackRun applies the plain acks of one subscription with which the outcomes start, and counts them.
func (c *consumer) ackRun(done []backend.Outcome) (s *subscription, n int) {
	s = c.engine.catalog.subscriptions[done[0].Receipt.Subscription]
	if s == nil || s.group.Name != c.Group {
		return nil, 0
	}
	for mayRead := s.AckMayRead(); n < len(done); n++ {
		o := &done[n]
		if !o.IsPlainAck() || o.Receipt.Subscription != s.def.ID || mayRead && s.SettleMayRead(o.Receipt.Ref, o.Verdict) {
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

// finishMayUnlock applies any outcome. It returns nil if the message is no longer this consumer's business.
func (c *consumer) finishMayUnlock(ctx context.Context, o *backend.Outcome) *subscription {
	s, err := c.settleMayUnlock(ctx, o, false)
	if err != nil && (len(o.Sends) > 0 || o.Result != "") && c.engine.closedOrErr() == nil {
		failed := delivery.Outcome{Verdict: delivery.Retry, Reason: err.Error()}
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			failed.Verdict = delivery.Release // the consumer stopped while it waited for room
		} else if errors.Is(err, errs.ErrUnavailable) {
			failed.Verdict, failed.Delay = delivery.Postpone, backend.ShardPause
		}
		s, _ = c.settleMayUnlock(ctx, &backend.Outcome{Receipt: o.Receipt, Outcome: failed}, false)
	}
	return s
}

// startSuspectMayUnlock waits until a suspect may run, and writes down that it does.
func (dl *delivering) startSuspectMayUnlock(ctx context.Context, r backend.Receipt) error {
	for {
		s := dl.catalog.subscriptions[r.Subscription]
		if s == nil {
			return nil
		}
		retryAt, ok := s.Start(r.Ref, r.Token)
		if ok {
			return dl.await(ctx, dl.journal.Demand(s.SavedIn(), storage.Written))
		}
		dl.alarms.set(&dl.lapse, retryAt)
		if err := dl.awaitSignal(ctx, &dl.suspects); err != nil {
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
		m.subscription.HolderDied(uint64(c.id), started)
	}
}
