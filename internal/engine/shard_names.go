package engine

import (
	"cmp"
	"context"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
)

// Shard 0 records the shard of each topic's and each schedule's name. Its own from before there were shards need no record.
// A shard creates a topic only while its host, which has claimed the name, has reserved it.

func (sh *sharding) holder(name string) backend.Holder {
	key := stored.Name{Name: name}.Key()
	if value, ok := sh.journal.Get(key); ok {
		def, err := stored.Decode[stored.Name](key, value)
		if err != nil {
			sh.journal.Corrupt(key)
		}
		return backend.Holder{Shard: def.Shard, Taken: true, Serial: def.Serial}
	}
	schedule, isSchedule := strings.CutPrefix(name, backend.SchedulePrefix)
	t := sh.catalog.topics[name]
	if t != nil && t.isHome() || isSchedule && sh.catalog.engine.schedules[schedule] != nil {
		return backend.Holder{Taken: true}
	}
	return backend.Holder{Shard: backend.NoShard}
}

func (sh *sharding) Holder(ctx context.Context, name string) (holder backend.Holder, err error) {
	err = sh.inspect(ctx, func() error {
		err := sh.loadMayUnlock(ctx, func() { sh.holder(name) })
		holder = sh.holder(name)
		return err
	})
	return holder, err
}

func (sh *sharding) Claim(ctx context.Context, c backend.NameClaim) (holder backend.Holder, err error) {
	checked := rules.CheckTopicName(c.Name)
	if schedule, ok := strings.CutPrefix(c.Name, backend.SchedulePrefix); ok {
		checked = rules.CheckScheduleName(schedule)
	}
	err = sh.change(ctx, func() error {
		if sh.meta.Shard != 0 || c.To < backend.NoShard || c.To >= sh.layout.Shards {
			return errs.Invalid("shard %d cannot give a name to shard %d", sh.meta.Shard, c.To)
		}
		if err := cmp.Or(checked, sh.loadMayUnlock(ctx, func() { sh.holder(c.Name) }), sh.awaitThaw(ctx)); err != nil {
			return err
		}
		holder = sh.holder(c.Name)
		def := stored.Name{Name: c.Name, Shard: c.To, Serial: sh.nextSerial()}
		switch {
		case holder.Taken && holder.Shard != c.From:
		case c.To != backend.NoShard:
			stored.Save(sh.journal, def)
			sh.noteLayout(&sh.layout.Names)
		case holder.Serial == c.Serial:
			sh.journal.Delete(def.Key())
		}
		holder = sh.holder(c.Name)
		return nil
	})
	return holder, err
}

func (sh *sharding) Reserve(ctx context.Context, name string, reserved bool) error {
	return sh.read(ctx, func() error {
		if reserved {
			err := sh.awaitThaw(ctx)
			if err == nil {
				sh.reserved[name]++
			}
			return err
		}
		sh.reserved[name]--
		if sh.reserved[name] <= 0 {
			delete(sh.reserved, name)
		}
		sh.catalog.engine.scheduling.retrySchedulesOf(name)
		return nil
	})
}

// checkReserved returns why this shard cannot create a topic, or nil.
func (cat *catalog) checkReserved(name string) error {
	if cat.sharded() && cat.reserved[name] <= 0 && !backend.IsEverywhere(name) {
		return errMoved(name)
	}
	return nil
}
