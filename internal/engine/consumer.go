package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/filter"
	"github.com/pocketmq/mq/internal/journal"
	"github.com/pocketmq/mq/internal/pace"
)

// consumer is an open consumer handle.
type consumer struct {
	backend.ConsumerSpec
	id       backend.ConsumerID
	engine   *Engine
	members  []*member
	started  bool // a push consumer has asked for a message
	returned bool // it has been open before, in another session
	closed   bool
	lost     error // why it last lost a subscription
	waitState
	throttle
}

// member is a consumer's part in one subscription.
type member struct {
	consumer     *consumer
	subscription *subscription
	queued       bool // in the consumer's list of members that may have work
	next         *member
	reader       // of a pull consumer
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

// OpenConsumer implements backend.Consuming.
func (e *Engine) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	f, err := compile(first.Filter)
	c := &consumer{ConsumerSpec: spec, engine: e}
	c.pacer, c.throttle.alarm.ring = pace.New(e.cfg.Clock, spec.RateLimit), c.endPause
	err = e.call(ctx, func() (*journal.Commit, error) {
		if err := cmp.Or(checkGroupName(spec.Group), checkConsumerName(spec.Name), err, c.checkJoin(first, f)); err != nil {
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
		if e.refusal() == nil {
			c.close()
		}
		e.mu.Unlock()
		return 0, err
	}
	return c.id, err
}

// Subscribe implements backend.Consuming.
func (e *Engine) Subscribe(ctx context.Context, id backend.ConsumerID, sub backend.Subscription) error {
	f, filterErr := compile(sub.Filter)
	return e.call(ctx, func() (*journal.Commit, error) {
		c, err := e.findConsumer(id)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(filterErr, c.checkJoin(sub, f)); err != nil {
			return nil, err
		}
		return c.join(sub, f), nil
	})
}

// subscriptionTo returns the subscription that the consumer would use for a topic, or nil.
func (c *consumer) subscriptionTo(t *topic) *subscription {
	if !c.Broadcast {
		return t.subscriptionOf(c.engine.groups[c.Group])
	}
	for _, m := range c.members {
		if m.subscription.topic == t {
			return m.subscription
		}
	}
	return nil
}

func (c *consumer) checkJoin(sub backend.Subscription, f filter.Filter) error {
	t := c.engine.topics[sub.Topic]
	if t == nil && !c.ownsRetryTopic(sub.Topic) {
		if err := c.engine.checkUsable(sub.Topic); err != nil {
			return err
		}
	}
	s := c.subscriptionTo(t)
	if s == nil {
		return checkPosition(t, sub.Topic, sub.Start)
	}
	if s.def.Pull != c.pulls() {
		return fmt.Errorf("%w: group %q cannot read topic %q with both pull consumers and others; unsubscribe it first, or use another group",
			errs.ErrConflict, c.Group, t.Name)
	}
	if s.def.Pull && len(s.members) > 0 && s.members[0].consumer.Kind != c.Kind {
		return fmt.Errorf("%w: group %q cannot read topic %q with pull consumers and RocketMQ 4 clients at once; close the others first, or use another group",
			errs.ErrConflict, c.Group, t.Name)
	}
	shared := slices.ContainsFunc(s.members, func(m *member) bool { return m.consumer != c })
	if shared && f.Canonical != s.filter.Canonical {
		return fmt.Errorf("%w: another consumer of group %q reads topic %q with the filter %.80q; close it first, or use another group",
			errs.ErrConflict, c.Group, t.Name, cmp.Or(s.def.Filter.Expr, "*"))
	}
	return nil
}

// join makes the consumer a member of a subscription that checkJoin has accepted.
func (c *consumer) join(sub backend.Subscription, f filter.Filter) *journal.Commit {
	e := c.engine
	isNew := e.groups[c.Group] == nil
	g, t := e.useGroup(c.Group), e.useTopic(sub.Topic)
	if cfg := g.Config; isNew && c.Foreign {
		cfg.Order = delivery.Unordered
		g.configure(cfg)
	}
	s := c.subscriptionTo(t)
	switch {
	case s == nil:
		s = c.subscribe(g, t, sub, f)
	case f.Canonical != s.filter.Canonical:
		s.def.Filter, s.filter = sub.Filter, f
		s.saveDef()
		s.reconfigure()
	}
	if !slices.ContainsFunc(s.members, func(m *member) bool { return m.consumer == c }) {
		m := &member{consumer: c, subscription: s}
		c.members, s.members = append(c.members, m), append(s.members, m)
		t.consumers++
		s.rebalance()
	}
	s.notePushers()
	s.notify()
	return s.saved()
}

func (c *consumer) subscribe(g *group, t *topic, sub backend.Subscription, f filter.Filter) *subscription {
	start := backend.Earliest
	if c.Broadcast {
		start = backend.Latest
	} else if !t.subscribed() {
		t.log.Abandoned()
		t.log.Unmark(0) // nothing has counted as consumed, although no sweep may have seen that
	}
	sub.Start.Kind = cmp.Or(sub.Start.Kind, start)
	s := c.engine.addSubscription(subscriptionDef{
		ID: c.engine.newID(), Group: g.ID, Topic: t.ID, Filter: sub.Filter, Start: sub.Start,
		Pull: c.pulls(), Broadcast: c.Broadcast,
	}, g, t, f)
	s.Reset(t.locate(sub.Start))
	s.moved()
	s.saveDef()
	return s
}

func (m *member) leave() {
	c, s := m.consumer, m.subscription
	c.members, s.members = without(c.members, m), without(s.members, m)
	c.dequeue(m)
	if s.topic.consumers--; len(s.members) == 0 {
		s.readerState = readerState{}
	}
	s.rebalance()
}

// CloseConsumer implements backend.Consuming.
func (e *Engine) CloseConsumer(id backend.ConsumerID) error {
	return e.endConsumer(id, (*consumer).close)
}

// AbandonConsumer implements backend.Consuming.
func (e *Engine) AbandonConsumer(id backend.ConsumerID) error {
	return e.endConsumer(id, (*consumer).abandon)
}

func (e *Engine) endConsumer(id backend.ConsumerID, end func(*consumer) *journal.Commit) error {
	err := e.call(context.Background(), func() (*journal.Commit, error) {
		if c := e.consumers[id]; c != nil {
			members, commit := slices.Clone(c.members), end(c)
			for _, m := range members {
				m.subscription.notePushers()
			}
			return commit, nil
		}
		return nil, nil
	})
	if errors.Is(err, errs.ErrOutcomeUnknown) {
		return err
	}
	return nil // a broker that has stopped has no consumers
}

// close returns the commit that stores the last of the consumer's progress.
func (c *consumer) close() *journal.Commit {
	e := c.engine
	var last journal.Ticket
	for _, m := range slices.Clone(c.members) {
		s := m.subscription
		m.leave()
		if c.Broadcast {
			s.unsubscribe()
			last = e.journal.Ticket()
			continue
		}
		if c.Kind == backend.Push {
			s.ReleaseAll(uint64(c.id))
		}
		s.changed()
		s.saved()
		last = max(last, s.savedIn)
	}
	c.closed = true
	e.strike(c)
	e.alarms.cancel(&c.throttle.alarm)
	c.wakeAll()
	delete(e.consumers, c.id)
	return e.journal.Demand(last, e.cfg.Confirm)
}
