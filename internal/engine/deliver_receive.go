package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// pushBytes is the size at which the receive of a push consumer stops. It is below that of others, since nobody has asked for a batch.
const pushBytes = 1 << 20

// receive is a call in progress.
type receive struct {
	backend.ReceiveRequest
	leases  []backend.Lease
	number  uint64 // see delivery.Request.Call
	size    int
	since   int64          // when the first lease began
	suspect bool           // a handler must not run before its start is written
	after   journal.Ticket // the leases must not be used before this batch is confirmed

	account  *quota.Account // its server's, or nil
	maxBytes int

	batch *batch // nil unless it is part of one
}

func (r *receive) full() bool { return len(r.leases) >= r.Max || r.size >= r.maxBytes }

// aged reports whether looking for more would cost the first lease a fair part of its time.
func (r *receive) aged(now int64) bool { return now-r.since >= int64(r.Invisible/16) }

func (dl *delivering) Receive(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	r := receive{ReceiveRequest: req}
	var stranded error // the failure that keeps leases from being taken back
	err := dl.read(ctx, func() error {
		c, err := dl.findConsumer(id)
		err = cmp.Or(err, rules.CheckReceive(req))
		if err != nil {
			return err
		}
		dl.receives[&r] = struct{}{}
		defer delete(dl.receives, &r)
		err = c.collectMayUnlock(ctx, &r)
		if err == nil && len(r.leases) > 0 {
			// A lease has to outlive the process, but need not outlive the machine.
			written := dl.journal.Demand(dl.journal.Ticket(), storage.Written)
			err = dl.await(ctx, written)
			if err == nil {
				err = dl.awaitHandover(ctx, &r)
			}
		}
		if err != nil {
			dl.release(r.leases)
		}
		if len(r.leases) > 0 {
			stranded = dl.journal.Err()
		}
		return err
	})
	if stranded != nil {
		return r.leases, fmt.Errorf("%w: the broker failed while leases were being written: %w", errs.ErrOutcomeUnknown, stranded)
	} else if err != nil {
		return nil, err
	}
	return r.leases, nil
}

// awaitRoomForRetries precedes a receive. Each retry that falls due is written again, with its error.
func (c *consumer) awaitRoomForRetries(ctx context.Context) {
	if c.retrying {
		c.retrying = false
		c.engine.upkeep.awaitSpareRoom(ctx)
	}
}

// collectMayUnlock leases what is ready, and waits if nothing is.
func (c *consumer) collectMayUnlock(ctx context.Context, r *receive) error {
	e := c.engine
	r.limit(ctx)
	e.delivering.lastReceive++
	r.number = e.delivering.lastReceive
	c.awaitRoomForRetries(ctx)
	if r.Wait < 0 && e.alarms.due(e.now().Steady) { // it must not depend on an alarm that is late
		for _, m := range c.members {
			m.subscription.expire()
		}
	}
	var timeout <-chan time.Time
	var stalled *member // It has lacked data, and goes first once that is there.
	for waits, slept := r.Wait >= 0, false; ; {
		err := cmp.Or(e.checkInterrupted(ctx), c.closedOrErr())
		var last *subscription
		if err == nil && len(r.leases) > 0 && r.aged(e.now().Steady) {
			return nil
		}
		m := c.first
		if stalled != nil && !stalled.subscription.deleted && !c.paused {
			m = stalled
		}
		stalled = nil
		if err == nil && m != nil {
			last = m.subscription
			c.take(m, r)
			err = e.closedOrErr()
		}
		if err == nil {
			err = e.delivering.admitAnswer(r)
		}
		if slept {
			c.wakeNext()
		}
		slept = false
		switch {
		case err != nil || r.full() || c.Kind == backend.Push && len(r.leases) > 0:
			return err
		case last != nil && (c.first != nil || e.journal.Missed()):
			if e.journal.Missed() {
				stalled = m
			}
			_ = e.await(ctx, last.backpressure()) // the next round reports an interruption
		case len(r.leases) > 0 || !waits:
			return nil
		default:
			if r.Wait > 0 && timeout == nil {
				timeout = time.After(r.Wait) // real time, so that a test on a still clock cannot hang
			}
			waits, slept = !c.sleepMayUnlock(ctx, timeout), true
		}
	}
}

