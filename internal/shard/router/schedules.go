package router

import (
	"cmp"
	"context"
	"errors"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// DeclareSchedule first asks the shard that stores the message, which has the schedule unless that has changed. So a program's
// start-up needs no other.
func (r *Router) DeclareSchedule(ctx context.Context, name string, cfg backend.ScheduleConfig) (s backend.Schedule, err error) {
	err = r.dir.Retry(ctx, func() error {
		t, err := r.dir.Lookup(ctx, cfg.Message.Topic)
		if err != nil {
			return err
		}
		if t.Exists {
			head := rules.ScheduledHead(name, cfg.Message.Head)
			s, err = r.dir.Shard(t.ScheduleOwner(name, cfg.Message.Topic, head)).DeclareSchedule(ctx, name, cfg)
			if !directory.Moved(err) || r.dir.Known() == 1 {
				return err
			}
		}
		holder, err := r.holderOf(ctx, name)
		if err == nil {
			s, err = holder.DeclareSchedule(ctx, name, cfg)
		}
		return err
	})
	return s, err
}

// holderOf returns shard 0 for a schedule that does not exist.
func (r *Router) holderOf(ctx context.Context, name string) (backend.Shard, error) {
	count, err := r.dir.Count(ctx)
	var holder backend.Holder
	if count > 1 {
		holder, err = r.dir.Shard(0).Locate(ctx, backend.SchedulePrefix+name, false)
	}
	return r.dir.Shard(max(holder.Shard, 0)), err
}

// onSchedule makes a call on the shard that has a schedule, which may be on its way to another.
func (r *Router) onSchedule(ctx context.Context, name string, call func(backend.Shard) error) error {
	return r.dir.Retry(ctx, func() error {
		holder, err := r.holderOf(ctx, name)
		if err != nil {
			return err
		}
		err = call(holder)
		if !errors.Is(err, errs.ErrNotFound) {
			return err
		}
		if now, failure := r.holderOf(ctx, name); failure == nil && now != holder {
			return errs.ErrMoved
		}
		return err
	})
}

func (r *Router) DeleteSchedule(ctx context.Context, name string) error {
	return r.onSchedule(ctx, name, func(s backend.Shard) error { return s.DeleteSchedule(ctx, name) })
}

func (r *Router) RunSchedule(ctx context.Context, name string) (sent backend.Sent, err error) {
	err = r.onSchedule(ctx, name, func(s backend.Shard) error {
		sent, err = s.RunSchedule(ctx, name)
		return err
	})
	return sent, err
}

// Schedules takes the copy that has come further of one that is on its way, and so does ScheduleStats.
func (r *Router) Schedules(ctx context.Context) ([]backend.Schedule, error) {
	lists, err := gatherAll(ctx, r, func(s backend.Shard) ([]backend.Schedule, error) { return s.Schedules(ctx) })
	return mergeSorted(lists, func(a, b backend.Schedule) int { return cmp.Compare(a.Name, b.Name) }, func(to *backend.Schedule, from backend.Schedule) {
		if from.Last > to.Last {
			*to = from
		}
	}), err
}

func (r *Router) ScheduleStats(ctx context.Context) ([]backend.ScheduleStats, error) {
	lists, err := gatherAll(ctx, r, func(s backend.Shard) ([]backend.ScheduleStats, error) { return s.ScheduleStats(ctx) })
	return mergeSorted(lists, func(a, b backend.ScheduleStats) int { return cmp.Compare(a.Name, b.Name) }, func(to *backend.ScheduleStats, from backend.ScheduleStats) {
		if from.Last.After(to.Last) {
			*to = from
		}
	}), err
}
