package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// groupDef is the stored definition of a consumer group.
type groupDef struct {
	ID      keys.ID                    `json:"ID"`
	Name    string                     `json:"Name"`
	Version uint32                     `json:"Version"`
	Config  mqtype.ConsumerGroupConfig `json:"Config"`
}

type group struct {
	groupDef
	engine        *Engine
	subscriptions []*subscription
}

// groupDefaults has RocketMQ's retry ladder. Its Backoff is shared, and never changed.
var groupDefaults = mqtype.ConsumerGroupConfig{
	MaxAttempts: 17,
	Backoff: []time.Duration{
		10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute,
		5 * time.Minute, 6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
		20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
	},
	Order:       mqtype.OrderByGroup,
	OnExhausted: mqtype.ContinueGroup,
}

// resolveGroup fills cfg's zero fields from base, and checks the result.
func resolveGroup(cfg, base mqtype.ConsumerGroupConfig) (mqtype.ConsumerGroupConfig, error) {
	backoff := slices.Clone(cfg.Backoff)
	if len(backoff) == 0 {
		backoff = base.Backoff
	}
	cfg = mqtype.ConsumerGroupConfig{
		MaxAttempts: cmp.Or(cfg.MaxAttempts, base.MaxAttempts),
		Backoff:     backoff,
		Order:       cmp.Or(cfg.Order, base.Order),
		OnExhausted: cmp.Or(cfg.OnExhausted, base.OnExhausted),
		DedupWindow: max(cmp.Or(cfg.DedupWindow, base.DedupWindow), 0),
	}
	switch {
	case cfg.MaxAttempts < 1:
		return cfg, errs.Invalid("MaxAttempts is %d; it must be at least 1", cfg.MaxAttempts)
	case len(backoff) > maxBackoffSteps:
		return cfg, tooLarge("Backoff", len(backoff), maxBackoffSteps, "entries")
	}
	return cfg, cmp.Or(
		checkEnum("Order", cfg.Order, mqtype.OrderNone),
		checkEnum("OnExhausted", cfg.OnExhausted, mqtype.HoldGroup),
		checkDuration("a Backoff entry", slices.Min(backoff)),
		checkDuration("a Backoff entry", slices.Max(backoff)),
	)
}

func (e *Engine) addGroup(def groupDef) *group {
	g := &group{groupDef: def, engine: e}
	e.groups[def.Name] = g
	return g
}

// useGroup returns a group with a valid name, which it creates if need be.
func (e *Engine) useGroup(name string) *group {
	g := e.groups[name]
	if g == nil {
		g = e.addGroup(groupDef{ID: e.newID(), Name: name, Config: groupDefaults})
		save(e, keys.Groups.ID(g.ID), g.groupDef)
	}
	return g
}

func (e *Engine) findGroup(name string) (*group, error) {
	if g := e.groups[name]; g != nil {
		return g, nil
	}
	return nil, cmp.Or(checkGroupName(name), fmt.Errorf("consumer group %q %w", name, errs.ErrNotFound))
}

func (e *Engine) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (snapshot backend.Group, err error) {
	err = e.change(ctx, func() error {
		base := groupDefaults
		if g := e.groups[name]; g != nil {
			base = g.Config
		}
		cfg, err := resolveGroup(cfg, base)
		err = cmp.Or(checkGroupName(name), err)
		if err != nil {
			return err
		}
		g := e.useGroup(name)
		g.configure(cfg)
		snapshot = g.snapshot()
		return nil
	})
	return snapshot, err
}

func (e *Engine) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (snapshot backend.Group, ok bool, err error) {
	err = e.change(ctx, func() error {
		g, err := e.findGroup(name)
		if err != nil || versionOf(g.ID, g.Version) != version {
			return err
		}
		cfg, err = resolveGroup(cfg, groupDefaults)
		if err != nil {
			return err
		}
		g.configure(cfg)
		snapshot, ok = g.snapshot(), true
		return nil
	})
	return snapshot, ok, err
}

func (g *group) configure(cfg mqtype.ConsumerGroupConfig) {
	if reflect.DeepEqual(cfg, g.Config) {
		return
	}
	g.Config = cfg
	g.Version++
	save(g.engine, keys.Groups.ID(g.ID), g.groupDef)
	for _, s := range g.subscriptions {
		s.reconfigure()
	}
}

func (e *Engine) DeleteGroup(ctx context.Context, name string) error {
	return e.change(ctx, func() error {
		err := e.load(ctx, func() {
			if g := e.groups[name]; g != nil {
				for _, s := range g.subscriptions {
					s.Oldest()
				}
			}
		})
		if err != nil {
			return err
		}
		g, err := e.findGroup(name)
		if err != nil {
			return err
		}
		for _, s := range slices.Backward(slices.Clone(g.subscriptions)) {
			s.unsubscribe()
		}
		for _, own := range []string{g.deadLetterTopic(), backend.RetryPrefix + name} {
			if t := e.topics[own]; t != nil {
				t.delete()
			}
		}
		for _, c := range e.consumers {
			if c.Group == name {
				c.followed = nil
			}
		}
		e.journal.Delete(keys.Groups.ID(g.ID))
		delete(e.groups, name)
		return nil
	})
}

func (g *group) deadLetterTopic() string { return backend.DeadLetterPrefix + g.Name }

func (e *Engine) Group(ctx context.Context, name string) (snapshot backend.Group, err error) {
	err = e.read(ctx, func() error {
		g, err := e.findGroup(name)
		if err == nil {
			snapshot = g.snapshot()
		}
		return err
	})
	return snapshot, err
}

func (e *Engine) Groups(ctx context.Context) (snapshots []backend.Group, err error) {
	err = e.read(ctx, func() error {
		for _, g := range sortedValues(e.groups) {
			snapshots = append(snapshots, g.snapshot())
		}
		return nil
	})
	return snapshots, err
}

func (g *group) snapshot() backend.Group {
	snapshot := backend.Group{Name: g.Name, Version: versionOf(g.ID, g.Version), Config: g.Config}
	snapshot.Config.Backoff = slices.Clone(g.Config.Backoff)
	for _, s := range g.subscriptions {
		if s.def.Broadcast {
			continue
		}
		snapshot.Subscriptions = append(snapshot.Subscriptions, backend.Subscription{Topic: s.topic.Name, Filter: s.def.Filter, Start: s.def.Start})
	}
	slices.SortFunc(snapshot.Subscriptions, func(a, b backend.Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	return snapshot
}
