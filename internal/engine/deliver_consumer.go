package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
)

// consumer is an open consumer handle.
type consumer struct {
	backend.ConsumerSpec
	id          backend.ConsumerID
	engine      *Engine
	members     []*member
	started     bool // a push consumer has asked for a message
	reconnected bool // it has been open before, in another session
	retrying    bool // its last receive has had a retry
	closed      bool
	died        bool                    // its process has
	lost        error                   // why it last lost a subscription
	followed    map[string]memberFilter // by topic, the subscriptions that went with a deleted topic
	leases      leaseWatch
	batches     []*batch // those that are being filled

	cancellations signal // raised when one of its leases may have been cancelled
	// settledByOthers has, by token, its leases that other consumers have settled. It is nil until it asks for those.
	settledByOthers map[uint64]backend.Claim
	waitState
	throttle
}

var errConsumerClosed = fmt.Errorf("the consumer is %w", errs.ErrClosed)

var kindNames = map[backend.ConsumerKind]string{backend.Simple: "simple", backend.Push: "push", backend.Pull: "pull", backend.QueueConsumer: "reader"}

// pulls reports whether the consumer commits offsets instead of settling leases.
func (c *consumer) pulls() bool { return c.Kind == backend.Pull || c.Kind == backend.QueueConsumer }

func (dl *delivering) findConsumer(id backend.ConsumerID) (*consumer, error) {
	if c := dl.consumers[id]; c != nil {
		return c, nil
	}
	return nil, errConsumerClosed
}

// closedOrErr returns why the consumer cannot receive, or nil.
func (c *consumer) closedOrErr() error {
	switch {
	case c.closed:
		return errConsumerClosed
	case len(c.members) == 0:
		return c.lost
	case c.Kind == backend.Push: // it has nobody to tell, so it waits
		return nil
	}
	for _, m := range c.members {
		if m.subscription.checkReadable() == nil {
			return nil
		}
	}
	return c.members[0].subscription.checkReadable()
}

func (dl *delivering) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	f, err := rules.Compile(first.Filter)
	c := &consumer{ConsumerSpec: spec, engine: dl.catalog.engine}
	c.pacer = pace.New(dl.cfg.Clock, spec.RateLimit)
	c.throttle.alarm.ring = c.endPause
	err = dl.call(ctx, func() (*journal.Commit, error) {
		if err := dl.loadStartMayUnlock(ctx, first); err != nil {
			return nil, err
		}
		if err := cmp.Or(rules.CheckGroupName(spec.Group), rules.CheckConsumerName(spec.Name), rules.CheckResumeKey(spec), err, c.checkJoin(first, f)); err != nil {
			return nil, err
		}
		dl.lastConsumer++
		c.id, dl.consumers[dl.lastConsumer] = dl.lastConsumer, c
		if c.Name == "" {
			c.Name = fmt.Sprintf("%s-%d", kindNames[c.Kind], c.id)
		}
		dl.addPeer(c)
		return c.join(first, f), nil
	})
	if err != nil && c.id != 0 {
		dl.lock()
		defer dl.unlock()
		if dl.closedOrErr() != nil {
			return c.id, err // see Carryover
		}
		c.close()
		return 0, err
	}
	return c.id, err
}

func (dl *delivering) CloseConsumer(id backend.ConsumerID) error {
	return dl.endConsumer(id, func(c *consumer) {
		c.ResumeKey = "" // It is not coming back.
	})
}

func (dl *delivering) AbandonConsumer(id backend.ConsumerID) error {
	return dl.endConsumer(id, (*consumer).abandon)
}

// endConsumer calls prepare, and closes the consumer in steps.
func (dl *delivering) endConsumer(id backend.ConsumerID, prepare func(*consumer)) error {
	ctx := context.Background()
	err := dl.call(ctx, func() (*journal.Commit, error) {
		c := dl.consumers[id]
		if c == nil {
			return nil, nil
		}
		prepare(c)
		c.stop()
		var last journal.Ticket
		for n := 1; len(c.members) > 0; n++ {
			s := c.members[len(c.members)-1].subscription
			last = max(last, c.leaveLast())
			s.savePushConsumers()
			if n%stepCount == 0 {
				if err := dl.await(ctx, dl.backpressure()); err != nil {
					return nil, err
				}
			}
		}
		return dl.journal.Demand(last, dl.cfg.Confirm), nil
	})
	if errors.Is(err, errs.ErrOutcomeUnknown) {
		return err
	}
	return nil // a broker that has stopped has no consumers
}

func (c *consumer) close() {
	c.stop()
	for len(c.members) > 0 {
		c.leaveLast()
	}
}

// stop makes the consumer refuse all calls.
func (c *consumer) stop() {
	e := c.engine
	c.closed, c.paused = true, true
	for c.first != nil {
		c.dequeue(c.first)
	}
	e.delivering.removePeer(c)
	e.alarms.cancel(&c.throttle.alarm)
	e.alarms.cancel(&c.leases.alarm)
	c.wakeAll()
	delete(e.delivering.consumers, c.id)
}

// leaveLast takes a consumer that has stopped out of a subscription. It returns the batch that stores its progress there.
func (c *consumer) leaveLast() journal.Ticket {
	m := c.members[len(c.members)-1]
	s := m.subscription
	m.leave()
	if c.Broadcast && c.ResumeKey == "" {
		s.unsubscribe()
		return c.engine.journal.Ticket()
	}
	if s.absent() {
		s.beginAbsence()
	}
	if c.Kind == backend.Push {
		s.ReleaseAll(uint64(c.id))
	}
	if !c.died {
		s.retireFilter(m.filter.Filter)
	}
	s.reviewFilters()
	s.changed()
	s.saved()
	return s.SavedIn()
}
