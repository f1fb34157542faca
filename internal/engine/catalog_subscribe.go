package engine

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
)

// SubscribeGroup does to the catalog what a consumer's arrival would, but adds no member, so no queue changes its owner.
func (cat *catalog) SubscribeGroup(ctx context.Context, group string, sub backend.Subscription) error {
	f, filterErr := rules.Compile(sub.Filter)
	own := memberFilter{sub.Filter, f}
	c := &consumer{ConsumerSpec: backend.ConsumerSpec{Group: group}, engine: cat.engine} // It is never opened.
	return cat.change(ctx, func() error {
		if err := cmp.Or(rules.CheckGroupName(group), filterErr); err != nil {
			return err
		}
		if err := cat.engine.delivering.loadStartMayUnlock(ctx, sub); err != nil {
			return err
		}
		if s := c.subscriptionTo(cat.topics[sub.Topic]); s != nil {
			return s.offerFilter(c, own)
		}
		if err := c.checkJoin(sub, f); err != nil {
			return err
		}
		t := cat.topics[sub.Topic]
		if t == nil {
			t = cat.storeTopic(sub.Topic, rules.TopicDefaults(sub.Topic))
			defer t.resubscribeFollowers() // Those of this group have to find its subscription.
		}
		s := c.subscribe(cat.useGroup(group), t, sub.Start, own)
		s.def.Unread = true
		s.saveDef()
		t.scheduleSweep()
		t.watchUnattended()
		return nil
	})
}

// offerFilter puts a filter in force that no member need have.
func (s *subscription) offerFilter(c *consumer, f memberFilter) error {
	if s.filters.inForce.Index(f.Filter) >= 0 {
		return nil
	}
	if err := s.checkFilter(c, f.Filter); err != nil {
		return err
	}
	s.addFilter(f)
	s.topic.scheduleSweep()
	return nil
}

// mayBecomePull reports whether the subscription is only a position so far, as SubscribeGroup leaves it. Its floors are
// then what a pull consumer would have committed.
func (s *subscription) mayBecomePull() bool {
	return s.def.Unread && s.Pending() == 0 && s.Frontier() == s.Cursor()
}

// admitFirst precedes the arrival of a subscription's first consumer, whose kind it takes on.
func (s *subscription) admitFirst(c *consumer) {
	s.topic.endWaits(s) // Their callers look again, and then wait as that kind needs.
	s.def.Unread, s.def.Pull = false, c.pulls()
	s.saveDef()
	s.reconfigure()
}
