package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

type group struct {
	stored.Group
	engine        *Engine
	subscriptions []*subscription
	limits        delivery.Limits
}

func (g *group) applyLimits() {
	g.limits.Configure(g.Config.RateLimit, g.Config.TenantRateLimit, g.Config.TenantConcurrency)
}

// notifyFreed follows a change in one subscription, which may have taken a tenant off its limit in the others.
func (g *group) notifyFreed(changed *subscription) {
	if !g.limits.TakeFreed() {
		return
	}
	for _, s := range g.subscriptions {
		if s != changed {
			s.notify()
		}
	}
}

func (cat *catalog) addGroup(def stored.Group) *group {
	g := &group{Group: def, engine: cat.engine}
	g.applyLimits()
	cat.groups[def.Name] = g
	return g
}

// useGroup returns a group with a valid name, which it creates if need be.
func (cat *catalog) useGroup(name string) *group {
	g := cat.groups[name]
	if g == nil {
		g = cat.addGroup(stored.Group{ID: cat.newID(), Name: name, Config: rules.GroupDefaults})
		stored.Save(cat.journal, g.Group)
		cat.noteLayout(&cat.layout.Groups)
	}
	return g
}

func (cat *catalog) findGroup(name string) (*group, error) {
	if g := cat.groups[name]; g != nil {
		return g, nil
	}
	return nil, cmp.Or(rules.CheckGroupName(name), fmt.Errorf("consumer group %q %w", name, errs.ErrNotFound))
}

func (cat *catalog) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (snapshot backend.Group, err error) {
	err = cat.change(ctx, func() error {
		base := rules.GroupDefaults
		if g := cat.groups[name]; g != nil {
			base = g.Config
		}
		cfg, err := rules.ResolveGroup(cfg, base)
		err = cmp.Or(rules.CheckGroupName(name), err)
		if err != nil {
			return err
		}
		g := cat.useGroup(name)
		g.configure(cfg)
		snapshot = g.snapshot()
		return nil
	})
	return snapshot, err
}

func (cat *catalog) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (snapshot backend.Group, ok bool, err error) {
	err = cat.change(ctx, func() error {
		g, err := cat.findGroup(name)
		if err != nil || versionOf(g.ID, g.Version) != version {
			return err
		}
		cfg, err = rules.ResolveGroup(cfg, rules.GroupDefaults)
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
	if cfg.DedupWindow != g.Config.DedupWindow { // See Definition.Twins.
		g.engine.noteLayout(&g.engine.layout.Routes)
	}
	g.engine.noteLayout(&g.engine.layout.Groups)
	g.engine.noteChore() // Its gates follow its order.
	g.Config = cfg
	g.Version++
	stored.Save(g.engine.journal, g.Group)
	g.applyLimits()
	for _, s := range g.subscriptions {
		s.reconfigure()
	}
}

func (cat *catalog) DeleteGroup(ctx context.Context, name string) error {
	return cat.change(ctx, func() error {
		err := cat.loadMayUnlock(ctx, func() {
			if g := cat.groups[name]; g != nil {
				for _, s := range g.subscriptions {
					s.Oldest()
				}
			}
		})
		if err != nil {
			return err
		}
		g, err := cat.findGroup(name)
		if err != nil {
			return err
		}
		for _, s := range slices.Backward(slices.Clone(g.subscriptions)) {
			s.unsubscribe()
		}
		for _, own := range []string{g.deadLetterTopic(), backend.RetryPrefix + name} {
			if t := cat.topics[own]; t != nil {
				t.delete()
			}
		}
		for _, t := range cat.topics {
			t.endWaits(nil)
		}
		g.stopFollowing()
		cat.journal.Delete(keys.Groups.ID(g.ID))
		delete(cat.groups, name)
		return nil
	})
}

func (g *group) deadLetterTopic() string { return backend.DeadLetterPrefix + g.Name }

func (cat *catalog) Group(ctx context.Context, name string) (snapshot backend.Group, err error) {
	err = cat.read(ctx, func() error {
		g, err := cat.findGroup(name)
		if err == nil {
			snapshot = g.snapshot()
		}
		return err
	})
	return snapshot, err
}

func (cat *catalog) Groups(ctx context.Context) (snapshots []backend.Group, err error) {
	err = cat.read(ctx, func() error {
		for _, g := range sortedValues(cat.groups) {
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
