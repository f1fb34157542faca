package router

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (r *Router) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (declared backend.Topic, err error) {
	err = r.dir.Retry(ctx, func() error {
		t, err := r.dir.Place(ctx, name)
		if err != nil {
			return err
		}
		defer r.dir.Doubt(name)
		home := r.dir.Shard(t.Route.Home())
		if len(t.Route.Shards) == 1 || !isConfigured(t, cfg) {
			declared, err = home.DeclareTopic(ctx, name, cfg)
			return err
		}
		declared, err = home.DeclareTopic(backend.WithPatience(ctx, directory.Election), name, cfg)
		if directory.Unreachable(err) { // A program's start-up needs no shard in particular.
			declared, err = backend.Topic{Topic: mqtype.Topic{Name: name, Config: t.Config}, Version: t.Version, Route: t.Route}, nil
		}
		return err
	})
	if err != nil {
		return declared, err
	}
	return r.complete(ctx, declared)
}

// isConfigured reports whether declaring a topic would change nothing.
func isConfigured(t *directory.Topic, cfg mqtype.TopicConfig) bool {
	resolved, err := rules.ResolveTopic(cfg, t.Config)
	resolved.Shards = max(resolved.Shards, len(t.Route.Shards))
	return err == nil && resolved == t.Config && !backend.IsEverywhere(t.Name)
}

func (r *Router) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (replaced backend.Topic, ok bool, err error) {
	err = r.dir.Retry(ctx, func() error {
		t, err := r.dir.Fetch(ctx, name)
		if err != nil {
			return err
		}
		defer r.dir.Doubt(name)
		home := t.Route.Home()
		if len(t.Route.Shards) > 1 && backend.IsEverywhere(name) { // Its version is that of the first shard that has it.
			home = r.shardOf(keys.ID(version >> 32))
		}
		replaced, ok, err = r.dir.Shard(home).ReplaceTopic(ctx, name, version, cfg)
		return err
	})
	if err != nil || !ok {
		return replaced, ok, err
	}
	replaced, err = r.complete(ctx, replaced)
	return replaced, true, err
}

// complete takes a topic as one shard has changed it, and returns it with the queues of all.
func (r *Router) complete(ctx context.Context, t backend.Topic) (backend.Topic, error) {
	if len(t.Route.Shards) == 0 || len(t.Route.Shards) == 1 && !backend.IsEverywhere(t.Name) {
		return t, nil
	}
	if backend.IsEverywhere(t.Name) {
		c := change{applied: true}
		all, err := r.dir.All(ctx)
		err = cmp.Or(err, c.on(r, all, func(_ int, s backend.Shard) error { return configure(ctx, s, t.Topic) }))
		if err != nil {
			return t, err
		}
	}
	return r.Topic(ctx, t.Name)
}

// configure gives a shard's copy of a topic that is everywhere all of a configuration.
func configure(ctx context.Context, s backend.Shard, t mqtype.Topic) error {
	for {
		own, err := s.DeclareTopic(ctx, t.Name, t.Config)
		done := own.Config == t.Config
		if err == nil && !done {
			_, done, err = s.ReplaceTopic(ctx, t.Name, own.Version, t.Config)
		}
		if err != nil || done {
			return err
		}
	}
}

func (r *Router) DeleteTopic(ctx context.Context, name string) error {
	if backend.IsEverywhere(name) {
		return r.changeAll(ctx, func(_ int, s backend.Shard) error { return s.DeleteTopic(ctx, name) })
	}
	return r.dir.Retry(ctx, func() error {
		t, err := r.dir.Fetch(ctx, name)
		if err != nil {
			return err
		}
		defer r.dir.Doubt(name)
		return r.dir.Shard(t.Route.Home()).DeleteTopic(ctx, name)
	})
}

// Topic does without the shards that are out of reach, since a RocketMQ client's route must not depend on them.
func (r *Router) Topic(ctx context.Context, name string) (backend.Topic, error) {
	t, err := r.dir.Fetch(ctx, name)
	if err != nil {
		return backend.Topic{}, err
	} else if len(t.Route.Shards) == 1 {
		return r.dir.Shard(t.Route.Home()).Topic(ctx, name)
	}
	patient := forElection(ctx)
	var down atomic.Pointer[error]
	parts, err := gather(r, t.Route.Shards, func(n int, s backend.Shard) (backend.Topic, error) {
		part, err := s.Topic(patient, name)
		if !directory.Unreachable(err) {
			return part, err
		}
		down.Store(&err)
		part = backend.Topic{}
		for _, id := range t.Route.QueuesOf(n) {
			part.Queues = append(part.Queues, mqtype.Queue{ID: id, FirstOffset: -1, NextOffset: -1, Shard: n})
		}
		return part, nil
	})
	var whole backend.Topic
	for _, part := range parts {
		addPart(&whole, part)
	}
	if err == nil && whole.Name == "" {
		return backend.Topic{}, *down.Load()
	}
	whole.Route = t.Route
	return withEmptyQueues(whole), err
}

// addPart keeps the definition of the first part, unless this one is newer.
func addPart(to *backend.Topic, part backend.Topic) {
	queues := slices.Concat(to.Queues, part.Queues)
	if to.Name == "" || part.Version > to.Version && !backend.IsEverywhere(part.Name) {
		*to = part
	}
	slices.SortStableFunc(queues, func(a, b mqtype.Queue) int { return cmp.Compare(a.ID, b.ID) })
	to.Queues = queues
}

// withEmptyQueues adds those of the shards that have yet to need their part of a topic.
func withEmptyQueues(t backend.Topic) backend.Topic {
	var lacking backend.Topic
	for id, shard := range t.Route.Queues {
		if !slices.ContainsFunc(t.Queues, func(q mqtype.Queue) bool { return q.Shard == shard }) {
			lacking.Queues = append(lacking.Queues, mqtype.Queue{ID: id, Shard: shard})
		}
	}
	addPart(&t, lacking)
	return t
}

func (r *Router) Topics(ctx context.Context) ([]backend.Topic, error) {
	lists, err := gatherAll(ctx, r, func(s backend.Shard) ([]backend.Topic, error) { return s.Topics(ctx) })
	topics := mergeSorted(lists, func(a, b backend.Topic) int { return cmp.Compare(a.Name, b.Name) }, addPart)
	for i, t := range topics {
		if len(lists) > 1 && backend.IsEverywhere(t.Name) {
			all, _ := r.dir.All(ctx) // That is known by now.
			t.Route = backend.Route{Shards: all, Queues: all}
			topics[i] = withEmptyQueues(t)
		}
	}
	return topics, err
}

func (r *Router) QueueCount(ctx context.Context, name string) (n int, err error) {
	err = r.dir.Retry(ctx, func() error {
		t, err := r.dir.Lookup(ctx, name)
		switch {
		case err != nil:
		case t.Exists && t.Config.Queues > 0 || len(t.Route.Queues) > 0:
			n = max(t.Config.Queues, len(t.Route.Queues))
		default:
			n, err = r.dir.Shard(t.Route.Home()).QueueCount(ctx, name)
		}
		return err
	})
	return n, err
}
