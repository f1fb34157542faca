package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

type topic struct {
	stored.Topic
	engine                *Engine
	log                   *topiclog.Log
	index                 *postings.Index
	indexer               alarm // builds the index
	timers                *timers.Set
	subscriptions         []*subscription
	consumers             int   // open ones, over all subscriptions
	turn                  int   // the queue that round robin chooses next
	ownQueues             []int // see liveQueues
	committed, rolledBack int64 // half messages, in this run

	appended, unconfirmed bool // it is in the engine's list of that name
	deleted               bool
	release               releaser
	room                  signal // raised when a send that found the topic full may fit
	sweeper
	alerter
	unattended unattended
	waiting    waits
	tombstones []uint64 // the seqs of the last ones, among which are all that are not confirmed
	dropLog    lograte.Limit
}

func (cat *catalog) addTopic(def stored.Topic) *topic {
	t := &topic{Topic: def, engine: cat.engine}
	t.Config.Shards = max(t.Config.Shards, 1) // Format 1 has none.
	t.log = topiclog.New(cat.journal, cat.cache, def.ID, cat.epoch, t)
	t.index = postings.New(cat.journal, t.log, def.ID, postings.DefaultSizes, t.leasingCursor)
	t.indexer.ring = t.buildIndex
	t.timers = timers.New(cat.journal, def.ID)
	t.sweeper.alarm.ring = t.sweep
	t.alerter.alarm.ring = t.checkBacklogs
	t.release.alarm.ring = t.releaseDue
	t.unattended.alarm.ring = t.checkUnattended
	cat.topics[def.Name], cat.topicsByID[def.ID] = t, t
	return t
}

// load reads the state of a topic that is not new.
func (t *topic) load() {
	t.log.Load()
	t.index.Load()
	t.timers.Load()
	t.turn = int(t.log.End().Seq % topiclog.MaxQueues) // so that short-lived processes do not all start at 0
}

// createTopic takes a valid name and a resolved configuration.
func (cat *catalog) createTopic(name string, cfg mqtype.TopicConfig) *topic {
	t := cat.storeTopic(name, cfg)
	t.resubscribeFollowers()
	return t
}

func (cat *catalog) storeTopic(name string, cfg mqtype.TopicConfig) *topic {
	t := cat.addTopic(stored.Topic{ID: cat.newID(), Name: name, Config: cfg, Ungrouped: true})
	t.save()
	cat.noteLayout(&cat.layout.Names)
	return t
}

func (t *topic) save() { stored.Save(t.engine.journal, t.Topic) }

func (cat *catalog) findTopic(name string) (*topic, error) {
	if t := cat.topics[name]; t != nil {
		return t, nil
	}
	return nil, cmp.Or(rules.CheckTopicName(name), fmt.Errorf("topic %q %w", name, errs.ErrNotFound))
}

// loadTopicMayUnlock is findTopic, but may let go of the lock first to load what preview reads.
func (cat *catalog) loadTopicMayUnlock(ctx context.Context, name string, preview func(*topic)) (*topic, error) {
	err := cat.loadMayUnlock(ctx, func() {
		if t := cat.topics[name]; t != nil {
			preview(t)
		}
	})
	if err != nil {
		return nil, err
	}
	return cat.findTopic(name)
}

// checkUsable returns why a missing topic cannot be created by its first use, or nil.
func (cat *catalog) checkUsable(name string) error {
	err := cmp.Or(rules.CheckTopicName(name), cat.checkReserved(name))
	if err != nil || !cat.cfg.RequireTopics || rules.IsDeadLetterTopic(name) {
		return err
	}
	return rules.Undeclared(name)
}

// useTopic returns a topic, which it creates if need be. Call checkUsable first.
func (cat *catalog) useTopic(name string) *topic {
	if t := cat.topics[name]; t != nil {
		return t
	}
	return cat.createTopic(name, rules.TopicDefaults(name))
}

func (t *topic) configure(cfg mqtype.TopicConfig) {
	if cfg == t.Config {
		return
	}
	if cfg.Queues != t.Config.Queues {
		t.noteResize()
	}
	t.Config = cfg
	t.Version++
	t.reviseRoute()
	t.save()
	for _, s := range t.subscriptions {
		s.reconfigure()
	}
	t.room.raise()
	t.sweepNow()
}

// noteResize also forgets the resizes that no message lies before.
func (t *topic) noteResize() {
	oldest := t.log.Oldest()
	resizes := slices.Compact(append(slices.Clone(t.Resizes), t.log.Appended().Seq))
	t.Resizes = slices.DeleteFunc(resizes, func(seq uint64) bool { return seq <= oldest })
}

func (t *topic) delete() {
	e := t.engine
	for _, s := range slices.Clone(t.subscriptions) {
		for _, m := range s.members {
			m.consumer.followTopic(t.Name, m.filter)
		}
		s.delete()
	}
	for _, a := range []*alarm{&t.sweeper.alarm, &t.alerter.alarm, &t.release.alarm, &t.indexer, &t.unattended.alarm} {
		e.alarms.cancel(a)
	}
	t.deleted = true
	e.noteLayout(&e.layout.Routes)
	t.endWaits(nil)
	t.room.raise()
	e.txs.DropTopic(t.ID)
	e.marks.DeleteOwner(t.ID)
	e.journal.Delete(keys.Topics.ID(t.ID))
	size := t.bytes()
	t.log.Destroy()
	if size >= compactBytes {
		e.upkeep.compact(keys.Of(t.ID), keys.Of(t.ID).End())
	}
	delete(e.catalog.topics, t.Name)
	delete(e.catalog.topicsByID, t.ID)
}

// queueCount lies above the IDs of all queues: those that were retired after they had received a message, and those of other shards.
func (t *topic) queueCount() int {
	if t.Part != nil { // A retired queue keeps its ID, which may lie below those of other shards.
		return len(t.Part.Queues)
	}
	live := t.liveQueues()
	return max(live[len(live)-1]+1, len(t.log.Appended().Offsets))
}

func (t *topic) snapshot() backend.Topic {
	snapshot := backend.Topic{Topic: mqtype.Topic{Name: t.Name, Config: t.Config}, Version: t.homeVersion()}
	if t.engine.sharded() {
		snapshot.Route = t.currentRoute()
	}
	for id := range t.queueCount() {
		q := mqtype.Queue{ID: id, FirstOffset: t.log.Start().Offset(id), NextOffset: t.log.End().Offset(id), Shard: t.engine.meta.Shard}
		if t.isLive(id) || !t.drained(q) {
			snapshot.Queues = append(snapshot.Queues, q)
		}
	}
	return snapshot
}

// subscribed reports whether the topic has a subscriber that is more than a broadcast consumer.
func (t *topic) subscribed() bool {
	return slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return !s.def.Broadcast })
}

// drained reports whether a queue holds nothing that has yet to be consumed.
func (t *topic) drained(q mqtype.Queue) bool {
	if !t.subscribed() {
		return q.FirstOffset == q.NextOffset
	}
	return !slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return !s.Drained(q.ID) })
}
