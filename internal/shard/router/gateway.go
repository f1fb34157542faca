package router

import (
	"context"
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
