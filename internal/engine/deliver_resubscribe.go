package engine

import (
	"log/slog"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
)

// followTopic makes the consumer read a topic that is being deleted again once there is one of that name. RocketMQ's
// clients see to that themselves, and a push consumer without another topic ends.
func (c *consumer) followTopic(name string, f memberFilter) {
	if c.Foreign || c.Kind == backend.Push && len(c.members) == 1 {
		c.followed = nil
		return
	}
	if c.followed == nil {
		c.followed = map[string]memberFilter{}
	}
	c.followed[name] = f
}

// resubscribeFollowers subscribes the consumers that follow a new topic's name, from its start.
func (t *topic) resubscribeFollowers() {
	e := t.engine
	var ids []backend.ConsumerID
	for id, c := range e.delivering.consumers {
		if _, ok := c.followed[t.Name]; ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	for _, id := range ids {
		c := e.delivering.consumers[id]
		f := c.followed[t.Name]
		delete(c.followed, t.Name)
		if slices.ContainsFunc(c.members, func(m *member) bool { return m.subscription.topic == t }) {
			continue
		}
		sub := backend.Subscription{Topic: t.Name, Filter: f.source, Start: backend.Position{Kind: backend.Earliest}}
		if err := c.checkJoin(sub, f.Filter); err != nil {
			e.log(slog.LevelWarn, "a consumer cannot read a topic that has been made again", "consumer", c.Name, "error", err)
		} else {
			c.join(sub, f.Filter)
		}
	}
}

// stopFollowing is for a group that is being deleted, whose consumers must not bring it back.
func (g *group) stopFollowing() {
	for _, c := range g.engine.delivering.consumers {
		if c.Group == g.Name {
			c.followed = nil
		}
	}
}
