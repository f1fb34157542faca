package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// gather asks some shards at once. It returns the results of those that have what it is about, and fails if none has or
// another error comes.
func gather[T any](r *Router, shards []int, call func(n int, s backend.Shard) (T, error)) (found []T, err error) {
	results := make([]T, len(shards))
	failures := directory.Each(shards, func(i, n int) (err error) {
		results[i], err = call(n, r.dir.Shard(n))
		return err
	})
	for i, err := range failures {
		switch {
		case err == nil:
			found = append(found, results[i])
		case len(shards) == 1:
			return nil, err
		case !errors.Is(err, errs.ErrNotFound):
			return nil, directory.OnShard(shards[i], err)
		}
	}
	if len(found) == 0 {
		return nil, failures[0]
	}
	return found, nil
}

// gatherAll is gather for all shards.
func gatherAll[T any](ctx context.Context, r *Router, call func(backend.Shard) (T, error)) ([]T, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return nil, err
	}
	return gather(r, all, func(_ int, s backend.Shard) (T, error) { return call(s) })
}

// gatherParts is gather for a topic's shards.
func gatherParts[T any](ctx context.Context, r *Router, topic string, call func(backend.Shard) (T, error)) ([]T, error) {
	t, err := r.established(ctx, topic)
	if err != nil {
		return nil, err
	}
	return gather(r, t.Route.Shards, func(_ int, s backend.Shard) (T, error) { return call(s) })
}

// established returns a topic once all of its parts exist.
func (r *Router) established(ctx context.Context, name string) (t *directory.Topic, err error) {
	err = r.dir.Retry(ctx, func() error {
		t, err = r.dir.Fetch(ctx, name)
		if err == nil && t.Established < len(t.Route.Shards) {
			return fmt.Errorf("topic %q is growing, and waits for a shard: %w", name, errs.ErrMoved)
		}
		return err
	})
	return t, err
}

// change is a call that changes something on several shards, one after another.
type change struct {
	done    []int
	applied bool
	missing error // of the first shard that has lacked what it is about
}

// on makes the call on those of the shards that it has not been made on, and stops at the first that fails.
func (c *change) on(r *Router, shards []int, call func(n int, s backend.Shard) error) error {
	for _, n := range shards {
		if slices.Contains(c.done, n) {
			continue
		}
		switch err := call(n, r.dir.Shard(n)); {
		case err == nil:
			c.applied = true
		case errors.Is(err, errs.ErrNotFound):
			c.missing = cmp.Or(c.missing, err)
		case c.applied && !errors.Is(err, errs.ErrOutcomeUnknown):
			return fmt.Errorf("%w: other shards have done it, so repeat the call: shard %d: %w", errs.ErrOutcomeUnknown, n, err)
		default:
			return err
		}
		c.done = append(c.done, n)
	}
	return nil
}

func (c *change) result() error {
	if c.applied {
		return nil
	}
	return c.missing
}

// changeAll makes a change on all shards.
func (r *Router) changeAll(ctx context.Context, call func(int, backend.Shard) error) error {
	var c change
	all, err := r.dir.All(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(c.on(r, all, call), c.result())
}

// changeParts makes a change on a topic's shards, the oldest first. That includes any which it gains meanwhile, since such a one may
// have copied the home before the change.
func (r *Router) changeParts(ctx context.Context, topic string, call func(t *directory.Topic, n int, s backend.Shard) error) error {
	var c change
	for {
		t, err := r.established(ctx, topic)
		switch {
		case err != nil && c.applied:
			return fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err)
		case err != nil:
			return err
		case len(c.done) >= len(t.Route.Shards):
			return c.result()
		}
		before := len(c.done)
		if err := c.on(r, t.Route.Shards, func(n int, s backend.Shard) error { return call(t, n, s) }); err != nil || len(c.done) == before {
			return cmp.Or(err, c.result())
		}
	}
}

// onMessage makes a call on the shard that has a message. That is the one in its ID, unless a client has chosen that.
func onMessage[T any](ctx context.Context, r *Router, topic string, id record.ID, call func(backend.Shard) (T, error)) (res T, err error) {
	var asked []int
	var missing, down error
	for _, lookup := range []func(context.Context, string) (*directory.Topic, error){r.dir.Lookup, r.dir.Fetch} {
		t, err := lookup(ctx, topic)
		if err != nil {
			return res, err
		}
		shards := t.Route.Shards
		if slices.Contains(shards, id.Shard()) {
			shards = slices.Concat([]int{id.Shard()}, shards)
		}
		for _, n := range shards {
			if slices.Contains(asked, n) {
				continue
			}
			res, err = call(r.dir.Shard(n))
			if directory.Unreachable(err) && ctx.Err() == nil { // Another may have the message.
				down = cmp.Or(down, err)
			} else if !errors.Is(err, errs.ErrNotFound) || ctx.Err() != nil {
				return res, err
			}
			asked, missing = append(asked, n), cmp.Or(missing, err)
		}
	}
	return res, cmp.Or(down, missing)
}

// changeMessage is onMessage for a call without a result.
func (r *Router) changeMessage(ctx context.Context, topic string, id record.ID, call func(backend.Shard) error) error {
	_, err := onMessage(ctx, r, topic, id, func(s backend.Shard) (struct{}, error) { return struct{}{}, call(s) })
	return err
}

// mergeSorted joins the results of several shards, and has add fold each into the first that compares equal.
func mergeSorted[T any](lists [][]T, compare func(a, b T) int, add func(to *T, from T)) (merged []T) {
	if len(lists) == 1 {
		return lists[0]
	}
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, compare)
	for _, item := range all {
		if last := len(merged) - 1; last >= 0 && compare(merged[last], item) == 0 {
			add(&merged[last], item)
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

// forElection returns a context for calls that do without a shard once an election would be over, unless the caller is less patient.
func forElection(ctx context.Context) context.Context {
	return backend.WithPatience(ctx, cmp.Or(backend.Patience(ctx), directory.Election))
}
