package remoting

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
)

const (
	maxGroups = 256  // of each kind, on one connection
	maxTopics = 1024 // of one consumer

	rejoinTime = time.Second // real time
)

// membership is a connection's part in a consumer group.
type membership struct {
	spec          backend.ConsumerSpec
	declared      map[string]backend.Filter // by topic, from the last heartbeat
	consumer      *consumer                 // nil while the broker refuses it
	rejoining     atomic.Bool               // its client is about to be told to try again
	announced     bool                      // its client has been told to rebalance
	from          string                    // where a new subscription starts, from the last heartbeat
	pendingStarts map[string]*pendingStart  // by topic
}

// isProvisional is true while a client only pulls, for a group that has no subscription, and has sent no heartbeat. That
// may be a broadcast consumer, so it is served as one, which leaves nothing behind and consumes nothing.
func (m *membership) isProvisional() bool { return m.declared == nil && m.spec.Broadcast }

// consumer is a queue consumer that is open in the broker.
type consumer struct {
	backend.ConsumerSpec
	id   backend.ConsumerID
	life context.Context
	end  context.CancelFunc

	mu       sync.Mutex
	topics   map[string]backend.Filter
	progress map[queueName]progress
}

func consumerSpec(group, name string) backend.ConsumerSpec {
	return backend.ConsumerSpec{Group: group, Name: name, Kind: backend.QueueConsumer, Foreign: true}
}

func retryTopic(group string) string { return backend.RetryPrefix + group }

// filter reports whether the consumer, which may be nil, has subscribed to a topic.
func (r *consumer) filter(topic string) (f backend.Filter, ok bool) {
	if r == nil {
		return f, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f, ok = r.topics[topic]
	return f, ok
}

// forget makes the next use of a topic subscribe again.
func (r *consumer) forget(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.topics, topic)
}

// failed notes what an error says about the consumer, and returns it.
func (r *consumer) failed(topic string, err error) error {
	if errors.Is(err, errs.ErrNotFound) {
		r.forget(topic)
	} else if errors.Is(err, errs.ErrClosed) {
		r.end()
	}
	return err
}

// join subscribes to what the client has declared. A new member joins with all of its topics or not at all, or it
// would be given queues that it cannot read. But nobody can read a topic whose shards are down, so that waits for its next use.
func (c *conn) join(ctx context.Context, m *membership) (err error) {
	if m.consumer != nil && m.consumer.life.Err() != nil {
		c.closeConsumer(m)
	}
	isNew := m.consumer == nil
	topics := slices.Sorted(maps.Keys(m.declared))
	if i := slices.Index(topics, retryTopic(m.spec.Group)); i >= 0 { // last, so that a refusal leaves none behind
		topics = append(slices.Delete(topics, i, i+1), retryTopic(m.spec.Group))
	}
	var down error
	for _, topic := range topics {
		if _, ok := m.consumer.filter(topic); ok {
			continue
		}
		failure := c.subscribe(ctx, m, topic, m.declared[topic])
		if c.host.IsShardDown(failure) {
			down = failure
			continue
		}
		err = cmp.Or(err, failure)
		if err != nil && isNew {
			c.closeConsumer(m)
			break
		}
	}
	if m.consumer == nil && errors.Is(err, errs.ErrConflict) {
		c.rejoinSoon(m)
	}
	if m.consumer == nil {
		return cmp.Or(err, down)
	}
	c.announce(m)
	return err
}

// rejoinSoon has a client rebalance, and so try again, whom the group's other members keep out. In a deploy they are about
// to leave, and on its own it would try only every 20 s.
func (c *conn) rejoinSoon(m *membership) {
	if m.rejoining.Swap(true) {
		return
	}
	group := m.spec.Group
	c.tasks.Go(func() {
		select {
		case <-time.After(rejoinTime):
			m.rejoining.Store(false)
			c.rebalance(group)
		case <-c.life.Done():
		}
	})
}

func (c *conn) subscribe(ctx context.Context, m *membership, topic string, f backend.Filter) error {
	if len(topic) > maxTopicName && topic != retryTopic(m.spec.Group) {
		return errs.Invalid("topic %.64q has a name of %d bytes, and this protocol has room for %d", topic, len(topic), maxTopicName)
	}
	start, awaitsTime, err := c.startFor(ctx, m, topic)
	err = cmp.Or(checkFilter(f), err)
	sub := backend.Subscription{Topic: topic, Filter: f, Start: start}
	switch {
	case err != nil:
	case m.consumer == nil:
		err = c.openConsumer(ctx, m, sub)
	case !m.consumer.hasRoomFor(topic):
		err = tooMany("topics for one consumer", maxTopics)
	default:
		err = m.consumer.failed(topic, c.host.Subscribe(ctx, m.consumer.id, sub))
	}
	if err != nil {
		return err
	}
	if awaitsTime {
		m.pendingStarts[topic] = &pendingStart{until: time.Now().Add(startTimeWait)}
	}
	m.consumer.mu.Lock()
	defer m.consumer.mu.Unlock()
	m.consumer.topics[topic] = f
	return nil
}

