package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// meta is what is stored about the broker as a whole.
type meta struct {
	LastID keys.ID `json:"LastID"`
	Opens  uint64  `json:"Opens"`
	Clean  bool    `json:"Clean"` // the last stop was a Close
	// Resorting is set until the timers have followed a correction of the clock.
	Resorting bool `json:"Resorting,omitempty"`
	clock.History
}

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

func (e *Engine) stale() bool { return e.view && e.cfg.Replicated }

func load(store storage.Store, cfg Config, view bool) (*Engine, error) {
	e := &Engine{
		cfg: cfg, store: store, view: view,
		epoch: record.Epoch(cfg.Random() >> 16), token: cfg.Random(),
		cache:         topiclog.NewCache(cfg.CacheBytes),
		topics:        map[string]*topic{},
		topicsByID:    map[keys.ID]*topic{},
		groups:        map[string]*group{},
		subscriptions: map[keys.ID]*subscription{},
		rosters:       map[string]*roster{},
		consumers:     map[backend.ConsumerID]*consumer{},
		receives:      map[*receive]struct{}{},
	}
	e.life, e.end = context.WithCancelCause(context.Background())
	e.closed = sync.OnceValue(e.close)
	e.alarms.engine = e
	e.lapse.ring, e.expiry.ring, e.checks.alarm.ring = e.suspects.raise, e.maintainMarks, e.checks.due.raise
	e.checks.overdue.ring = e.checkCheckers
	e.jumped.ring, e.resort.alarm.ring = e.followJump, e.resortTimers
	e.journal = journal.New(store, &e.mu, journal.Config{
		Confirm: cfg.Confirm, SyncInterval: cfg.SyncInterval, Unstored: view, KeepStore: cfg.KeepStore,
		Seal: e.seal, Confirmed: e.confirmed, Failed: e.failed,
	})

	e.lock()
	defer e.unlock()
	err := e.checkFormat()
	if err == nil {
		e.recover()
	}
	err = cmp.Or(e.journal.Err(), err)
	if err != nil {
		e.stop(err)
		return nil, err
	}
	return e, nil
}

func (e *Engine) recover() {
	metas := loadAll[meta](e, keys.Broker, nil)
	if len(metas) != 1 {
		e.journal.Corrupt(keys.Broker)
		return
	}
	e.meta = metas[0]
	e.steady = clock.NewSteady(e.cfg.Clock, e.meta.History)
	e.now()

	e.meta.Opens++
	e.serial = e.meta.Opens << 40
	e.marks, e.txs = marks.Open(e.journal, &e.steady.History, marks.Config{Needed: e.markNeeded, Costly: e.markCostly}), txn.Open(e.journal)

	topics, groups := e.topicsByID, map[keys.ID]*group{}
	for _, def := range loadAll[topicDef](e, keys.Topics, DecodeTopic) {
		e.addTopic(def).load()
	}
	for _, def := range loadAll[groupDef](e, keys.Groups, DecodeGroup) {
		groups[def.ID] = e.addGroup(def)
	}
	started := 0
	for _, def := range loadAll[subscriptionDef](e, keys.Subscriptions, DecodeSubscription) {
		f, err := loadFilters(&def)
		if err != nil || groups[def.Group] == nil || topics[def.Topic] == nil {
			e.journal.Corrupt(keys.Subscriptions.ID(def.ID))
			return
		}
		s := e.addSubscription(def, groups[def.Group], topics[def.Topic], f)
		if def.Broadcast && def.ResumeKey == "" && !e.cfg.Legacy.hasMembers(def.ID) {
			s.delete()
			s.topic.log.Abandoned()
		} else if s.Load(); !e.meta.Clean && !e.view && !e.cfg.Legacy.survived() {
			started += s.Suspect()
		}
	}
	if e.journal.Err() != nil {
		return
	}
	e.awaitReclaims()
	for _, s := range sortedValues(e.subscriptions) {
		s.resume(started)
		if s.absent() {
			s.awaitReturn()
		}
		s.changed()
	}
	e.inherit()
	for _, t := range sortedValues(e.topics) {
		t.armTimers()
		if t.Config.MaxAge > 0 {
			t.sweepNow()
		}
	}
	e.followJump()
	if e.txs.After(0) != nil {
		e.watchCheckers(e.now().Steady)
	}
	e.meta.Clean = false
	e.saveMeta()
}

// definition is a value that is stored as JSON, because it is small and rarely written.
type definition interface {
	meta | topicDef | groupDef | subscriptionDef
}

// loadAll returns the definitions under a prefix. Check may be nil.
func loadAll[D definition](e *Engine, prefix keys.Key, check func(key, value []byte) (Definition, error)) (defs []D) {
	e.journal.ScanPrefix(prefix, func(key, value []byte) bool {
		var def D
		err := json.Unmarshal(value, &def)
		if err == nil && check != nil {
			_, err = check(key, value)
		}
		if err != nil {
			e.journal.Corrupt(key)
			return false
		}
		defs = append(defs, def)
		return true
	})
	return defs
}

func save[D definition](e *Engine, key keys.Key, def D) {
	value, err := json.Marshal(def)
	e.journal.Fail(err)
	e.journal.Set(key, value)
}

func (e *Engine) saveMeta() {
	if e.steady != nil {
		e.meta.History = e.steady.History
	}
	save(e, keys.Broker, e.meta)
}

func (e *Engine) newID() keys.ID {
	e.meta.LastID++
	e.saveMeta()
	return e.meta.LastID
}

// sortedValues keeps the order of a map from deciding anything, so that a seed replays a run.
func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// The enumerations in a definition are stored as numbers, although they marshal as text. These methods shadow them.

func (d *topicDef) stored() any {
	type plain topicDef
	type config struct {
		*mqtype.TopicConfig
		Type, WhenFull, Perm *int
	}
	c := &d.Config
	return &struct {
		*plain
		Config config
	}{(*plain)(d), config{c, (*int)(&c.Type), (*int)(&c.WhenFull), (*int)(&c.Perm)}}
}

func (d *groupDef) stored() any {
	type plain groupDef
	type config struct {
		*mqtype.ConsumerGroupConfig
		Order, OnExhausted *int
	}
	c := &d.Config
	return &struct {
		*plain
		Config config
	}{(*plain)(d), config{c, (*int)(&c.Order), (*int)(&c.OnExhausted)}}
}

func (d topicDef) MarshalJSON() ([]byte, error)      { return json.Marshal(d.stored()) }
func (d groupDef) MarshalJSON() ([]byte, error)      { return json.Marshal(d.stored()) }
func (d *topicDef) UnmarshalJSON(value []byte) error { return json.Unmarshal(value, d.stored()) }
func (d *groupDef) UnmarshalJSON(value []byte) error { return json.Unmarshal(value, d.stored()) }
