package host

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

// Each shard copies the groups of shard 0, so that a consumer needs none but its topic's. It never deletes one for its absence
// there, which a recovery of shard 0 may have caused.

// groupsLock is the name whose lock covers the copying and deleting of groups. Nothing else can have it.
var groupsLock = []string{" groups"}

// followShardZero copies the groups whenever they change, and takes news of the number of shards.
func (h *Host) followShardZero() {
	if load, err := h.Part.Load(h.life); err == nil && load.Seeded {
		close(h.seeded)
	}
	for known := (backend.Layout{Shards: -1}); h.life.Err() == nil; {
		layout, err := h.shard(0).Layout(h.life, known)
		if err != nil {
			directory.Sleep(h.life, time.Second)
			continue
		}
		h.dir.Raise(layout.Shards)
		if layout.Groups != known.Groups {
			h.start("the groups of shard 0", h.copyGroups)
		}
		if layout.Shards != known.Shards { // Topics may have waited for more.
			if chores, err := h.Chores(h.life, 0); err == nil {
				h.startChores(chores)
			}
		}
		known = layout
	}
}

// copyGroups pauses afterwards for ten times as long as it has taken, so that a burst of changes costs little.
func (h *Host) copyGroups(ctx context.Context) error {
	began := time.Now()
	err := h.names.with(ctx, groupsLock, func() error {
		groups, err := h.shard(0).Groups(ctx)
		if err == nil {
			err = h.FollowGroups(ctx, groups, false)
		}
		select {
		case <-h.seeded:
		default:
			if err == nil {
				err = h.seed(ctx)
			}
		}
		return err
	})
	directory.Sleep(ctx, min(10*time.Since(began), time.Second))
	return err
}

// seed gives a new shard the groups' own topics, with their configurations and subscriptions.
func (h *Host) seed(ctx context.Context) error {
	topics, err := h.shard(0).Topics(ctx)
	for _, t := range topics {
		if err != nil || !backend.IsEverywhere(t.Name) {
			continue
		}
		var def backend.Definition
		def, err = h.shard(0).Definition(ctx, t.Name)
		if err == nil {
			err = h.FollowTopic(ctx, def)
		}
	}
	if err == nil {
		err = h.FollowGroups(ctx, nil, true)
	}
	if err == nil {
		close(h.seeded)
	}
	return err
}

func (h *Host) RefreshGroup(ctx context.Context, group string) error {
	if h.cfg.Shard == 0 {
		return nil
	}
	return h.copyGroup(ctx, 0, group)
}

func (h *Host) copyGroup(ctx context.Context, from int, group string) error {
	return h.names.with(ctx, groupsLock, func() error {
		g, err := h.shard(from).Group(ctx, group)
		if errors.Is(err, errs.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return h.FollowGroups(ctx, []backend.Group{g}, false)
	})
}

// register follows the creation of a group here. If shard 0 has it, its configuration holds, and otherwise this one does. Without
// shard 0, the group stays as it is until that has one to copy.
func (h *Host) register(group string) {
	ctx := h.detached(directory.Brief)
	_ = h.names.with(ctx, groupsLock, func() error {
		g, err := h.shard(0).Group(ctx, group)
		if err == nil {
			return h.FollowGroups(ctx, []backend.Group{g}, false)
		} else if !errors.Is(err, errs.ErrNotFound) {
			return err
		}
		g, err = h.Group(ctx, group)
		var cfg mqtype.ConsumerGroupConfig // It must not undo a declaration that comes at the same time.
		if g.Config.Order != rules.GroupDefaults.Order {
			cfg.Order = g.Config.Order
		}
		if err == nil {
			_, err = h.shard(0).DeclareGroup(ctx, group, cfg)
		}
		return err
	})
}

func (h *Host) DeleteGroup(ctx context.Context, group string) error {
	return h.names.with(ctx, groupsLock, func() error { return h.Part.DeleteGroup(ctx, group) })
}
