package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// review has the consumer catch up with its topics, in the background: it joins the shards that they have gained, and those that
// were out of reach.
func (c *consumer) review() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.router.dir.Known() <= 1 {
		return
	}
	c.outdated = true
	if !c.reviewing {
		c.reviewing = c.router.spawn(c.keepReviewing)
	}
}

func (c *consumer) keepReviewing() {
	brief := backend.WithPatience(c.life, directory.Brief)
	for tries := 0; c.takeOutdated(); {
		if _, err := c.catchUp(brief); err != nil {
			tries++
			directory.Sleep(c.life, directory.Backoff(tries))
			c.review()
		}
	}
}

// takeOutdated reports whether there is work. If not, the goroutine has to end. A part that has failed gets another try, since its
// topic may have changed.
func (c *consumer) takeOutdated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reviewing = c.outdated && c.life.Err() == nil
	c.outdated = false
	if c.reviewing && slices.ContainsFunc(c.parts, func(p *part) bool { return p.failure != nil }) {
		for _, p := range c.parts {
			p.failure = nil
		}
		c.signal()
	}
	return c.reviewing
}

// catchUp reports whether it has joined any shard.
func (c *consumer) catchUp(ctx context.Context) (joined bool, err error) {
	unlock, err := c.lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	for _, s := range c.topics {
		more, failure := c.catchUpWith(ctx, s)
		joined, err = joined || more, cmp.Or(err, failure)
	}
	return joined, err
}

func (c *consumer) catchUpWith(ctx context.Context, s *subscription) (joined bool, err error) {
	dir := c.router.dir
	lacks := func(n int) bool { return !slices.Contains(s.joined, n) }
	t, err := dir.Lookup(ctx, s.Topic)
	if err != nil || !t.Exists {
		return false, err
	}
	s.identity = cmp.Or(s.identity, t.Identity())
	if s.identity == t.Identity() && !slices.ContainsFunc(t.Route.Shards, lacks) {
		return false, nil
	}
	t, err = dir.Fetch(ctx, s.Topic)
	if err != nil || !t.Exists {
		return false, err
	}
	wanted := c.spec.Broadcast || t.Subscribes(c.spec.Group)
	if s.identity != t.Identity() {
		wanted, err = c.follows(ctx)
		s.joined, s.absent = nil, nil
	}
	if err == nil && !wanted {
		delete(c.topics, s.Topic)
	}
	if err != nil || !wanted {
		return false, err
	}
	shards := slices.DeleteFunc(slices.Clone(t.Route.Shards), func(n int) bool { return !lacks(n) })
	failures := directory.Each(shards, func(_, n int) error { return c.joinLate(ctx, s, n) })
	for i, failure := range failures {
		if failure == nil {
			s.identity, s.joined, joined = t.Identity(), append(s.joined, shards[i]), true
		}
	}
	return joined, cmp.Or(failures...)
}

// follows reports whether the consumer reads a topic that has been deleted and made again, as an engine would decide.
func (c *consumer) follows(ctx context.Context) (bool, error) {
	if c.spec.Foreign || c.spec.Kind == backend.Push && len(c.topics) == 1 {
		return false, nil
	}
	_, err := c.router.dir.Shard(0).Group(ctx, c.spec.Group)
	if errors.Is(err, errs.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// joinLate misses nothing that a shard has been sent since the consumer subscribed.
func (c *consumer) joinLate(ctx context.Context, s *subscription, shard int) error {
	sub := backend.Subscription{Topic: s.Topic, Filter: s.Filter, Start: backend.Position{Kind: backend.Earliest}}
	if !c.spec.Broadcast || !slices.Contains(s.absent, shard) {
		return c.join(ctx, shard, sub)
	}
	switch s.Start.Kind {
	case backend.AtTime:
		sub.Start = s.Start
	case 0, backend.Latest:
		sub.Start = backend.Position{Kind: backend.AtTime, Time: s.since}
	}
	err := c.join(ctx, shard, sub)
	if errors.Is(err, errs.ErrInvalid) { // This machine's clock is far ahead.
		sub.Start = backend.Position{Kind: backend.Latest}
		return c.join(ctx, shard, sub)
	}
	return err
}

// recover is for a call that has found all of the consumer's subscriptions deleted. It reports whether a topic is back.
func (c *consumer) recover(ctx context.Context, err error) bool {
	if !errors.Is(err, errs.ErrNotFound) || c.router.dir.Known() <= 1 {
		return false
	}
	joined, _ := c.catchUp(ctx) // The call has its error.
	return joined
}

// partFor returns the part that has one of a topic's queues.
func (c *consumer) partFor(ctx context.Context, topic string, queue int) (*part, error) {
	dir := c.router.dir
	t, err := dir.Lookup(ctx, topic)
	if err == nil && len(t.Route.Queues) > 0 && queue >= len(t.Route.Queues) {
		t, err = dir.Fetch(ctx, topic)
	}
	if err != nil {
		return nil, err
	}
	shard := t.Route.ShardOfQueue(queue)
	if p := c.partOn(shard); p != nil {
		return p, nil
	}
	_, err = c.catchUp(backend.WithPatience(ctx, directory.Brief))
	if p := c.partOn(shard); p != nil {
		return p, nil
	}
	return nil, cmp.Or(err, fmt.Errorf("the consumer's subscription to topic %.127q was %w", topic, errs.ErrNotFound))
}
