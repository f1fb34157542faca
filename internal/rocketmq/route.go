package rocketmq

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// All brokers have the gateway's address, so only a request's own words tell them apart, and many clients name no broker.
// Hence BrokerName, like no name at all, always goes by the topic's own queue IDs. A producer that is shown several brokers sees
// under that name the queues which the topic had before it grew, and under a shard's name the shard's others, counted from zero.
// So no queue changes its name when a first use creates its topic on any shard, or when the topic grows.
//
// Consumers that divide queues see all under BrokerName. They sort them by name, so a group whose members saw different names
// would read some queues twice and others never.

// Broker is some of the queues that take a topic's sends, which clients count from zero.
type Broker struct {
	Name   string
	Queues int
}

// Route is how a topic may be used.
type Route struct {
	// ReadQueues exceeds WriteQueues while retired queues drain. Both count the queues of all shards.
	ReadQueues, WriteQueues int
	// Brokers has the queues for sends by shard, and starts with BrokerName.
	Brokers []Broker
	Perm    mqtype.Perm
	Type    mqtype.TopicType
}

// ShardBroker returns the name of a shard's broker.
func ShardBroker(shard int) string { return BrokerName + "-" + strconv.Itoa(shard) }

// IsShardBroker reports whether a name is such a one.
func IsShardBroker(name string) bool { return strings.HasPrefix(name, BrokerName+"-") }

// Placement says on which brokers a topic's queues lie. The zero value has them all on BrokerName.
type Placement struct{ route backend.Route }

// PlacementOf keeps a group's own topics on one broker. Their queues lie on all shards, but no producer chooses among them.
func PlacementOf(topic string, route backend.Route) Placement {
	if len(route.Shards) < 2 || backend.IsEverywhere(topic) {
		return Placement{}
	}
	return Placement{route}
}

// IsSpread reports whether there are several brokers.
func (p Placement) IsSpread() bool { return len(p.route.Shards) > 0 }

// Shard returns the same number for queues that lie together.
func (p Placement) Shard(queue int) int {
	if !p.IsSpread() || queue < 0 {
		return backend.NoShard
	}
	return p.route.ShardOfQueue(queue)
}

// leading counts the queues before the first that is not the home's.
func (p Placement) leading() int {
	return slices.IndexFunc(p.route.Queues, func(shard int) bool { return shard != p.route.Home() })
}

// queuesOf returns those of a shard's broker.
func (p Placement) queuesOf(shard int) []int {
	queues := p.route.QueuesOf(shard)
	if shard == p.route.Home() {
		return queues[max(p.leading(), 0):]
	}
	return queues
}

// Find returns the topic's ID for a queue of a shard's broker.
func (p Placement) Find(broker string, id int) (queue int, ok bool) {
	for _, shard := range p.route.Shards {
		if broker != ShardBroker(shard) {
			continue
		}
		if queues := p.queuesOf(shard); id >= 0 && id < len(queues) {
			return queues[id], true
		}
	}
	return 0, false
}

// IDOnShard returns the ID that a queue has on its shard's broker, or else on BrokerName.
func (p Placement) IDOnShard(queue int) int {
	if !p.IsSpread() || queue < p.leading() || queue >= len(p.route.Queues) {
		return queue
	}
	return slices.Index(p.queuesOf(p.route.Queues[queue]), queue)
}

// RouteOf describes a topic that exists.
func RouteOf(t backend.Topic) Route {
	route := plainRoute(t.Config.Queues)
	if len(t.Route.Shards) > 1 { // A shard moves a send from a retired queue to one of its others.
		route = plainRoute(len(t.Route.Queues))
	}
	if p := PlacementOf(t.Name, t.Route); p.IsSpread() {
		route.Brokers = p.brokers(t.Config.Queues)
	}
	route.ReadQueues = t.Queues[len(t.Queues)-1].ID + 1
	route.Perm, route.Type = t.Config.Perm, t.Config.Type
	return route
}

// brokers has the first so many queues of each shard, which are those that take sends.
func (p Placement) brokers(perShard int) []Broker {
	brokers := []Broker{{BrokerName, min(p.leading(), perShard)}}
	for _, shard := range p.route.Shards {
		queues := perShard
		if shard == p.route.Home() {
			queues -= p.leading()
		}
		queues = min(queues, len(p.queuesOf(shard)))
		if queues > 0 {
			brokers = append(brokers, Broker{ShardBroker(shard), queues})
		}
	}
	return brokers
}

func plainRoute(queues int) Route {
	return Route{queues, queues, []Broker{{BrokerName, queues}}, mqtype.ReadWrite, mqtype.Mixed}
}

// Route describes a topic, or one that its first use would create. It creates none. A shard without quorum stays in the route,
// since its queues' keys would otherwise go to others, and overtake.
func (h *Host) Route(ctx context.Context, topic string) (Route, error) {
	t, err := h.Topic(h.Patient(ctx), topic)
	mayBeAbsent := backend.IsEverywhere(topic) && h.IsShardDown(err)
	switch {
	case err == nil:
		return RouteOf(t), nil
	case !errors.Is(err, errs.ErrNotFound) && !errors.Is(err, errs.ErrInvalid) && !mayBeAbsent:
		return Route{}, err
	case strings.HasPrefix(topic, backend.RetryPrefix):
		return plainRoute(h.ShardCount()), nil
	}
	n, err := h.QueueCount(ctx, topic)
	return plainRoute(n), err
}
