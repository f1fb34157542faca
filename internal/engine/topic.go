package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/timers"
	"github.com/pocketmq/mq/internal/topiclog"
)

// topicDef is the stored definition of a topic.
type topicDef struct {
	ID      keys.ID             `json:"ID"`
	Name    string              `json:"Name"`
	Version uint32              `json:"Version"`
	Config  backend.TopicConfig `json:"Config"`
	Resizes []uint64            `json:"Resizes,omitempty"` // the sequence numbers at which the number of queues changed
}

type topic struct {
	topicDef
	engine                *Engine
	log                   *topiclog.Log
	timers                *timers.Set
	subscriptions         []*subscription
	consumers             int   // open ones, over all subscriptions
	turn                  int   // the queue that round robin chooses next
	committed, rolledBack int64 // half messages, in this run

	appended, unconfirmed bool // it is in the engine's list of that name
	deleted               bool
	release               releaser
	room                  signal // raised when a send that found the topic full may fit
	sweeper
	alerter
}

func (e *Engine) addTopic(def topicDef) *topic {
	t := &topic{topicDef: def, engine: e}
	t.log = topiclog.Open(e.journal, e.cache, def.ID, e.epoch, t)
	t.timers = timers.Open(e.journal, def.ID)
	t.sweeper.alarm.ring, t.alerter.alarm.ring, t.release.alarm.ring = t.sweep, t.checkBacklogs, t.releaseDue
	t.turn = int(t.log.End().Seq % topiclog.MaxQueues) // so that short-lived processes do not all start at 0
	e.topics[def.Name], e.topicsByID[def.ID] = t, t
	return t
}

// createTopic takes a valid name and a resolved configuration.
func (e *Engine) createTopic(name string, cfg backend.TopicConfig) *topic {
	t := e.addTopic(topicDef{ID: e.newID(), Name: name, Config: cfg})
	t.save()
	return t
}

func (t *topic) save() { save(t.engine, keys.Topics.ID(t.ID), t.topicDef) }

func isDeadLetterTopic(name string) bool { return strings.HasPrefix(name, backend.DeadLetterPrefix) }

func topicDefaults(name string) backend.TopicConfig {
	cfg := backend.TopicConfig{
		Type: backend.Mixed, Queues: 4, Retention: 72 * time.Hour,
		WhenFull: backend.RejectWhenFull, Perm: backend.ReadWrite, DedupWindow: 24 * time.Hour,
	}
	if isDeadLetterTopic(name) || isRetryTopic(name) {
		cfg.Queues = 1
	}
	return cfg
}

// resolveTopic fills cfg's zero fields from base, and checks the result.
func resolveTopic(cfg, base backend.TopicConfig) (backend.TopicConfig, error) {
	cfg = backend.TopicConfig{
		Type:        cmp.Or(cfg.Type, base.Type),
		Queues:      cmp.Or(cfg.Queues, base.Queues),
		Retention:   cmp.Or(cfg.Retention, base.Retention),
		MaxAge:      max(cmp.Or(cfg.MaxAge, base.MaxAge), 0),
		MaxBytes:    max(cmp.Or(cfg.MaxBytes, base.MaxBytes), 0),
		WhenFull:    cmp.Or(cfg.WhenFull, base.WhenFull),
		Perm:        cmp.Or(cfg.Perm, base.Perm),
		DedupWindow: cmp.Or(cfg.DedupWindow, base.DedupWindow),
		Trace:       cfg.Trace || base.Trace,
	}
	if cfg.Queues < 1 || cfg.Queues > topiclog.MaxQueues {
		return cfg, invalid("Queues is %d; a topic has 1 to %d", cfg.Queues, topiclog.MaxQueues)
	}
	return cfg, cmp.Or(
		checkEnum("Type", cfg.Type, backend.Transaction),
		checkEnum("WhenFull", cfg.WhenFull, backend.DropOldestWhenFull),
		checkEnum("Perm", cfg.Perm, backend.WriteOnly),
	)
}

func (e *Engine) findTopic(name string) (*topic, error) {
	if t := e.topics[name]; t != nil {
		return t, nil
	}
	return nil, cmp.Or(checkTopicName(name), fmt.Errorf("topic %q %w", name, errs.ErrNotFound))
}

// checkUsable returns why a missing topic cannot be created by its first use, or nil.
func (e *Engine) checkUsable(name string) error {
	if err := checkTopicName(name); err != nil || !e.cfg.RequireTopics || isDeadLetterTopic(name) {
		return err
	}
	return fmt.Errorf("topic %q %w; declare it first, since Options.RequireTopics is set", name, errs.ErrNotFound)
}

// useTopic returns a topic, which it creates if need be. Call checkUsable first.
func (e *Engine) useTopic(name string) *topic {
	if t := e.topics[name]; t != nil {
		return t
	}
	return e.createTopic(name, topicDefaults(name))
}

