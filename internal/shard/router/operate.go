package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (r *Router) FindByID(ctx context.Context, topic string, id record.ID) (backend.Record, error) {
	return onMessage(ctx, r, topic, id, func(s backend.Shard) (backend.Record, error) { return s.FindByID(ctx, topic, id) })
}

func (r *Router) Status(ctx context.Context, topic string, id record.ID) ([]mqtype.MessageStatus, error) {
	return onMessage(ctx, r, topic, id, func(s backend.Shard) ([]mqtype.MessageStatus, error) { return s.Status(ctx, topic, id) })
}

func (r *Router) Trace(ctx context.Context, topic string, id record.ID) ([]mqtype.TraceEvent, error) {
	return onMessage(ctx, r, topic, id, func(s backend.Shard) ([]mqtype.TraceEvent, error) { return s.Trace(ctx, topic, id) })
}

func (r *Router) Await(ctx context.Context, group, topic string, id record.ID) (mqtype.Result, error) {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if r.dir.Known() > 1 { // The message's shard knows only its own subscriptions.
		defer time.AfterFunc(backend.UnknownGroupTime, func() {
			if r.readsOnlyOthers(waiting, group, topic) {
				stop(fmt.Errorf("subscription of group %q to topic %q %w: the group reads only other topics", group, topic, errs.ErrNotFound))
			}
		}).Stop()
	}
	result, err := onMessage(waiting, r, topic, id, func(s backend.Shard) (mqtype.Result, error) { return s.Await(waiting, group, topic, id) })
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		return result, context.Cause(waiting)
	}
	return result, err
}

// readsOnlyOthers reports whether a group has subscriptions, but leaves a topic to other groups.
func (r *Router) readsOnlyOthers(ctx context.Context, group, topic string) bool {
	t, err := r.dir.Fetch(ctx, topic)
	if err != nil || len(t.Subscriptions) == 0 || t.Subscribes(group) {
		return false
	}
	g, err := r.Group(ctx, group)
	return err == nil && len(g.Subscriptions) > 0 && !slices.ContainsFunc(g.Subscriptions, func(s backend.Subscription) bool { return s.Topic == topic })
}

func (r *Router) Cancel(ctx context.Context, topic string, id record.ID) error {
	return r.changeMessage(ctx, topic, id, func(s backend.Shard) error { return s.Cancel(ctx, topic, id) })
}

func (r *Router) BlockedGroups(ctx context.Context, group, topic string, from uint64) ([]backend.BlockedGroup, error) {
	t, err := r.established(ctx, topic)
	if err != nil {
		return nil, err
	}
	return listPage(r, t.Route.Shards, from, listing[backend.BlockedGroup]{
		page: func(s backend.Shard, from uint64) ([]backend.BlockedGroup, error) {
			return s.BlockedGroups(ctx, group, topic, from)
		},
		cursor: func(g *backend.BlockedGroup) *uint64 { return &g.Next },
	})
}

// ResetOffset goes from the oldest part to the newest, so that a gate which closes finds the earlier ones reset.
func (r *Router) ResetOffset(ctx context.Context, group, topic string, to backend.Position) error {
	if to.Kind != backend.AtOffset {
		return r.changeParts(ctx, topic, func(_ *directory.Topic, _ int, s backend.Shard) error { return s.ResetOffset(ctx, group, topic, to) })
	}
	t, err := r.dir.Fetch(ctx, topic)
	if err != nil {
		return err
	}
	return r.dir.Shard(t.Route.ShardOfQueue(to.Queue)).ResetOffset(ctx, group, topic, to)
}

func (r *Router) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return r.changeParts(ctx, topic, func(_ *directory.Topic, _ int, s backend.Shard) error { return s.SetPaused(ctx, group, topic, paused) })
}

func (r *Router) Purge(ctx context.Context, topic string, sel backend.Selection) (int, error) {
	t, err := r.established(ctx, topic)
	if err != nil {
		return 0, err
	}
	count, failures := r.remove(t.Route.Shards, func(s backend.Shard) (int, error) { return s.Purge(ctx, topic, sel) })
	return count, firstRefusal(failures)
}

// Redrive tells a shard that lacks the group from one that has dead letters which cannot go back.
func (r *Router) Redrive(ctx context.Context, group string, sel backend.Selection) (int, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return 0, err
	}
	var stranded atomic.Pointer[error]
	count, failures := r.remove(all, func(s backend.Shard) (int, error) {
		n, err := s.Redrive(ctx, group, sel)
		if errors.Is(err, errs.ErrNotFound) && len(all) > 1 {
			if _, missing := s.Group(ctx, group); missing == nil {
				stranded.Store(&err)
			}
		}
		return n, err
	})
	if err := firstRefusal(failures); err != nil || stranded.Load() == nil {
		return count, err
	}
	return count, *stranded.Load()
}

// remove adds up what the shards have removed. One that is out of reach holds up no other.
func (r *Router) remove(shards []int, call func(backend.Shard) (int, error)) (int, []error) {
	var count atomic.Int64
	failures := directory.Each(shards, func(_, n int) error {
		removed, err := call(r.dir.Shard(n))
		count.Add(int64(removed))
		if len(shards) == 1 {
			return err
		}
		return directory.OnShard(n, err)
	})
	for i, err := range failures {
		if count.Load() > 0 && directory.Unreachable(err) {
			failures[i] = fmt.Errorf("%w: other shards have done it: %w", errs.ErrOutcomeUnknown, err)
		}
	}
	return int(count.Load()), failures
}