func (r *consumer) hasRoomFor(topic string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, has := r.topics[topic]
	return has || len(r.topics) <= maxTopics // the retry topic is one more
}

func (c *conn) openConsumer(ctx context.Context, m *membership, first backend.Subscription) error {
	id, err := c.host.OpenConsumer(ctx, m.spec, first)
	if errors.Is(err, errs.ErrNotFound) {
		if _, noRoute := c.host.Route(ctx, first.Topic); noRoute == nil {
			return codedError{codeNoGroup, err}
		}
	}
	if err != nil {
		return err
	}
	r := &consumer{ConsumerSpec: m.spec, id: id, topics: map[string]backend.Filter{}, progress: map[queueName]progress{}}
	r.life, r.end = context.WithCancel(c.life)
	m.consumer, m.pendingStarts = r, map[string]*pendingStart{}
	return nil
}

// announce has the client rebalance once it has joined in full, and from then on tells it about its peers.
func (c *conn) announce(m *membership) {
	r := m.consumer
	if r == nil || m.announced || m.isProvisional() {
		return
	}
	m.announced = true
	if r.Broadcast { // Java's lite pull consumer may have rebalanced before it knew its queues.
		c.tasks.Go(func() { c.rebalance(r.Group) })
	} else {
		c.tasks.Go(func() { c.watchPeers(r) })
	}
}

func (c *conn) closeConsumer(m *membership) {
	if r := m.consumer; r != nil {
		m.consumer, m.announced, m.pendingStarts = nil, false, nil
		r.end()
		_ = c.host.CloseConsumer(r.id) // each commit has been confirmed already
	}
}

func (c *conn) leave(group string) {
	if m := c.groups[group]; m != nil {
		c.closeConsumer(m)
		delete(c.groups, group)
	}
}

var errNoSubscription = codedError{codeNoSubscription, errors.New("the group has not subscribed to the topic; send a heartbeat first")}

// consumerNeed is what a request needs of a consumer.
type consumerNeed struct {
	group, topic string
	// name and filter are set if the request has them.
	name   string
	filter *subscriptionData
	// onlyReads is set for a pull that commits nothing.
	onlyReads bool
	// create allows a subscription to everything, if the group has none.
	create bool
}

// consumerFor returns a consumer that has subscribed to a topic. A client that has reconnected goes on without a
// heartbeat, and some never send one.
func (c *conn) consumerFor(ctx context.Context, d consumerNeed) (*consumer, error) {
	m, err := c.membershipFor(ctx, d)
	if err != nil {
		return nil, err
	}
	if m.isProvisional() && !d.onlyReads {
		if f, reads := m.consumer.filter(d.topic); reads && d.filter == nil {
			d.filter = subscriptionDataOf(f)
		}
		c.closeConsumer(m)
		m.spec.Broadcast = false
	}
	if spec := consumerSpec(d.group, d.name); d.name != "" && m.declared == nil && m.spec != spec {
		c.closeConsumer(m)
		m.spec = spec
	}
	if m.consumer == nil || m.consumer.life.Err() != nil {
		if err := c.join(ctx, m); err != nil {
			return nil, err
		}
	}
	f, err := c.filterFor(ctx, m, d)
	if err != nil {
		return nil, err
	}
	if current, ok := m.consumer.filter(d.topic); !ok || current != f {
		if err := c.subscribe(ctx, m, d.topic, f); err != nil {
			return nil, err
		}
	}
	c.groups[d.group] = m
	c.announce(m)
	return m.consumer, nil
}

// membershipFor returns the connection's part in a group, or a new one without a name.
func (c *conn) membershipFor(ctx context.Context, d consumerNeed) (*membership, error) {
	if m := c.groups[d.group]; m != nil {
		return m, nil
	} else if len(c.groups) >= maxGroups {
		return nil, tooMany("consumer groups on one connection", maxGroups)
	}
	m := &membership{spec: consumerSpec(d.group, rules.Unnamed+c.socket.RemoteAddr().String())}
	g, err := c.host.GroupWithinReach(ctx, d.group)
	if c.host.IsShardDown(err) { // No other shard has the group.
		err = nil
	}
	m.spec.Manual, m.spec.Broadcast = true, d.onlyReads && len(g.Subscriptions) == 0
	return m, unlessMissing(err)
}

// filterFor keeps the filter in force, unless the request has another expression. The Go client calls every
// expression in a pull a tag, so the kind alone does not count.
func (c *conn) filterFor(ctx context.Context, m *membership, d consumerNeed) (backend.Filter, error) {
	f, known := m.consumer.filter(d.topic)
	if !known {
		f, known = m.declared[d.topic]
	}
	if !known {
		stored, err := c.host.Subscription(ctx, d.group, d.topic)
		if err != nil && !errors.Is(err, errs.ErrNotFound) {
			return f, err
		}
		f, known = stored.Filter, err == nil
	}
	switch {
	case d.filter != nil && d.filter.SubString != f.Expr && d.filter.filter() != f && d.topic != retryTopic(d.group):
		return d.filter.filter(), nil
	case !known && d.filter == nil && !d.create:
		return f, errNoSubscription
	}
	return f, nil
}
