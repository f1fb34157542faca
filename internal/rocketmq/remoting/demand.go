package remoting

import (
	"context"
	"errors"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

var errNoSubscription = coded{codeNoSubscription, errors.New("the group has not subscribed to the topic; send a heartbeat first")}

// demand is what a request needs of a reader.
type demand struct {
	group, topic string
	// name and filter are set if the request has them.
	name   string
	filter *backend.Filter
	// create allows a subscription to everything, if the group has none.
	create bool
}

// readerFor returns a reader that has subscribed to a topic. A client that has reconnected goes on without a
// heartbeat, and some never send one.
func (c *conn) readerFor(ctx context.Context, d demand) (*reader, error) {
	m := c.groups[d.group]
	if m == nil {
		if len(c.groups) >= maxGroups {
			return nil, tooMany("consumer groups on one connection", maxGroups)
		}
		m = &membership{spec: readerSpec(d.group, unnamed+c.socket.RemoteAddr().String())}
		m.spec.Manual = true
	}
	if spec := readerSpec(d.group, d.name); d.name != "" && m.declared == nil && m.spec != spec {
		c.closeReader(m)
		m.spec = spec
	}
	if m.reader == nil || m.reader.life.Err() != nil {
		if err := c.join(ctx, m); err != nil {
			return nil, err
		}
	}
	f, err := c.filterFor(ctx, m, d)
	if err != nil {
		return nil, err
	}
	if current, ok := m.reader.filter(d.topic); !ok || current != f {
		if err := c.subscribe(ctx, m, d.topic, f); err != nil {
			return nil, err
		}
	}
	c.groups[d.group] = m
	c.announce(m)
	return m.reader, nil
}

// filterFor keeps the filter in force, unless the request has another expression. The Go client calls every
// expression in a pull a tag, so the kind alone does not count.
func (c *conn) filterFor(ctx context.Context, m *membership, d demand) (backend.Filter, error) {
	f, known := m.reader.filter(d.topic)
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
