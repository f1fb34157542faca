package remoting

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

const (
	maxGroups = 256  // of each kind, on one connection
	maxTopics = 1024 // of one consumer

	// unnamed starts the name of a reader whose client has not given its own. No queues are set aside for it.
	unnamed = "unnamed client at "
)

// membership is a connection's part in a consumer group.
type membership struct {
	spec     backend.ConsumerSpec
	declared map[string]backend.Filter // by topic, from the last heartbeat
	reader   *reader                   // nil while the broker refuses it
	watched  bool                      // the reader's peers are
}

// reader is an open consumer of the broker.
type reader struct {
	backend.ConsumerSpec
	id   backend.ConsumerID
	life context.Context
	end  context.CancelFunc

	mu     sync.Mutex
	topics map[string]backend.Filter
	paces  map[queueName]pace
}

type queueName struct {
	topic string
	queue int
}

func readerSpec(group, name string) backend.ConsumerSpec {
	return backend.ConsumerSpec{Group: group, Name: name, Kind: backend.QueueConsumer, Foreign: true}
}

func retryTopic(group string) string { return backend.RetryPrefix + group }

// filter reports whether the reader, which may be nil, has subscribed to a topic.
func (r *reader) filter(topic string) (f backend.Filter, ok bool) {
	if r == nil {
		return f, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f, ok = r.topics[topic]
	return f, ok
}

// forget makes the next use of a topic subscribe again.
func (r *reader) forget(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.topics, topic)
}

// failed notes what an error says about the reader, and returns it.
func (r *reader) failed(topic string, err error) error {
	if errors.Is(err, errs.ErrNotFound) {
		r.forget(topic)
	} else if errors.Is(err, errs.ErrClosed) {
		r.end()
	}
	return err
}

// join subscribes to what the client has declared. A new member joins with all of its topics or not at all, or it
// would be given queues that it cannot read.
func (c *conn) join(ctx context.Context, m *membership) (err error) {
	if m.reader != nil && m.reader.life.Err() != nil {
		c.closeReader(m)
	}
	isNew := m.reader == nil
	topics := slices.Sorted(maps.Keys(m.declared))
	if i := slices.Index(topics, retryTopic(m.spec.Group)); i >= 0 { // last, so that a refusal leaves none behind
		topics = append(slices.Delete(topics, i, i+1), retryTopic(m.spec.Group))
	}
	for _, topic := range topics {
		if _, ok := m.reader.filter(topic); ok {
			continue
		}
		err = cmp.Or(err, c.subscribe(ctx, m, topic, m.declared[topic]))
		if err != nil && isNew {
			c.closeReader(m)
			break
		}
	}
	c.announce(m)
	return err
}

func (c *conn) subscribe(ctx context.Context, m *membership, topic string, f backend.Filter) error {
	sub, err := backend.Subscription{Topic: topic, Filter: f}, checkFilter(f)
	switch {
	case err != nil:
	case m.reader == nil:
		err = c.openReader(ctx, m, sub)
	case !m.reader.hasRoomFor(topic):
		err = tooMany("topics for one consumer", maxTopics)
	default:
		err = m.reader.failed(topic, c.host.Subscribe(ctx, m.reader.id, sub))
	}
	if err != nil {
		return err
	}
	m.reader.mu.Lock()
	defer m.reader.mu.Unlock()
	m.reader.topics[topic] = f
	return nil
}

func (r *reader) hasRoomFor(topic string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, has := r.topics[topic]
	return has || len(r.topics) <= maxTopics // the retry topic is one more
}

func (c *conn) openReader(ctx context.Context, m *membership, first backend.Subscription) error {
	id, err := c.host.OpenConsumer(ctx, m.spec, first)
	if errors.Is(err, errs.ErrNotFound) {
		if _, noRoute := c.host.Route(ctx, first.Topic); noRoute == nil {
			return coded{codeNoGroup, err}
		}
	}
	if err != nil {
		return err
	}
	r := &reader{ConsumerSpec: m.spec, id: id, topics: map[string]backend.Filter{}, paces: map[queueName]pace{}}
	r.life, r.end = context.WithCancel(c.life)
	m.reader = r
	return nil
}

// announce starts telling the client about its peers, once it has joined in full.
func (c *conn) announce(m *membership) {
	if r := m.reader; r != nil && !r.Broadcast && !m.watched {
		m.watched = true
		c.tasks.Go(func() { c.watchPeers(r) })
	}
}

func (c *conn) closeReader(m *membership) {
	if r := m.reader; r != nil {
		m.reader, m.watched = nil, false
		r.end()
		_ = c.host.CloseConsumer(r.id) // each commit has been confirmed already
	}
}

func (c *conn) leave(group string) {
	if m := c.groups[group]; m != nil {
		c.closeReader(m)
		delete(c.groups, group)
	}
}
