package remoting

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
)

// heartbeat is all that a client is a member of.
type heartbeat struct {
	ClientID  string
	Producers []struct{ GroupName string } `json:"producerDataSet"`
	Consumers []consumerData               `json:"consumerDataSet"`
}

type consumerData struct {
	GroupName, ConsumeType, MessageModel, ConsumeFromWhere string
	Subscriptions                                          []subscriptionData `json:"subscriptionDataSet"`
}

// The values of ConsumeType and MessageModel.
const (
	pushes, pulls            = "CONSUME_PASSIVELY", "CONSUME_ACTIVELY"
	clustering, broadcasting = "CLUSTERING", "BROADCASTING"
)

type subscriptionData struct{ Topic, SubString, ExpressionType string }

func (s subscriptionData) filter() backend.Filter {
	if s.SubString == "*" || s.SubString == "" {
		return backend.Filter{}
	}
	f, tags := backend.Filter{Expr: s.SubString, SQL: s.ExpressionType == "SQL92"}, filter.SplitTags(s.SubString)
	if f.SQL || !slices.ContainsFunc(tags, func(tag string) bool { return strings.Contains(tag, "|") }) {
		return f
	}
	for i, tag := range tags { // The broker's lists take a single bar for a typo.
		tags[i] = sqlString(tag)
	}
	return backend.Filter{Expr: "TAGS IN (" + strings.Join(tags, ", ") + ")", SQL: true}
}

func subscriptionDataOf(f backend.Filter) *subscriptionData {
	if f.SQL {
		return &subscriptionData{SubString: f.Expr, ExpressionType: "SQL92"}
	}
	return &subscriptionData{SubString: cmp.Or(f.Expr, "*"), ExpressionType: "TAG"}
}

func checkFilter(f backend.Filter) error {
	compile := filter.Tags
	if f.SQL {
		compile = filter.SQL
	}
	if _, err := compile(f.Expr); err != nil {
		return codedError{codeBadFilter, err}
	}
	return nil
}

func (c *conn) checkFilter(_ context.Context, r *request) (command, error) {
	body, err := document[struct{ SubscriptionData subscriptionData }](r)
	return command{}, cmp.Or(err, checkFilter(body.SubscriptionData.filter()))
}

// heartbeat applies all that it can, and reports the first fault.
func (c *conn) heartbeat(ctx context.Context, r *request) (command, error) {
	h, err := document[heartbeat](r)
	switch {
	case err != nil:
		return command{}, err
	case h.ClientID == "":
		return command{}, errs.Invalid("the heartbeat has no clientID")
	case len(h.Producers) > maxGroups || len(h.Consumers) > maxGroups:
		return command{}, tooMany("groups of each kind on one connection", maxGroups)
	}
	c.identify(h.ClientID, r)
	defer c.publish()
	for group := range c.producers {
		if !slices.Contains(h.Producers, struct{ GroupName string }{group}) {
			c.stopChecking(group)
		}
	}
	for group := range c.groups {
		if !slices.ContainsFunc(h.Consumers, func(d consumerData) bool { return d.GroupName == group }) {
			c.leave(group)
		}
	}
	for _, p := range h.Producers {
		err = cmp.Or(err, c.startChecking(p.GroupName))
	}
	for _, d := range h.Consumers {
		err = cmp.Or(err, c.declare(ctx, h.ClientID, d))
	}
	return command{}, err
}

// toolsGroup is the one in which mqadmin prints messages. It commits nothing, so a subscription would keep them all for ever.
const toolsGroup = "TOOLS_CONSUMER"

// declare brings a membership in line with a heartbeat.
func (c *conn) declare(ctx context.Context, clientID string, d consumerData) error {
	if d.GroupName == toolsGroup && d.ConsumeType == pulls {
		return nil
	} else if len(d.Subscriptions) > maxTopics {
		return tooMany("topics for one consumer", maxTopics)
	}
	spec := consumerSpec(d.GroupName, clientID)
	spec.Broadcast, spec.Manual = d.MessageModel == broadcasting, d.ConsumeType == pulls
	declared := map[string]backend.Filter{}
	for _, s := range d.Subscriptions {
		declared[s.Topic] = s.filter()
	}
	maps.DeleteFunc(declared, func(topic string, _ backend.Filter) bool { return isPopRetryTopic(topic, spec.Group, declared) })
	declared[retryTopic(spec.Group)] = backend.Filter{}
	if spec.Broadcast {
		delete(declared, retryTopic(spec.Group))
	}

	m := cmp.Or(c.groups[spec.Group], &membership{})
	c.groups[spec.Group] = m
	if m.spec != spec || m.outdatedBy(declared) {
		c.closeConsumer(m)
	}
	m.spec, m.declared, m.from = spec, declared, d.ConsumeFromWhere
	return c.join(ctx, m)
}

// outdatedBy reports whether the consumer has to start anew. That is the only way to leave a topic, and keeps members
// that all change their filter from standing in each other's way.
func (m *membership) outdatedBy(declared map[string]backend.Filter) bool {
	for topic := range m.declared {
		if _, kept := declared[topic]; !kept {
			return true
		}
	}
	for topic, f := range declared {
		old, before := m.declared[topic]
		if current, reads := m.consumer.filter(topic); reads && current != f && (!before || old != f) {
			return true
		}
	}
	return false
}

func (c *conn) unregister(_ context.Context, r *request) (command, error) {
	c.stopChecking(r.Fields["producerGroup"])
	c.leave(r.Fields["consumerGroup"])
	c.publish()
	return command{}, nil
}

// members lists those who divide a group's queues. A client that misses itself gives up its queues, and then sends
// a heartbeat.
func (c *conn) members(ctx context.Context, r *request) (command, error) {
	names, err := c.memberNames(ctx, r.text("consumerGroup"))
	return command{body: toJSON(map[string][]string{"consumerIdList": names})}, cmp.Or(r.err, err)
}

func (c *conn) memberNames(ctx context.Context, group string) ([]string, error) {
	m := c.groups[group]
	if m != nil && m.consumer == nil {
		if err := c.join(ctx, m); err != nil {
			return nil, err
		}
	}
	if m == nil || m.consumer == nil || m.isProvisional() {
		return nil, errors.New("no heartbeat on this connection has named the group")
	}
	names, err := c.host.Peers(ctx, m.consumer.id, nil)
	return named(names), err
}

func named(peers []string) []string {
	return slices.DeleteFunc(slices.Clone(peers), func(name string) bool { return strings.HasPrefix(name, rules.Unnamed) })
}

// watchPeers has the client rebalance now, and whenever its group's members change.
func (c *conn) watchPeers(r *consumer) {
	defer r.end()
	for known := []string(nil); ; {
		peers, err := c.host.Peers(r.life, r.id, known)
		if err != nil {
			return
		}
		if known == nil || !slices.Equal(named(peers), named(known)) {
			c.rebalance(r.Group)
		}
		known = peers
	}
}

func (c *conn) rebalance(group string) {
	_ = c.notify(reqRebalance, fields{"consumerGroup": group}, nil)
}
