package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

// A schedule moves in four steps: it stops here, its new shard adopts it, shard 0 gives that its name, and it is deleted here.
// Routers change it only where its name is.

func scheduleLock(name string) []string { return []string{backend.SchedulePrefix + name} }

func (h *Host) DeclareSchedule(ctx context.Context, name string, cfg backend.ScheduleConfig) (s backend.Schedule, err error) {
	declare := func() error {
		s, err = h.Part.DeclareSchedule(ctx, name, cfg)
		return err
	}
	if err := declare(); !directory.Moved(err) {
		return s, err
	}
	if err := h.checkScheduleTopic(ctx, cfg.Message); err != nil {
		return s, err
	}
	err = h.names.with(ctx, scheduleLock(name), func() error {
		if h.isLeaving(ctx, name) {
			return errs.ErrMoved
		}
		return h.reserving(ctx, scheduleLock(name), declare)
	})
	return s, err
}

func (h *Host) isLeaving(ctx context.Context, schedule string) bool {
	moving, err := h.StopSchedule(ctx, schedule, backend.NoShard)
	return err == nil && moving.To != backend.NoShard
}

// checkScheduleTopic makes the checks that the engine cannot, if the topic lies elsewhere.
func (h *Host) checkScheduleTopic(ctx context.Context, m backend.Outgoing) error {
	t, err := h.dir.Fetch(ctx, m.Topic)
	switch {
	case err != nil:
		return err
	case !t.Exists && h.cfg.RequireTopics:
		return rules.Undeclared(m.Topic)
	case t.Config.Type <= mqtype.Mixed:
		return nil
	case t.Config.Type == mqtype.Delay:
		m.Delay = 1 // Its ticks count as delayed there.
	}
	return rules.CheckAccepted(m.Topic, &mqtype.TopicConfig{Type: t.Config.Type}, &m, false)
}

func (h *Host) DeleteSchedule(ctx context.Context, name string) error {
	if !h.sharded() {
		return h.Part.DeleteSchedule(ctx, name)
	}
	return h.names.with(ctx, scheduleLock(name), func() error {
		if h.isLeaving(ctx, name) {
			return errs.ErrMoved
		}
		err := h.Part.DeleteSchedule(ctx, name)
		if err == nil {
			h.reviewName(scheduleLock(name)[0])
		}
		return err
	})
}

func (h *Host) RunSchedule(ctx context.Context, name string) (backend.Sent, error) {
	sent, err := h.Part.RunSchedule(ctx, name)
	if !directory.Moved(err) {
		return sent, err
	}
	chores, failure := h.Chores(ctx, 0)
	i := slices.IndexFunc(chores.Schedules, func(s backend.MisplacedSchedule) bool { return s.Name == name })
	if i >= 0 {
		chores.Schedules[i].Due = true
		failure = h.relocate(ctx, chores.Schedules[i])
	}
	if errors.Is(failure, errs.ErrNotFound) { // Its topic has not been declared.
		return sent, failure
	}
	return sent, err // The router comes again.
}

// relocate takes a schedule to the shard that stores its message. A topic that does not exist is created here once a tick needs it.
func (h *Host) relocate(ctx context.Context, s backend.MisplacedSchedule) error {
	return h.names.with(ctx, scheduleLock(s.Name), func() error {
		moving, err := h.StopSchedule(ctx, s.Name, backend.NoShard)
		if errors.Is(err, errs.ErrNotFound) {
			return nil
		}
		if err == nil && moving.To == backend.NoShard {
			moving, err = h.beginMove(ctx, s)
		}
		if err != nil || moving.To == backend.NoShard {
			return err
		}
		name := scheduleLock(s.Name)[0]
		holder, err := h.shard(0).Locate(ctx, name, false)
		if err == nil && holder.Shard == h.cfg.Shard {
			err = h.shard(moving.To).OfferSchedule(ctx, moving)
			if err == nil {
				_, err = h.claim(ctx, name, moving.To)
			}
		}
		if err != nil {
			return err
		}
		return h.Part.DeleteSchedule(ctx, s.Name)
	})
}

// beginMove stops a schedule, if it has somewhere to go and is free to.
func (h *Host) beginMove(ctx context.Context, s backend.MisplacedSchedule) (backend.MovingSchedule, error) {
	stays := backend.MovingSchedule{To: backend.NoShard}
	t, err := h.dir.Fetch(ctx, s.Topic)
	switch {
	case err != nil || !t.Exists && !s.Due:
		return stays, err
	case !t.Exists && h.cfg.RequireTopics:
		return stays, rules.Undeclared(s.Topic)
	case !t.Exists:
		_, err := h.DeclareTopic(ctx, s.Topic, mqtype.TopicConfig{})
		return stays, err
	}
	owner := t.ScheduleOwner(s.Name, s.Topic, s.Head)
	if owner == h.cfg.Shard {
		return stays, nil
	}
	holder, err := h.shard(0).Locate(ctx, scheduleLock(s.Name)[0], false)
	if err == nil && holder.Shard != h.cfg.Shard {
		err = fmt.Errorf("schedule %q has yet to arrive: %w", s.Name, errs.ErrMoved)
	}
	if err := cmp.Or(err, directory.Reach(ctx, []int{owner}, h.shard)); err != nil {
		return stays, err
	}
	return h.StopSchedule(ctx, s.Name, owner)
}

func (h *Host) OfferSchedule(ctx context.Context, moving backend.MovingSchedule) error {
	return h.names.with(ctx, scheduleLock(moving.Name), func() error {
		holder, err := h.shard(0).Locate(ctx, scheduleLock(moving.Name)[0], false)
		if err != nil {
			return err
		} else if holder.Shard != moving.From {
			return fmt.Errorf("%w: shard %d does not hold schedule %.127q", errs.ErrConflict, moving.From, moving.Name)
		}
		return h.AdoptSchedule(ctx, moving)
	})
}
