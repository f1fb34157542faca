package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// member is a consumer's part in one subscription.
type member struct {
	consumer       *consumer
	subscription   *subscription
	filter         memberFilter
	queued         bool // in the consumer's list of members that may have work
	previous, next *member
	pollState      // of a pull consumer
}

func (dl *delivering) Subscribe(ctx context.Context, id backend.ConsumerID, sub backend.Subscription) error {
	f, filterErr := rules.Compile(sub.Filter)
	return dl.call(ctx, func() (*journal.Commit, error) {
		if err := dl.loadStartMayUnlock(ctx, sub); err != nil {
			return nil, err
		}
		c, err := dl.findConsumer(id)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(filterErr, c.checkJoin(sub, f)); err != nil {
			return nil, err
		}
		return c.join(sub, f), nil
	})
}

// loadStartMayUnlock may let go of the lock, to load what a new subscription needs to find its start.
func (dl *delivering) loadStartMayUnlock(ctx context.Context, sub backend.Subscription) error {
	return dl.loadMayUnlock(ctx, func() {
		if t := dl.catalog.topics[sub.Topic]; t != nil && checkPosition(t, t.Name, sub.Start) == nil {
			t.locate(sub.Start)
		}
	})
}

// subscriptionTo returns the subscription that the consumer would use for a topic, or nil.
func (c *consumer) subscriptionTo(t *topic) *subscription {
	if !c.Broadcast {
		return t.subscriptionOf(c.engine.catalog.groups[c.Group])
	}
	if t == nil {
		return nil
	}
	for _, s := range t.subscriptions {
		if s.def.Broadcast && slices.ContainsFunc(s.members, func(m *member) bool { return m.consumer == c }) {
			return s
		}
	}
	return c.resumable(t)
}

func (c *consumer) checkJoin(sub backend.Subscription, f filter.Filter) error {
	t := c.engine.catalog.topics[sub.Topic]
	if t == nil && !c.ownsRetryTopic(sub.Topic) {
		if err := c.engine.catalog.checkUsable(sub.Topic); err != nil {
			return err
		}
	}
	s := c.subscriptionTo(t)
	if s == nil && sub.Resume && c.ResumeKey != "" {
		return placeLost(sub.Topic)
	}
	if s == nil {
		return cmp.Or(c.engine.checkStart(sub.Start), checkPosition(t, sub.Topic, sub.Start))
	}
	if s.def.Pull != c.pulls() && !s.mayBecomePull() {
		return fmt.Errorf("%w: group %q cannot read topic %q with both pull consumers and others; unsubscribe it first, or use another group",
			errs.ErrConflict, c.Group, t.Name)
	}
	if s.def.Pull && len(s.members) > 0 && s.members[0].consumer.Kind != c.Kind {
		return fmt.Errorf("%w: group %q cannot read topic %q with pull consumers and RocketMQ 4 clients at once; close the others first, or use another group",
			errs.ErrConflict, c.Group, t.Name)
	}
	return s.checkFilter(c, f)
}

// join makes the consumer a member of a subscription that checkJoin has accepted.
func (c *consumer) join(sub backend.Subscription, f filter.Filter) *journal.Commit {
	e := c.engine
	isNew := e.catalog.groups[c.Group] == nil
	g, t := e.catalog.useGroup(c.Group), e.catalog.topics[sub.Topic]
	if t == nil {
		t = e.catalog.storeTopic(sub.Topic, rules.TopicDefaults(sub.Topic))
		defer t.resubscribeFollowers() // They have not been checked against this consumer.
	}
	if cfg := g.Config; isNew && c.Foreign {
		cfg.Order = mqtype.OrderNone
		g.configure(cfg)
	}
	own := memberFilter{sub.Filter, f}
	s := c.subscriptionTo(t)
	if s == nil {
		s = c.subscribe(g, t, sub.Start, own)
	} else if s.def.Unread {
		s.admitFirst(c)
	}
	return c.enter(s, own)
}

// enter makes the consumer a member of a subscription that exists, or changes its filter there.
func (c *consumer) enter(s *subscription, own memberFilter) *journal.Commit {
	e, t := c.engine, s.topic
	i := slices.IndexFunc(s.members, func(m *member) bool { return m.consumer == c })
	if i < 0 {
		i = len(s.members)
		m := &member{consumer: c, subscription: s, filter: own}
		m.activeAt = s.Now().Steady
		c.members = append(c.members, m)
		s.members = append(s.members, m)
		t.consumers++
		e.alarms.cancel(&s.absenceAlarm)
	}
	former := s.members[i].filter
	s.members[i].filter = own
	s.addFilter(own)
	s.retireFilter(former.Filter)
	s.rebalance()
	t.scheduleSweep()
	s.savePushConsumers()
	if s.def.Gated {
		e.noteChore()
	}
	s.notify()
	return s.saved()
}

func (c *consumer) subscribe(g *group, t *topic, start backend.Position, f memberFilter) *subscription {
	byDefault := backend.Earliest
	if c.Broadcast {
		byDefault = backend.Latest
	} else if !t.subscribed() {
		t.log.ReviewKept()
		t.log.RewindCheckpoints(0) // nothing has counted as consumed, although no sweep may have seen that
	}
	start.Kind = cmp.Or(start.Kind, byDefault)
	s := c.engine.catalog.addSubscription(stored.Subscription{
		ID: c.engine.catalog.newID(), Group: g.ID, Topic: t.ID, Filter: f.source, Start: start,
		Pull: c.pulls(), Broadcast: c.Broadcast, ResumeKey: c.ResumeKey,
	}, g, t, []filterVersion{versionOfFilter(f)})
	s.peeked = c.peeks()
	s.move(allQueues, func() { s.Begin(t.locate(start)) })
	if !s.peeked {
		t.noteSubscriber()
	}
	return s
}

func (m *member) leave() {
	c, s := m.consumer, m.subscription
	c.members = without(c.members, m)
	s.members = without(s.members, m)
	c.dequeue(m)
	s.topic.consumers--
	s.leftAt = s.Now().Steady
	if len(s.members) == 0 {
		s.queueState = queueState{}
		s.topic.watchUnattended()
	}
	s.rebalance()
}
