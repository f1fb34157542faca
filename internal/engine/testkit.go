package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
)

// This file is what a test kit needs beyond backend.Backend.

// Activity is what keeps an engine from being at rest.
type Activity struct {
	// Own is work that ends by itself: a commit, an alarm, a receiver that is waking up.
	Own bool
	// Held counts the messages and checks that handlers and checkers have been given.
	Held int
	// Alerting is set while the alert callback runs.
	Alerting bool
	// Waiting is set if there is a message or a check for somebody who has yet to ask for it. That
	// ends by itself too, unless all of their slots are taken by running user code.
	Waiting bool
	// Unstarted is the push consumers that have work, but have never asked for any.
	Unstarted []backend.ConsumerID
	// Foreign is zero unless RocketMQ clients have messages to handle, which the other fields leave out. It changes
	// as they make progress.
	Foreign int64
}

// Activity returns what is going on. TxGroups is those that have a checker.
func (e *Engine) Activity(txGroups []string) (a Activity) {
	e.lock()
	defer e.unlock()
	if e.closedOrErr() != nil {
		return a
	}
	now := e.now().Steady
	a.Own = e.journal.Busy() || e.alarms.due(now) || e.logging.Load() > 0 || e.upkeep.disk.inBackground || e.loading > 0
	a.Alerting, a.Held = e.upkeep.alerts.running, len(e.txs.Checking())
	for _, group := range txGroups {
		switch tx := e.txs.NextToCheck(group); {
		case tx == nil:
		case tx.NextCheck <= now:
			a.Waiting = true
		default:
			e.alarms.set(&e.transacting.checks.alarm, tx.NextCheck) // the checker may not have come that far
		}
	}
	for _, s := range e.catalog.subscriptions {
		held, progress := s.foreignWork()
		a.Held, a.Foreign = a.Held+s.UntimedLeases()-held, a.Foreign+progress
	}
	for id, c := range e.delivering.consumers {
		a.Own = a.Own || c.waking > 0
		a.Held -= c.lingeringLeases()
		switch {
		case c.Kind != backend.Push || c.Foreign || !c.hasWork():
		case c.started:
			a.Waiting = true
		default:
			a.Unstarted = append(a.Unstarted, id)
		}
	}
	return a
}

// foreignWork counts the leases of foreign push consumers. Progress is zero if no foreign consumer has work.
func (s *subscription) foreignWork() (held int, progress int64) {
	busy := false
	for _, m := range s.members {
		switch c := m.consumer; {
		case !c.Foreign || c.Manual:
		case c.Kind == backend.Push:
			for _, l := range s.Leases() {
				if l.Holder == uint64(c.id) {
					held++
				}
			}
			busy = busy || held > 0 || c.hasWork()
		case c.Kind == backend.QueueConsumer && !s.halted():
			for queue, end := range s.topic.log.End().Offsets {
				busy, progress = busy || s.Floor(queue) < end, progress+s.Floor(queue)
			}
		}
	}
	if !busy {
		return held, 0
	}
	c := s.Counters()
	return held, 1 + progress + c.Delivered + c.Acked + c.Retried + c.DeadLettered + int64(s.topic.log.End().Seq)
}

func (c *consumer) hasWork() bool {
	for _, m := range c.members {
		if s := m.subscription; !c.paused && !s.halted() && m.mayHaveWork() {
			return true
		}
	}
	return false
}

// Holds reports whether a lease is in force.
func (e *Engine) Holds(r backend.Receipt) (held bool) {
	_ = e.read(context.Background(), func() error { // a stopped engine has no leases
		if s := e.catalog.subscriptions[r.Subscription]; s != nil {
			s.Expire()
			held = s.HasLease(r.Ref, r.Token)
			s.changed()
		}
		return nil
	})
	return held
}

// ExpireLeases ends a group's leases as if they had run out, and returns how many there were.
func (e *Engine) ExpireLeases(ctx context.Context, name string) (n int, err error) {
	err = e.change(ctx, func() error {
		g, err := e.catalog.findGroup(name)
		if err != nil {
			return err
		}
		for _, s := range g.subscriptions {
			n += s.ExpireAll()
			s.changed()
		}
		return nil
	})
	return n, err
}