// DeclareTopic implements backend.Catalog.
func (e *Engine) DeclareTopic(ctx context.Context, name string, cfg backend.TopicConfig) (snapshot backend.Topic, err error) {
	err = e.change(ctx, func() error {
		t, base := e.topics[name], topicDefaults(name)
		if t != nil {
			base = t.Config
		}
		cfg, err := resolveTopic(cfg, base)
		if t == nil {
			err = cmp.Or(checkTopicName(name), err)
		}
		if err != nil {
			return err
		}
		if t == nil {
			t = e.createTopic(name, cfg)
		}
		t.configure(cfg)
		snapshot = t.snapshot()
		return nil
	})
	return snapshot, err
}

// ReplaceTopic implements backend.Catalog.
func (e *Engine) ReplaceTopic(ctx context.Context, name string, version uint64, cfg backend.TopicConfig) (snapshot backend.Topic, ok bool, err error) {
	err = e.change(ctx, func() error {
		t, err := e.findTopic(name)
		if err != nil || versionOf(t.ID, t.Version) != version {
			return err
		}
		if cfg, err = resolveTopic(cfg, topicDefaults(name)); err != nil {
			return err
		}
		t.configure(cfg)
		snapshot, ok = t.snapshot(), true
		return nil
	})
	return snapshot, ok, err
}

// versionOf differs between an object and any other that had its name.
func versionOf(id keys.ID, version uint32) uint64 { return uint64(id)<<32 | uint64(version) }

func (t *topic) configure(cfg backend.TopicConfig) {
	if cfg == t.Config {
		return
	}
	if cfg.Queues != t.Config.Queues {
		t.noteResize()
	}
	t.Config = cfg
	t.Version++
	t.save()
	for _, s := range t.subscriptions {
		s.reconfigure()
	}
	t.room.raise()
	t.sweepNow()
}

// noteResize also forgets the resizes that no message lies before.
func (t *topic) noteResize() {
	oldest := t.log.End().Seq
	if m, ok := t.log.Next(0); ok {
		oldest = m.Seq
	}
	resizes := slices.Compact(append(slices.Clone(t.Resizes), t.log.Appended().Seq))
	t.Resizes = slices.DeleteFunc(resizes, func(seq uint64) bool { return seq <= oldest })
}

// DeleteTopic implements backend.Catalog.
func (e *Engine) DeleteTopic(ctx context.Context, name string) error {
	return e.change(ctx, func() error {
		t, err := e.findTopic(name)
		if err == nil {
			t.delete()
		}
		return err
	})
}

func (t *topic) delete() {
	e := t.engine
	for _, s := range slices.Clone(t.subscriptions) {
		s.delete()
	}
	for _, a := range []*alarm{&t.sweeper.alarm, &t.alerter.alarm, &t.release.alarm} {
		e.alarms.cancel(a)
	}
	t.deleted = true
	t.room.raise()
	e.txs.DropTopic(t.ID)
	e.marks.DeleteOwner(t.ID)
	e.journal.Delete(keys.Topics.ID(t.ID))
	size := t.bytes()
	t.log.Destroy()
	if size >= compactBytes {
		e.compact(keys.Of(t.ID), keys.Of(t.ID).End())
	}
	delete(e.topics, t.Name)
	delete(e.topicsByID, t.ID)
}

// Topic implements backend.Catalog.
func (e *Engine) Topic(ctx context.Context, name string) (snapshot backend.Topic, err error) {
	err = e.read(ctx, func() error {
		t, err := e.findTopic(name)
		if err == nil {
			snapshot = t.snapshot()
		}
		return err
	})
	return snapshot, err
}

// Topics implements backend.Catalog.
func (e *Engine) Topics(ctx context.Context) (snapshots []backend.Topic, err error) {
	err = e.read(ctx, func() error {
		for _, t := range sortedValues(e.topics) {
			snapshots = append(snapshots, t.snapshot())
		}
		return nil
	})
	return snapshots, err
}

// queueCount includes the queues that were retired after they had received a message.
func (t *topic) queueCount() int { return max(t.Config.Queues, len(t.log.Appended().Offsets)) }

func (t *topic) snapshot() backend.Topic {
	snapshot := backend.Topic{Name: t.Name, Version: versionOf(t.ID, t.Version), Config: t.Config}
	for id := range t.queueCount() {
		q := backend.Queue{ID: id, FirstOffset: t.log.Start().Offset(id), NextOffset: t.log.End().Offset(id)}
		if id < t.Config.Queues || !t.drained(q) {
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
func (t *topic) drained(q backend.Queue) bool {
	if !t.subscribed() {
		return q.FirstOffset == q.NextOffset
	}
	return !slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return !s.Drained(q.ID) })
}
