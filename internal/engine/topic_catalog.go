package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

func topicDefaults(name string) mqtype.TopicConfig {
	cfg := mqtype.TopicConfig{
		Type: mqtype.Mixed, Queues: 4, Retention: 72 * time.Hour,
		WhenFull: mqtype.RejectWhenFull, Perm: mqtype.ReadWrite, DedupWindow: 24 * time.Hour,
	}
	if isDeadLetterTopic(name) || isRetryTopic(name) {
		cfg.Queues = 1
	}
	return cfg
}

// resolveTopic fills cfg's zero fields from base, and checks the result.
func resolveTopic(cfg, base mqtype.TopicConfig) (mqtype.TopicConfig, error) {
	cfg = mqtype.TopicConfig{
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
		return cfg, errs.Invalid("Queues is %d; a topic has 1 to %d", cfg.Queues, topiclog.MaxQueues)
	}
	return cfg, cmp.Or(
		checkEnum("Type", cfg.Type, mqtype.Transaction),
		checkEnum("WhenFull", cfg.WhenFull, mqtype.DropOldestWhenFull),
		checkEnum("Perm", cfg.Perm, mqtype.WriteOnly),
	)
}

func (e *Engine) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (snapshot backend.Topic, err error) {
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

func (e *Engine) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (snapshot backend.Topic, ok bool, err error) {
	err = e.change(ctx, func() error {
		t, err := e.findTopic(name)
		if err != nil || versionOf(t.ID, t.Version) != version {
			return err
		}
		cfg, err = resolveTopic(cfg, topicDefaults(name))
		if err != nil {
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

func (e *Engine) DeleteTopic(ctx context.Context, name string) error {
	return e.change(ctx, func() error {
		t, err := e.findTopic(name)
		if err == nil {
			t.delete()
		}
		return err
	})
}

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

func (e *Engine) Topics(ctx context.Context) (snapshots []backend.Topic, err error) {
	err = e.read(ctx, func() error {
		return e.eachTopic(ctx, func(t *topic) error {
			snapshots = append(snapshots, t.snapshot())
			return nil
		})
	})
	slices.SortFunc(snapshots, func(a, b backend.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return snapshots, err
}
