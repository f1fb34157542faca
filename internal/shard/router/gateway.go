package router

import (
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// These calls are for the gateway, which shows the shards to RocketMQ's clients as brokers.

// ShardCount returns the number of shards as far as that is known, without asking.
func (r *Router) ShardCount() int { return r.dir.Known() }

// TopicDefinition needs only one of a topic's shards. Unless fresh is set, it answers from memory if that may still be right.
func (r *Router) TopicDefinition(ctx context.Context, name string, fresh bool) (backend.Definition, error) {
	lookup := r.dir.Lookup
	if fresh {
		lookup = r.dir.Fetch
	}
	t, err := lookup(ctx, name)
	if err != nil {
		return backend.Definition{}, err
	} else if !t.Exists {
		return backend.Definition{}, fmt.Errorf("topic %.127q was %w", name, errs.ErrNotFound)
	}
	return t.Definition, nil
}

// GroupWithinReach is Group without the subscriptions that lie only on shards which are out of reach.
func (r *Router) GroupWithinReach(ctx context.Context, name string) (backend.Group, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return backend.Group{}, err
	} else if len(all) == 1 {
		return r.dir.Shard(0).Group(ctx, name)
	}
	g, down, err := r.group(ctx, all, name)
	if down != nil && errors.Is(err, errs.ErrNotFound) { // Only an answer of shard 0 would prove that there is none.
		if _, err := r.dir.Shard(0).Group(ctx, name); err != nil {
			return g, err
		}
	}
	return g, err
}
