package router

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// consumer is open on each shard that carries one of its topics, as a part. While it has had only one, its calls go there as
// they are. From the second on it never waits in a call that leases: it asks each shard to say when it is Ready, and then takes.
type consumer struct {
	router *Router
	spec   backend.ConsumerSpec
	// firstTopic is the only one of a pull consumer.
	firstTopic string
	life       context.Context
	end        context.CancelCauseFunc

	joining chan struct{}            // a lock, for the topics and for opening parts
	topics  map[string]*subscription // by name

	mu        sync.Mutex
	parts     []*part
	added     chan struct{}                      // closed and replaced when a part is
	changed   chan struct{}                      // likewise, and when one fails or may have messages
	direct    map[<-chan struct{}]*directContext // nil once it has had several parts
	turn      int                                // the part to ask first
	reviewing bool                               // its goroutine runs
	outdated  bool                               // That has to look again.
	feed
}

// subscription is one of a consumer's topics.
type subscription struct {
	backend.Subscription
	identity uint32 // of the topic, or zero if that is not known
	joined   []int
	// absent has the shards that were out of reach when a broadcast consumer subscribed, and since is that time.
	absent []int
	since  int64
}

// part is a consumer on one shard. The consumer's lock guards all but its first fields.
type part struct {
	backend.Shard
	number int
	id     backend.ConsumerID

	idle     bool  // It has had nothing, and a call of Ready waits.
	failure  error // why it cannot receive, until its subscriptions change
	lost     bool  // Its subscriptions are gone, which has been logged.
	fetching bool
	polled   bool // since the last CommitPolled
}

var errConsumerClosed = fmt.Errorf("the consumer is %w", errs.ErrClosed)

var kindNames = map[backend.ConsumerKind]string{backend.Simple: "simple", backend.Push: "push", backend.Pull: "pull", backend.QueueConsumer: "reader"}

func (r *Router) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	count, err := r.dir.Count(ctx)
	if err != nil {
		return 0, err
	}
	if spec.Name == "" && count > 1 { // Each shard would give it another.
		spec.Name = kindNames[spec.Kind] + "-" + strings.ToLower(rand.Text()[:6])
	}
	if spec.Kind == backend.Push && spec.Broadcast && spec.ResumeKey == "" { // Its gates find it by that.
		spec.ResumeKey = rand.Text()
	}
	c := &consumer{
		router: r, spec: spec, firstTopic: first.Topic, joining: make(chan struct{}, 1), topics: map[string]*subscription{},
		added: make(chan struct{}), changed: make(chan struct{}), direct: map[<-chan struct{}]*directContext{},
	}
	c.pacer = pace.New(r.cfg.Clock, spec.RateLimit)
	c.life, c.end = context.WithCancelCause(r.life)
	if err := c.subscribe(ctx, first); err != nil {
		return 0, errors.Join(err, c.close(backend.Shard.CloseConsumer))
	}
	r.mu.Lock()
	r.lastConsumer++
	id := r.lastConsumer
	r.consumers[id] = c
	r.mu.Unlock()
	c.review()
	return id, nil
}

func (r *Router) consumer(id backend.ConsumerID) (*consumer, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if c := r.consumers[id]; c != nil {
		return c, nil
	}
	return nil, cmp.Or(r.Err(), errConsumerClosed)
}

func (r *Router) Subscribe(ctx context.Context, id backend.ConsumerID, sub backend.Subscription) error {
	c, err := r.consumer(id)
	if err != nil {
		return err
	}
	defer c.review()
	return c.subscribe(ctx, sub)
}

// lock takes the joining lock, and returns what lets go of it.
func (c *consumer) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case c.joining <- struct{}{}:
		return func() { <-c.joining }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.life.Done():
		return nil, context.Cause(c.life)
	}
}

func (c *consumer) subscribe(ctx context.Context, sub backend.Subscription) error {
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	s := &subscription{Subscription: sub}
	s.since, _ = c.router.cfg.Clock.Read()
	var mu sync.Mutex
	isNew := func(t *directory.Topic) bool { return !c.spec.Broadcast && !t.Subscribes(c.spec.Group) }
	t, err := c.router.subscribe(ctx, sub.Topic, isNew, func(ctx context.Context, t *directory.Topic, n int) error {
		err := c.join(ctx, n, onPart(t, n, sub))
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			s.joined = append(s.joined, n)
		} else {
			s.absent = append(s.absent, n)
		}
		return err
	})
	if err == nil {
		s.identity, c.topics[sub.Topic] = t.Identity(), s
	}
	return err
}

// join subscribes the consumer on one shard. The caller holds the joining lock, and makes one call at a time for each shard.
func (c *consumer) join(ctx context.Context, shard int, sub backend.Subscription) (err error) {
	p := c.partOn(shard)
	isNew := p == nil
	if isNew {
		p = &part{Shard: c.router.dir.Shard(shard), number: shard}
		p.id, err = p.OpenConsumer(ctx, c.spec, sub)
	} else {
		err = p.Subscribe(ctx, p.id, sub)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	closed := c.life.Err() != nil
	if isNew && !closed {
		c.addPart(p)
	}
	p.failure = nil
	c.signal()
	c.mu.Unlock()
	if isNew && closed {
		return errors.Join(context.Cause(c.life), p.CloseConsumer(p.id))
	}
	return nil
}

// addPart needs the lock. The second part calls back those who wait on the first.
func (c *consumer) addPart(p *part) {
	c.parts = append(slices.Clip(c.parts), p)
	close(c.added)
	c.added = make(chan struct{})
	if len(c.parts) > 1 {
		for _, d := range c.direct {
			d.cancel()
		}
		c.direct = nil
	}
}

// partOn returns nil if the consumer is not open on the shard.
func (c *consumer) partOn(shard int) *part {
	parts, _ := c.snapshot()
	if i := slices.IndexFunc(parts, func(p *part) bool { return p.number == shard }); i >= 0 {
		return parts[i]
	}
	return nil
}

// snapshot returns the parts, and a channel that is closed once there is another.
func (c *consumer) snapshot() ([]*part, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.parts, c.added
}

// signal follows a change to the parts. It needs the lock.
func (c *consumer) signal() {
	close(c.changed)
	c.changed = make(chan struct{})
	c.pump()
}

func (r *Router) CloseConsumer(id backend.ConsumerID) error {
	return r.endConsumer(id, backend.Shard.CloseConsumer)
}

func (r *Router) AbandonConsumer(id backend.ConsumerID) error {
	return r.endConsumer(id, backend.Shard.AbandonConsumer)
}

func (r *Router) endConsumer(id backend.ConsumerID, end func(backend.Shard, backend.ConsumerID) error) error {
	c, err := r.consumer(id)
	if err != nil {
		return nil
	}
	err = c.close(end)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.consumers, id)
	return err
}

func (c *consumer) close(end func(backend.Shard, backend.ConsumerID) error) error {
	c.mu.Lock()
	c.end(errConsumerClosed)
	parts := c.parts
	c.mu.Unlock()
	return errors.Join(directory.Each(parts, func(_ int, p *part) error { return end(p.Shard, p.id) })...)
}
