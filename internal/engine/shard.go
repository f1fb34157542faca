package engine

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// sharding owns what an engine records as one of several shards: decisions for the others, and snapshots for a backup.
//
// It never calls another shard. Its host does, and learns from Chores what is left to do, so a crash at any point only
// leaves a chore.
type sharding struct {
	*core
	catalog *catalog

	decisions map[record.ID]stored.Decision
	pins      map[string]*pin
}

// shardState is what the other parts know of shards.
type shardState struct {
	layout        backend.Layout
	layoutChanged signal
	choreVersion  uint64
	choresChanged signal

	reserved  map[string]int // the names that may be created or changed here, with the number of calls that want to
	freezes   map[string]*time.Timer
	thawed    signal
	inherited inheritedKeys // for this critical section only
}

func (e *core) sharded() bool { return e.meta.Shard > 0 || e.meta.Shards > 1 }

func errMoved(topic string) error { return fmt.Errorf("topic %q: %w", topic, errs.ErrMoved) }

// initLayout makes the counters differ from those of any other run.
func (e *core) initLayout() {
	start := uint64(e.epoch) | 1
	e.layout = backend.Layout{Shards: max(e.meta.Shards, 1), Routes: start, Names: start, Groups: start}
	e.choreVersion = start
	e.reserved, e.freezes = map[string]int{}, map[string]*time.Timer{}
}

// noteLayout takes one of the layout's counters.
func (e *core) noteLayout(counter *uint64) {
	if e.sharded() {
		*counter++
		e.layoutChanged.raise()
	}
}

func (e *core) noteChore() {
	e.choreVersion++
	e.choresChanged.raise()
}

func (sh *sharding) Layout(ctx context.Context, known backend.Layout) (layout backend.Layout, err error) {
	err = sh.read(ctx, func() (err error) {
		for err == nil && sh.layout == known {
			err = sh.awaitSignal(ctx, &sh.layoutChanged)
		}
		layout = sh.layout
		if err != nil || !sh.sharded() {
			return err
		}
		return sh.awaitConfirmed(ctx)
	})
	return layout, err
}

func (sh *sharding) Load(ctx context.Context) (load backend.Load, err error) {
	err = sh.read(ctx, func() error {
		load.Seeded = sh.meta.Seeded || sh.meta.Shard == 0
		return sh.catalog.eachTopicMayUnlock(ctx, func(t *topic) error {
			load.Bytes += t.bytes()
			if !backend.IsEverywhere(t.Name) {
				load.Topics++
			}
			return nil
		})
	})
	return load, err
}

func (sh *sharding) Fence(ctx context.Context) error {
	return sh.change(ctx, func() error {
		sh.saveMeta()
		return nil
	})
}

func (sh *sharding) Chores(ctx context.Context, known uint64) (chores backend.Chores, err error) {
	err = sh.inspect(ctx, func() (err error) {
		for err == nil && sh.choreVersion == known {
			err = sh.awaitSignal(ctx, &sh.choresChanged)
		}
		chores = backend.Chores{Version: sh.choreVersion, Schedules: sh.catalog.engine.scheduling.misplaced()}
		for _, d := range sh.decisions {
			chores.Decisions = append(chores.Decisions, plainDecision(d))
		}
		for _, t := range sh.catalog.topics {
			if t.needsSettling() {
				chores.Topics = append(chores.Topics, t.Name)
			}
		}
		for _, s := range sh.catalog.subscriptions {
			if s.waitsAtGate() {
				chores.Gates = append(chores.Gates, s.describeGate())
			}
		}
		return err
	})
	return chores, err
}

// Placement returns what SetPlacement has stored, or nil, and the number of shards.
func (sh *sharding) Placement(ctx context.Context) (placement []byte, shards int, err error) {
	err = sh.inspect(ctx, func() error {
		value, _ := sh.journal.Get(keys.Placement)
		placement, shards = bytes.Clone(value), sh.layout.Shards
		return nil
	})
	return placement, shards, err
}

// SetPlacement has shard 0 store where the shards lie, and raises their number.
func (sh *sharding) SetPlacement(ctx context.Context, placement []byte, shards int) error {
	return sh.changeAcross(ctx, func() error {
		if sh.meta.LastID.Shard() != 0 {
			return fmt.Errorf("%w: the broker has had more than %d topics, groups and subscriptions, and so cannot become one of several shards",
				errs.ErrConflict, keys.FirstID(1))
		}
		sh.journal.Set(keys.Placement, bytes.Clone(placement))
		if shards > sh.layout.Shards {
			sh.meta.Shards, sh.layout.Shards = shards, shards
			sh.saveMeta()
			sh.noteLayout(&sh.layout.Routes)
			sh.noteChore()
			for _, t := range sh.catalog.topics {
				t.ownQueues = nil
			}
		}
		return nil
	})
}
