package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (r *Router) Poll(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	size := func(r *backend.Record) int { return len(r.Payload) }
	return receive(ctx, c, req, size, func(ctx context.Context, p *part, req backend.ReceiveRequest) ([]backend.Record, error) {
		records, err := p.Poll(ctx, p.id, req)
		if len(records) > 0 {
			c.notePolled(p, true)
		}
		return records, err
	})
}

// onParts makes a call on those of a consumer's parts that pass a test, or on its only one.
func (r *Router) onParts(id backend.ConsumerID, concerns func(*part) bool, call func(*part) error) error {
	c, err := r.consumer(id)
	if err != nil {
		return err
	}
	c.mu.Lock()
	parts := slices.DeleteFunc(slices.Clone(c.parts), func(p *part) bool { return len(c.parts) > 1 && !concerns(p) })
	c.mu.Unlock()
	failures := directory.Each(parts, func(_ int, p *part) error { return call(p) })
	err = firstRefusal(failures)
	if directory.Unreachable(err) && slices.Contains(failures, nil) {
		return fmt.Errorf("%w: other shards have done it: %w", errs.ErrOutcomeUnknown, err)
	}
	return err
}

// pullRoute returns that of a pull consumer's topic.
func (r *Router) pullRoute(ctx context.Context, id backend.ConsumerID) (backend.Route, error) {
	c, err := r.consumer(id)
	if err != nil {
		return backend.Route{}, err
	}
	if parts, _ := c.snapshot(); len(parts) == 1 {
		return backend.Route{Shards: []int{parts[0].number}}, nil
	}
	t, err := r.dir.Lookup(ctx, c.firstTopic)
	if err != nil {
		return backend.Route{}, err
	}
	return t.Route, nil
}

// Commit is all or nothing only within each shard.
func (r *Router) Commit(ctx context.Context, id backend.ConsumerID, offsets []backend.QueueOffset) error {
	route, err := r.pullRoute(ctx, id)
	if err != nil {
		return err
	}
	byShard := map[int][]backend.QueueOffset{}
	for _, o := range offsets {
		shard := route.ShardOfQueue(o.Queue)
		byShard[shard] = append(byShard[shard], o)
	}
	var committed atomic.Int64
	concerns := func(p *part) bool { return byShard[p.number] != nil || len(offsets) == 0 && p.polled }
	err = r.onParts(id, concerns, func(p *part) error {
		committed.Add(int64(len(byShard[p.number])))
		return p.Commit(ctx, p.id, byShard[p.number])
	})
	if err == nil && int(committed.Load()) < len(offsets) {
		return fmt.Errorf("%w: a queue is not assigned to this consumer; its owner goes on from the last commit", errs.ErrConflict)
	}
	return err
}

// CommitPolled needs only the shards that have had messages for it.
func (r *Router) CommitPolled(ctx context.Context, id backend.ConsumerID) error {
	c, err := r.consumer(id)
	if err != nil {
		return err
	}
	return r.onParts(id, func(p *part) bool { return p.polled }, func(p *part) error {
		c.notePolled(p, false)
		err := p.CommitPolled(ctx, p.id)
		if isAbsence(err) || ctx.Err() != nil {
			c.notePolled(p, true)
		}
		return err
	})
}

func (c *consumer) notePolled(p *part, polled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.polled = polled
}

func (r *Router) Seek(ctx context.Context, id backend.ConsumerID, to backend.Position) error {
	route, err := r.pullRoute(ctx, id)
	if err != nil {
		return err
	}
	c, err := r.consumer(id)
	if err != nil {
		return err
	}
	shards := route.Shards // The oldest goes first, as in a reset.
	if to.Kind == backend.AtOffset {
		shards = []int{route.ShardOfQueue(to.Queue)}
	}
	var moving change
	err = moving.on(r, shards, func(n int, _ backend.Shard) error {
		p := c.partOn(n)
		if p == nil {
			return fmt.Errorf("%w: the consumer has yet to reach shard %d", errs.ErrUnavailable, n)
		}
		return p.Seek(ctx, p.id, to)
	})
	return cmp.Or(err, moving.result())
}

// Assignment leaves out the queues of a shard that is out of reach, which nobody has meanwhile.
func (r *Router) Assignment(ctx context.Context, id backend.ConsumerID) (all []mqtype.AssignedQueue, err error) {
	c, err := r.consumer(id)
	if err != nil {
		return nil, err
	}
	parts, _ := c.snapshot()
	if len(parts) == 1 {
		return parts[0].Assignment(ctx, parts[0].id)
	}
	lists, patient := make([][]mqtype.AssignedQueue, len(parts)), backend.WithPatience(ctx, directory.Election)
	failures := directory.Each(parts, func(i int, p *part) (err error) {
		lists[i], err = p.Assignment(patient, p.id)
		return err
	})
	if !slices.Contains(failures, nil) {
		return nil, failures[0]
	}
	all = slices.Concat(lists...)
	slices.SortFunc(all, func(a, b mqtype.AssignedQueue) int { return cmp.Compare(a.ID, b.ID) })
	return all, firstRefusal(slices.DeleteFunc(failures, directory.Unreachable))
}
