package remoting

import (
	"context"
	"errors"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

var errNoSubscription = codedError{codeNoSubscription, errors.New("the group has not subscribed to the topic; send a heartbeat first")}

// consumerNeed is what a request needs of a consumer.
type consumerNeed struct {
	group, topic string
	// name and filter are set if the request has them.
	name   string
	filter *backend.Filter
	// create allows a subscription to everything, if the group has none.
	create bool
}

// consumerFor returns a consumer that has subscribed to a topic. A client that has reconnected goes on without a
// heartbeat, and some never send one.
func (c *conn) consumerFor(ctx context.Context, d consumerNeed) (*consumer, error) {
	m := c.groups[d.group]
	if m == nil {
		if len(c.groups) >= maxGroups {
			return nil, tooMany("consumer groups on one connection", maxGroups)
		}
		m = &membership{spec: consumerSpec(d.group, unnamed+c.socket.RemoteAddr().String())}
		m.spec.Manual = true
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
	case d.filter != nil && d.filter.Expr != f.Expr && d.topic != retryTopic(d.group):
		return *d.filter, nil
	case !known && d.filter == nil && !d.create:
		return f, errNoSubscription
	}
	return f, nil
}
