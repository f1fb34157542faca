package grpc

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

type consumerKey struct {
	group, topic string
	kind         backend.ConsumerKind
}

// consumer is a client's part in one subscription.
type consumer struct {
	consumerKey
	id     backend.ConsumerID
	filter backend.Filter // the client's lock guards it

	mu sync.Mutex
	// answers has the last answer to each of a push consumer's loops, of which it runs one for each assignment.
	answers [maxQueues]answer
}

func filterOf(f *pb.FilterExpression) backend.Filter {
	return backend.Filter{Expr: f.GetExpression(), SQL: f.GetType() == pb.FilterType_SQL}
}

// find returns an open consumer, or nil.
func (c *client) find(key consumerKey) *consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.consumers[key]
}

// open returns a consumer with that filter, which it opens or changes if need be.
func (c *client) open(ctx context.Context, key consumerKey, filter backend.Filter) (*consumer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	ctx = c.server.host.Patient(ctx) // The client's other calls wait for the lock.
	host, con, sub := c.server.host, c.consumers[key], backend.Subscription{Topic: key.topic, Filter: filter}
	switch {
	case c.ended:
		return nil, refuse(pb.Code_BAD_REQUEST, "the client has said that it is terminating")
	case con == nil && len(c.consumers) >= maxTopics:
		return nil, refuse(pb.Code_TOO_MANY_REQUESTS, "the client has %d subscriptions, which is the limit", maxTopics)
	case con == nil:
		con = &consumer{consumerKey: key}
		con.id, err = host.OpenConsumer(ctx, backend.ConsumerSpec{Group: key.group, Name: c.id, Kind: key.kind, Foreign: true}, sub)
	case con.filter != filter:
		err = host.Subscribe(ctx, con.id, sub)
	}
	if err != nil {
		return nil, c.server.explainSubscription(ctx, key, err)
	}
	con.filter = filter
	c.consumers[key] = con
	return con, nil
}

// openConsumers returns a snapshot.
func (c *client) openConsumers() []*consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.consumers))
}

// drop ends a consumer, unless that has happened. The client's next receive opens another.
func (c *client) drop(con *consumer, end func(backend.ConsumerID) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consumers[con.consumerKey] == con {
		delete(c.consumers, con.consumerKey)
		_ = end(con.id) // fails only if the broker has
	}
}
