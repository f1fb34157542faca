package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/mqtype"
)

func (cat *catalog) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (snapshot backend.Topic, err error) {
	err = cat.change(ctx, func() error {
		t, base := cat.topics[name], rules.TopicDefaults(name)
		if t != nil {
			base = t.Config
		}
		cfg, err := rules.ResolveTopic(cfg, base)
		if t == nil {
			err = cmp.Or(rules.CheckTopicName(name), err, cat.checkReserved(name))
		} else if err == nil {
			cfg.Shards = max(cfg.Shards, t.shardCount()) // The old version of a program may still declare it.
			err = t.checkConfig(cfg)
		}
		if err != nil {
			return err
		}
		if t == nil {
			t = cat.createTopic(name, cfg)
		}
		t.configure(cfg)
		snapshot = t.snapshot()
		return nil
	})
	return snapshot, err
}

func (cat *catalog) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (snapshot backend.Topic, ok bool, err error) {
	err = cat.change(ctx, func() error {
		t, err := cat.findTopic(name)
		if err != nil || versionOf(t.ID, t.Version) != version {
			return err
		}
		cfg.Shards = cmp.Or(cfg.Shards, t.shardCount())
		cfg, err = rules.ResolveTopic(cfg, rules.TopicDefaults(name))
		if err := cmp.Or(err, t.checkConfig(cfg)); err != nil {
			return err
		}
		t.configure(cfg)
		snapshot, ok = t.snapshot(), true
		return nil
	})
	return snapshot, ok, err
}

func (cat *catalog) DeleteTopic(ctx context.Context, name string) error {
	return cat.changeAcross(ctx, func() error {
		t, err := cat.findTopic(name)
		if err == nil {
			t.delete()
		}
		return err
	})
}

func (cat *catalog) Topic(ctx context.Context, name string) (snapshot backend.Topic, err error) {
	err = cat.read(ctx, func() error {
		t, err := cat.findTopic(name)
		if err == nil {
			snapshot = t.snapshot()
		}
		return err
	})
	return snapshot, err
}

func (cat *catalog) Topics(ctx context.Context) (snapshots []backend.Topic, err error) {
	err = cat.read(ctx, func() error {
		return cat.eachTopicMayUnlock(ctx, func(t *topic) error {
			snapshots = append(snapshots, t.snapshot())
			return nil
		})
	})
	slices.SortFunc(snapshots, func(a, b backend.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return snapshots, err
}
