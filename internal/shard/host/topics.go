package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (h *Host) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (t backend.Topic, err error) {
	declare := func() error {
		t, err = h.Part.DeclareTopic(ctx, name, cfg)
		return err
	}
	err = h.changeTopic(ctx, name, &t, func() error {
		if !h.sharded() {
			return declare()
		}
		return h.reserving(ctx, h.missing(ctx, []string{name}), declare)
	})
	return t, err
}

func (h *Host) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (t backend.Topic, ok bool, err error) {
	err = h.changeTopic(ctx, name, &t, func() error {
		t, ok, err = h.Part.ReplaceTopic(ctx, name, version, cfg)
		return err
	})
	return t, ok, err
}

// changeTopic calls change, and has the topic's other parts follow. It then brings the snapshot, which change sets, up to date.
func (h *Host) changeTopic(ctx context.Context, name string, snapshot *backend.Topic, change func() error) error {
	if !h.sharded() || backend.IsEverywhere(name) {
		return change()
	}
	return h.names.with(ctx, []string{name}, func() error {
		before, _ := h.Topic(ctx, name) // A topic that is missing has no version.
		if err := change(); err != nil || snapshot.Name == "" {
			return err
		}
		err := h.settle(h.detached(directory.Election), name)
		if err != nil && !errors.Is(err, errTooFewShards) && snapshot.Version != before.Version {
			return fmt.Errorf("%w: the change is stored, and holds on each of the topic's shards once that is back: %s", errs.ErrOutcomeUnknown, err.Error())
		}
		if now, err := h.Topic(ctx, name); err == nil {
			*snapshot = now
		}
		return nil
	})
}

func (h *Host) DeleteTopic(ctx context.Context, name string) error {
	if !h.sharded() || backend.IsEverywhere(name) {
		return h.Part.DeleteTopic(ctx, name)
	}
	return h.names.with(ctx, []string{name}, func() error {
		def, err := h.Definition(ctx, name)
		switch {
		case err != nil:
			return err
		case def.Route.Home() != h.cfg.Shard:
			return fmt.Errorf("topic %q: %w", name, errs.ErrMoved)
		case len(def.Route.Shards) == 1:
			return h.deleteHome(ctx, name)
		}
		// A shard that is out of reach now would keep the topic half deleted until it is back.
		err = directory.Reach(ctx, def.Route.Shards[1:], h.shard)
		if err == nil {
			err = h.RetireTopic(ctx, name)
		}
		if err != nil {
			return err
		}
		if err := h.settle(ctx, name); err != nil {
			return fmt.Errorf("%w: the topic takes no more messages, and goes once all of its shards are back: %s", errs.ErrOutcomeUnknown, err.Error())
		}
		return nil
	})
}

func (h *Host) deleteHome(ctx context.Context, name string) error {
	defer h.reviewName(name)
	return h.Part.DeleteTopic(ctx, name)
}

var errTooFewShards = errors.New("too few shards answer for the topic to have all that it asks for")

// settle takes a topic whose home this is through the steps that it has left. The caller has its name's lock.
func (h *Host) settle(ctx context.Context, name string) error {
	refresh := func(s backend.Shard) error { return s.RefreshTopic(ctx, name, h.cfg.Shard) }
	for {
		def, err := h.Definition(ctx, name)
		if errors.Is(err, errs.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		shards := def.Route.Shards
		lacking := min(def.Config.Shards, h.dir.Known()) - len(shards)
		switch {
		case def.Retired:
			err = directory.OnEach(shards[1:], h.shard, refresh)
			if err == nil {
				return h.deleteHome(ctx, name)
			}
		case def.Unconfirmed:
			err = directory.OnEach(shards[1:def.Established], h.shard, refresh)
			if err == nil {
				err = directory.OnEach(shards[def.Established:], h.shard, refresh)
			}
			if err == nil {
				err = h.ConfirmTopic(ctx, name, def.Version)
			}
		case lacking > 0:
			err = h.grow(ctx, name, shards, lacking)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// grow begins only if all of the topic's shards answer, since the messages that move have to wait until all have followed.
func (h *Host) grow(ctx context.Context, name string, shards []int, lacking int) error {
	err := directory.Reach(ctx, shards[1:], h.shard)
	var chosen backend.Route
	if err == nil {
		chosen, err = h.shard(0).Choose(ctx, backend.ShardsWanted{Count: lacking, Has: shards})
	}
	if err != nil || len(chosen.Shards) == 0 {
		return errors.Join(errTooFewShards, err)
	}
	return h.GrowTopic(ctx, name, chosen.Shards)
}

func (h *Host) RefreshTopic(ctx context.Context, name string, home int) error {
	if err := checkShard(home); err != nil || home == h.cfg.Shard {
		return err
	}
	return h.names.with(ctx, []string{name}, func() error {
		def, err := h.shard(home).Definition(ctx, name)
		switch {
		case err != nil && !errors.Is(err, errs.ErrNotFound):
			return err
		case err == nil && !def.Retired && slices.Contains(def.Route.Shards, h.cfg.Shard):
			return h.follow(ctx, def)
		}
		own, err := h.Definition(ctx, name)
		if errors.Is(err, errs.ErrNotFound) || err == nil && own.Route.Home() != home {
			return nil
		} else if err != nil {
			return err
		}
		return h.Part.DeleteTopic(ctx, name)
	})
}

// follow gives a new part the configurations of its groups first, in case this shard has yet to copy one.
func (h *Host) follow(ctx context.Context, def backend.Definition) error {
	for _, s := range def.Subscriptions {
		if _, err := h.Group(ctx, s.Group); !errors.Is(err, errs.ErrNotFound) {
			continue
		}
		if err := h.copyGroup(ctx, def.Route.Home(), s.Group); err != nil {
			return err
		}
	}
	return h.FollowTopic(ctx, def)
}
