package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// Router is what a cluster's backend knows beyond the calls of any other.
type Router interface {
	ShardCount() int
	TopicDefinition(ctx context.Context, topic string, fresh bool) (backend.Definition, error)
}

// failoverTime is how long after the loss of a shard calls wait for it. A client's requests for all brokers share a connection, so
// those that have waited behind such a call must still be answered within the 3 s that clients allow.
const failoverTime = 2 * time.Second

// ShardCount is 1 for a broker without shards.
func (h *Host) ShardCount() int {
	if h.router == nil {
		return 1
	}
	return max(h.router.ShardCount(), 1)
}

// Patient returns a context whose calls wait for a shard's failover, but fail at once in a longer outage. With one shard they
// wait as usual, since they hold up nothing that could succeed.
func (h *Host) Patient(ctx context.Context) context.Context {
	if h.ShardCount() == 1 {
		return ctx
	}
	return backend.WithPatience(ctx, failoverTime)
}

// IsShardDown reports whether a call has failed for want of one of several shards.
func (h *Host) IsShardDown(err error) bool {
	return h.ShardCount() > 1 && (errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrOutcomeUnknown))
}

// Placement returns that of a topic's queues. Unless fresh is set, it costs no call, but may lack the queues that are newest.
func (h *Host) Placement(ctx context.Context, topic string, fresh bool) (Placement, error) {
	if h.ShardCount() == 1 || backend.IsEverywhere(topic) {
		return Placement{}, nil
	}
	def, err := h.router.TopicDefinition(ctx, topic, fresh)
	if errors.Is(err, errs.ErrNotFound) {
		return Placement{}, nil
	}
	return PlacementOf(topic, def.Route), err
}

// GroupWithinReach returns a group, but without the subscriptions to topics whose shards are all down.
func (h *Host) GroupWithinReach(ctx context.Context, group string) (backend.Group, error) {
	return h.Group(h.Patient(ctx), group)
}

// Subscribers returns the names of the groups that subscribe to a topic, sorted. It needs only one of the topic's shards.
func (h *Host) Subscribers(ctx context.Context, topic string) ([]string, error) {
	names := []string{}
	if h.ShardCount() == 1 || backend.IsEverywhere(topic) {
		groups, err := h.Groups(ctx)
		for _, g := range groups {
			if slices.ContainsFunc(g.Subscriptions, func(s backend.Subscription) bool { return s.Topic == topic }) {
				names = append(names, g.Name)
			}
		}
		return names, err
	}
	def, err := h.router.TopicDefinition(ctx, topic, true)
	if errors.Is(err, errs.ErrNotFound) {
		return names, nil
	}
	for _, s := range def.Subscriptions {
		names = append(names, s.Group)
	}
	slices.Sort(names)
	return names, err
}

// Subscription returns a group's subscription to a topic, or ErrNotFound. It is for a request that has no filter,
// and must not change the group's.
func (h *Host) Subscription(ctx context.Context, group, topic string) (backend.Subscription, error) {
	g, err := h.GroupWithinReach(ctx, group)
	for _, sub := range g.Subscriptions {
		if sub.Topic == topic {
			return backend.Subscription{Topic: topic, Filter: sub.Filter}, nil
		}
	}
	if err != nil && !h.IsShardDown(err) {
		return backend.Subscription{}, err
	}
	if h.ShardCount() > 1 { // Only a shard of the topic can say that there is none.
		if _, err := h.Topic(h.Patient(ctx), topic); h.IsShardDown(err) {
			return backend.Subscription{}, err
		}
	}
	return backend.Subscription{}, fmt.Errorf("the subscription of group %q to topic %.127q was %w", group, topic, errs.ErrNotFound)
}
