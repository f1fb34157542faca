package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/errs"
)

// consumer is an open consumer handle.
type consumer struct {
	backend.ConsumerSpec
	id       backend.ConsumerID
	engine   *Engine
	members  []*member
	started  bool // a push consumer has asked for a message
	returned bool // it has been open before, in another session
	retrying bool // its last receive has had a retry
	closed   bool
	died     bool                    // its process has
	lost     error                   // why it last lost a subscription
	followed map[string]memberFilter // by topic, the subscriptions that went with a deleted topic
	leases   leaseWatch
	waitState
	throttle
}

var errConsumerClosed = fmt.Errorf("the consumer is %w", errs.ErrClosed)

var kindNames = map[backend.ConsumerKind]string{backend.Simple: "simple", backend.Push: "push", backend.Pull: "pull", backend.Reader: "reader"}

// pulls reports whether the consumer commits offsets instead of settling leases.
func (c *consumer) pulls() bool { return c.Kind == backend.Pull || c.Kind == backend.Reader }

func (e *Engine) findConsumer(id backend.ConsumerID) (*consumer, error) {
	if c := e.consumers[id]; c != nil {
		return c, nil
	}
	return nil, errConsumerClosed
}

// refusal returns why the consumer cannot receive, or nil.
func (c *consumer) refusal() error {
	switch {
	case c.closed:
		return errConsumerClosed
	case len(c.members) == 0:
		return c.lost
	case c.Kind == backend.Push: // it has nobody to tell, so it waits
		return nil
	}
	for _, m := range c.members {
		if m.subscription.denial() == nil {
			return nil
		}
	}
	return c.members[0].subscription.denial()
}

func (e *Engine) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	f, err := compile(first.Filter)
	c := &consumer{ConsumerSpec: spec, engine: e}
	c.pacer, c.throttle.alarm.ring = pace.New(e.cfg.Clock, spec.RateLimit), c.endPause
	err = e.call(ctx, func() (*journal.Commit, error) {
		if err := e.loadStart(ctx, first); err != nil {
			return nil, err
		}
		if err := cmp.Or(checkGroupName(spec.Group), checkConsumerName(spec.Name), checkResumeKey(spec), err, c.checkJoin(first, f)); err != nil {
			return nil, err
		}
		e.lastConsumer++
		c.id, e.consumers[e.lastConsumer] = e.lastConsumer, c
		if c.Name == "" {
			c.Name = fmt.Sprintf("%s-%d", kindNames[c.Kind], c.id)
		}
		e.enrol(c)
		return c.join(first, f), nil
	})
	if err != nil && c.id != 0 {
		e.lock()
		defer e.unlock()
		if e.refusal() != nil {
			return c.id, err // see Legacy
		}
		c.close()
		return 0, err
	}
	return c.id, err
}

func (e *Engine) CloseConsumer(id backend.ConsumerID) error {
	return e.endConsumer(id, func(c *consumer) {
		c.ResumeKey = "" // It is not coming back.
	})
}

func (e *Engine) AbandonConsumer(id backend.ConsumerID) error {
	return e.endConsumer(id, (*consumer).abandon)
}

// endConsumer calls prepare, and closes the consumer in steps.
func (e *Engine) endConsumer(id backend.ConsumerID, prepare func(*consumer)) error {
	ctx := context.Background()
	err := e.call(ctx, func() (*journal.Commit, error) {
		c := e.consumers[id]
		if c == nil {
			return nil, nil
		}
		prepare(c)
		c.stop()
		var last journal.Ticket
		for n := 1; len(c.members) > 0; n++ {
			s := c.members[len(c.members)-1].subscription
			last = max(last, c.leaveLast())
			s.notePushers()
			if n%stepCount == 0 {
				if err := e.await(ctx, e.backpressure()); err != nil {
					return nil, err
				}
			}
		}
		return e.journal.Demand(last, e.cfg.Confirm), nil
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
	e.strike(c)
	e.alarms.cancel(&c.throttle.alarm)
	e.alarms.cancel(&c.leases.alarm)
	c.wakeAll()
	delete(e.consumers, c.id)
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
		s.awaitReturn()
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
	return s.savedIn
}