// take leases from one subscription, for a bounded time.
func (c *consumer) take(m *member, r *receive) {
	e, s := c.engine, m.subscription
	if c.Kind == backend.Push && s.Unsaved() >= maxProgress { // Its outcomes may come in calls of their own.
		return
	}
	c.dequeue(m)
	if s.halted() {
		return
	}
	req := delivery.Request{Holder: uint64(c.id), HolderName: c.Name, Call: r.number, Max: r.Max - len(r.leases), MaxBytes: r.maxBytes - r.size, PerLane: r.PerGroup}
	req.Filter, req.KeepsLane = m.filterIndex(), c.keepsLanes()
	req.Elsewhere = c.reconnected && !e.cfg.Replicated // In a cluster, its process may be the new leader's.
	if c.Kind == backend.Push && r.batch == nil {
		req.MaxBytes = min(req.MaxBytes, pushBytes)
	}
	if c.Kind == backend.Simple {
		if len(r.leases) == 0 {
			r.since = e.now().Steady
		}
		req.Until = e.now().Steady + int64(r.Invisible)
	} else if r.batch == nil && (c.pacer != nil || s.topic.Config.Trace) {
		req.Max = 1 // each lease is counted or noted, so none may go unused
	}
	s.Expire()
	e.delivering.taken = s.Take(req, e.delivering.taken[:0])
	r.leases = slices.Grow(r.leases, len(e.delivering.taken))
	for i := range e.delivering.taken {
		l := &e.delivering.taken[i]
		r.leases = r.leases[:len(r.leases)+1]
		out := &r.leases[len(r.leases)-1] // filled in place, since it is large
		s.topic.fill(&out.Record, &l.Message)
		out.Attempt, out.Receipt = l.Attempt, backend.Receipt{Subscription: s.def.ID, Ref: delivery.RefOf(l.Message), Token: l.Token}
		out.Ordered, out.LastAttempt = l.Lane != "", l.Attempt >= s.group.Config.MaxAttempts
		out.Suspect = l.Suspect
		c.retrying = c.retrying || l.Attempt > 1
		r.size, r.suspect = r.size+len(l.Payload), r.suspect || l.Suspect
		if out.Ordered {
			r.after = max(r.after, s.handovers.needed(l.Lane, c.id))
		}
		if r.batch != nil {
			r.batch.held[l.Token] = heldMessage{lane: l.Lane, size: len(l.Payload)}
		}
	}
	if r.batch == nil {
		c.countStarts(len(e.delivering.taken))
	}
	clear(e.delivering.taken)
	s.changed()
}

func (t *topic) record(m topiclog.Message) (r backend.Record) {
	t.fill(&r, &m)
	return r
}

func (t *topic) fill(r *backend.Record, m *topiclog.Message) {
	r.Topic, r.ID, r.Queue, r.Offset, r.StoredAt, r.Payload = t.Name, t.log.ID(*m), m.Queue, m.Offset, t.engine.steady.WallAt(m.At()), m.Payload
	r.Stale = t.engine.stale()
}

func (dl *delivering) awaitHandover(ctx context.Context, r *receive) error {
	if commit := dl.journal.Demand(r.after, dl.cfg.Confirm); commit != nil {
		return dl.await(ctx, commit)
	}
	return nil
}

// release takes back leases that their receiver will never see.
func (dl *delivering) release(leases []backend.Lease) {
	for i := range leases {
		r := leases[i].Receipt
		if s := dl.catalog.subscriptions[r.Subscription]; s != nil && dl.closedOrErr() == nil {
			s.Settle(r.Ref, r.Token, delivery.Outcome{Verdict: delivery.Release})
			s.changed()
		}
	}
}

// limit lowers a receive's bounds to what its server, if any, has memory for.
func (r *receive) limit(ctx context.Context) {
	r.account = quota.From(ctx)
	count, size := r.account.Limit()
	r.Max, r.maxBytes = min(r.Max, count), min(backend.ReceiveBytes, size)
}

// admitAnswer charges a receive's server for its leases. If that has no room, it takes them back as if they had never
// been out, and returns quota.ErrNoRoom. It has to follow each take, and to precede each sleep.
func (dl *delivering) admitAnswer(r *receive) error {
	err := r.account.Admit(len(r.leases), r.size)
	if err == nil {
		return nil
	}
	for _, l := range slices.Backward(r.leases) { // Each goes to the front.
		if s := dl.catalog.subscriptions[l.Receipt.Subscription]; s != nil {
			s.Settle(l.Receipt.Ref, l.Receipt.Token, delivery.Outcome{Verdict: delivery.Unused})
			s.changed()
		}
	}
	clear(r.leases)
	r.leases = r.leases[:0]
	return err
}
