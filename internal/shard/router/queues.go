package router

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// onQueue returns the part of a queue consumer that has a queue.
func (r *Router) onQueue(ctx context.Context, id backend.ConsumerID, topic string, queue int) (*part, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	return c.partFor(ctx, topic, queue)
}

func (r *Router) Read(ctx context.Context, id backend.ConsumerID, req backend.ReadRequest) (backend.ReadResult, error) {
	p, err := r.onQueue(ctx, id, req.Topic, req.Queue)
	if err != nil {
		return backend.ReadResult{}, err
	}
	return p.Read(ctx, p.id, req)
}

func (r *Router) SetOffset(ctx context.Context, id backend.ConsumerID, topic string, to backend.QueueOffset, rewind bool) error {
	p, err := r.onQueue(ctx, id, topic, to.Queue)
	if err != nil {
		return err
	}
	return p.SetOffset(ctx, p.id, topic, to, rewind)
}

func (r *Router) SendBack(ctx context.Context, id backend.ConsumerID, req backend.SendBack) error {
	p, err := r.onQueue(ctx, id, req.Topic, req.Queue)
	if err != nil {
		return err
	}
	return p.SendBack(ctx, p.id, req)
}

// Peers asks the lowest shard that is within reach. A group's queue consumers are on all, for the sake of its retry topic.
func (r *Router) Peers(ctx context.Context, id backend.ConsumerID, known []string) ([]string, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	parts, _ := c.snapshot()
	var shards []int
	for _, p := range parts {
		shards = append(shards, p.number)
	}
	slices.Sort(shards)
	for {
		names, err := directory.FirstReachable(ctx, shards, func(ctx context.Context, n int) ([]string, error) {
			p := c.partOn(n)
			return p.Peers(ctx, p.id, known)
		})
		if len(shards) == 1 || !errors.Is(err, errs.ErrOutcomeUnknown) || ctx.Err() != nil { // or else its shard has gone while it waited
			return names, err
		}
	}
}

// Lock grants no queue of a shard that is out of reach.
func (r *Router) Lock(ctx context.Context, id backend.ConsumerID, topic string, queues []int, release bool) ([]int, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	t, err := r.dir.Lookup(ctx, topic)
	if err != nil {
		return nil, err
	}
	byShard := map[int][]int{}
	for _, queue := range queues {
		shard := t.Route.ShardOfQueue(queue)
		byShard[shard] = append(byShard[shard], queue)
	}
	if len(byShard) > 1 {
		ctx = backend.WithPatience(ctx, directory.Brief)
	}
	shares := slices.Collect(maps.Values(byShard))
	failures := directory.Each(shares, func(i int, queues []int) error {
		shares[i] = nil
		p, err := c.partFor(ctx, topic, queues[0])
		if err == nil {
			shares[i], err = p.Lock(ctx, p.id, topic, queues, release)
		}
		return err
	})
	if len(failures) > 0 && !slices.Contains(failures, nil) {
		return nil, failures[0]
	}
	return slices.Sorted(slices.Values(slices.Concat(shares...))), nil
}
