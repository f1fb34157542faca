package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/storage"
)

// Open recovers the engine from a store, which it owns if it succeeds.
func Open(store storage.Store, cfg Config) (*Engine, error) {
	e, err := load(store, cfg, false)
	if err != nil {
		return nil, err
	}
	e.lock()
	e.journal.Start()
	opened := e.journal.Demand(e.journal.Ticket(), storage.Synced)
	e.unlock()
	if err := opened.Wait(context.Background()); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// View opens an engine for looking into a store that does not change, which it owns if it succeeds. Its clock stands
// still, nothing that it does is stored, and if the store is a replica its answers are marked as stale.
func View(store storage.Store, cfg Config) (*Engine, error) {
	wall, _ := cfg.Clock.Read()
	cfg.Clock, cfg.AlertAt, cfg.ReclaimTime = clock.NewFake(time.Unix(0, wall)), 0, 0
	return load(store, cfg, true)
}

func load(store storage.Store, cfg Config, view bool) (*Engine, error) {
	c := &core{cfg: cfg, store: store, view: view, epoch: record.Epoch(cfg.Random() >> 16), cache: topiclog.NewCache(cfg.CacheBytes)}
	c.shared = delivery.Shared{Token: cfg.Random(), Serial: &c.serial}
	e := &Engine{core: c}
	e.catalog = &catalog{
		core: c, engine: e, topics: map[string]*topic{}, topicsByID: map[keys.ID]*topic{},
		groups: map[string]*group{}, subscriptions: map[keys.ID]*subscription{},
	}
	e.upkeep = &upkeep{core: c, catalog: e.catalog}
	e.sending = &sending{core: c, catalog: e.catalog, upkeep: e.upkeep}
	e.scheduling = &scheduling{core: c, catalog: e.catalog, sending: e.sending, schedules: map[string]*schedule{}}
	e.transacting = &transacting{core: c, catalog: e.catalog, upkeep: e.upkeep, sending: e.sending}
	e.delivering = &delivering{
		core: c, catalog: e.catalog, upkeep: e.upkeep,
		consumers: map[backend.ConsumerID]*consumer{}, peers: map[string]*peerSet{}, receives: map[*receive]struct{}{},
	}
	e.operating = &operating{core: c, catalog: e.catalog, upkeep: e.upkeep, transacting: e.transacting}
	e.sharding = &sharding{core: c, catalog: e.catalog, decisions: map[record.ID]stored.Decision{}, pins: map[string]*pin{}}
	e.life, e.end = context.WithCancelCause(context.Background())
	e.closed = sync.OnceValue(e.close)
	e.alarms.core = c
	e.delivering.lapse.ring = e.delivering.suspects.raise
	e.expiry.ring = e.maintainMarks
	e.transacting.checks.alarm.ring = e.transacting.checks.due.raise
	e.transacting.unbundle.ring = func() { e.txs.Unbundle() }
	e.transacting.checks.overdue.ring = e.transacting.checkCheckers
	e.jumped.ring = e.followClock
	e.upkeep.resort.alarm.ring = e.upkeep.resortTimers
	e.journal = journal.New(store, &e.mu, journal.Config{
		Confirm: cfg.Confirm, SyncInterval: cfg.SyncInterval, Unstored: view, KeepStore: cfg.KeepStore,
		Seal: e.seal, Confirmed: e.confirmed, Failed: e.failed,
	})

	e.lock()
	defer e.unlock()
	err := e.checkFormat()
	if err == nil {
		e.recover()
		err = e.checkShard()
	}
	err = cmp.Or(e.journal.Err(), err)
	if err != nil {
		e.stop(err)
		return nil, err
	}
	return e, nil
}

func (e *Engine) recover() {
	metas := loadAll[stored.Broker](e.journal, keys.Broker)
	if len(metas) != 1 {
		e.journal.Corrupt(keys.Broker)
		return
	}
	e.meta = metas[0]
	e.steady = clock.NewSteady(e.cfg.Clock, e.meta.History)
	e.now()

	e.meta.Opens++
	e.serial = e.meta.Opens << 40
	e.initLayout()
	e.marks = marks.Open(e.journal, &e.steady.History, marks.Config{Needed: e.catalog.markNeeded, Costly: e.catalog.markCostly})
	e.txs = txn.Open(e.journal)
	e.shared.Journal, e.shared.Marks, e.shared.Clock = e.journal, e.marks, &e.steady.History

	topics, groups := e.catalog.topicsByID, map[keys.ID]*group{}
	for _, def := range loadAll[stored.Topic](e.journal, keys.Topics) {
		e.catalog.addTopic(def).load()
	}
	for _, def := range loadAll[stored.Group](e.journal, keys.Groups) {
		groups[def.ID] = e.catalog.addGroup(def)
	}
	started := 0
	for _, def := range loadAll[stored.Subscription](e.journal, keys.Subscriptions) {
		if groups[def.Group] == nil || topics[def.Topic] == nil {
			e.journal.Corrupt(keys.Subscriptions.ID(def.ID))
			return
		}
		s := e.catalog.addSubscription(def, groups[def.Group], topics[def.Topic], loadFilters(&def))
		if def.Broadcast && def.ResumeKey == "" && !e.cfg.Carryover.hasMembers(def.ID) {
			s.delete()
			s.topic.log.ReviewKept()
			continue
		}
		s.Load()
		s.restoreLocks()
		if !e.meta.Clean && !e.view && !e.cfg.Carryover.survived() {
			started += s.MarkSuspects()
		}
	}
	if e.journal.Err() != nil {
		return
	}
	e.delivering.reserveForReclaims()
	for _, s := range sortedValues(e.catalog.subscriptions) {
		s.resume(started)
		if s.absent() {
			s.beginAbsence()
		}
		s.changed()
	}
	e.sharding.loadDecisions()
	e.restoreConsumers()
	for _, t := range sortedValues(e.catalog.topics) {
		t.armTimers()
		t.watchIndex()
		if t.Config.MaxAge > 0 {
			t.sweepNow()
		}
	}
	e.scheduling.loadSchedules()
	e.followClock()
	if e.txs.After(0) != nil {
		e.transacting.watchCheckers(e.now().Steady)
	}
	e.meta.Clean = false
	e.saveMeta()
}

// followClock lets the parts that keep deadlines follow a jump of the clock, or the time between two runs.
func (e *Engine) followClock() {
	e.upkeep.followJump()
	e.scheduling.reviewSchedules()
}

// checkFormat refuses a store that the engine cannot read. Any other gets the present version with the first commit, so
// no older release ever meets a newer value. Older values are read as they are.
func (e *Engine) checkFormat() error {
	if _, member := e.journal.Get(keys.Replica); member {
		return fmt.Errorf("%w that stands alone: it belongs to a member of a cluster; open it as one, or make a backup of the cluster", storage.ErrForeign)
	}
	if err := stored.CheckStore(e.store); err != nil {
		return err
	}
	found, ok := e.journal.Get(keys.Format)
	if version := keys.Version(stored.FormatVersion); !bytes.Equal(found, version) {
		e.journal.Set(keys.Format, version)
	}
	if !ok {
		e.meta = stored.Broker{Clean: true, Shard: e.cfg.Shard, LastID: keys.FirstID(e.cfg.Shard)}
		e.saveMeta()
	}
	return nil
}

// checkShard refuses to run a shard's store as anything but that shard.
func (e *Engine) checkShard() error {
	switch {
	case e.journal.Err() != nil:
	case e.meta.Shards > 1 && e.cfg.HeldKeys == nil:
		return fmt.Errorf("%w: the directory has only the first of %d shards; restore the whole backup, with its folder of shards", storage.ErrCorrupt, e.meta.Shards)
	case e.view:
	case e.sharded() && e.cfg.HeldKeys == nil:
		return fmt.Errorf("%w that stands alone: it is shard %d of several; open the directory that has them all", storage.ErrForeign, e.meta.Shard)
	case e.meta.Shard != e.cfg.Shard:
		return fmt.Errorf("%w of shard %d: it holds shard %d", storage.ErrForeign, e.cfg.Shard, e.meta.Shard)
	}
	return nil
}

// loadAll returns the definitions under a prefix.
func loadAll[D stored.Definition](j *journal.Journal, prefix keys.Key) (defs []D) {
	j.ScanPrefix(prefix, func(key, value []byte) bool {
		def, err := stored.Decode[D](key, value)
		if err != nil {
			j.Corrupt(key)
			return false
		}
		defs = append(defs, def)
		return true
	})
	return defs
}
