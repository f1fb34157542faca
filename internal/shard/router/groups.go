package router

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

// Shard 0 has the last word on a group's configuration, and all others copy it. A group's subscriptions lie with their topics.

func (r *Router) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (backend.Group, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return backend.Group{}, err
	} else if len(all) == 1 {
		return r.dir.Shard(0).DeclareGroup(ctx, name, cfg)
	}
	g, err := r.dir.Shard(0).DeclareGroup(backend.WithPatience(ctx, directory.Election), name, cfg)
	if directory.Unreachable(err) { // A program's start-up needs no shard in particular.
		if g, _, err := r.group(ctx, all, name); err == nil && hasConfig(g, cfg) {
			return g, nil
		}
		g, err = r.dir.Shard(0).DeclareGroup(ctx, name, cfg)
	}
	if err != nil {
		return g, err
	}
	return r.spreadGroup(ctx, all, g), nil
}

func hasConfig(g backend.Group, cfg mqtype.ConsumerGroupConfig) bool {
	resolved, err := rules.ResolveGroup(cfg, g.Config)
	return err == nil && reflect.DeepEqual(resolved, g.Config)
}

func (r *Router) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (backend.Group, bool, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return backend.Group{}, false, err
	}
	if n := r.shardOf(keys.ID(version >> 32)); n != 0 { // It was made while shard 0 was away. The caller reads it again.
		g, err := r.dir.Shard(n).Group(ctx, name)
		if err == nil {
			_, err = r.dir.Shard(0).DeclareGroup(ctx, name, g.Config)
		}
		return backend.Group{}, false, err
	}
	g, ok, err := r.dir.Shard(0).ReplaceGroup(ctx, name, version, cfg)
	if ok && len(all) > 1 {
		g = r.spreadGroup(ctx, all, g)
	}
	return g, ok, err
}

// spreadGroup has the shards copy a group now, and adds their subscriptions. One that is out of reach copies it once it is back.
func (r *Router) spreadGroup(ctx context.Context, all []int, g backend.Group) backend.Group {
	brief := backend.WithPatience(ctx, directory.Brief)
	directory.Each(all[1:], func(_, n int) error { return r.dir.Shard(n).RefreshGroup(brief, g.Name) })
	if whole, _, err := r.group(brief, all, g.Name); err == nil {
		g.Subscriptions = whole.Subscriptions
	}
	return g
}

// group returns what the shards within reach have of a group, and the error of one that is not.
func (r *Router) group(ctx context.Context, all []int, name string) (g backend.Group, down, err error) {
	var unreachable atomic.Pointer[error]
	ctx = forElection(ctx)
	copies, err := gather(r, all, func(n int, s backend.Shard) (backend.Group, error) {
		g, err := s.Group(ctx, name)
		if directory.Unreachable(err) {
			unreachable.Store(new(directory.OnShard(n, err)))
			return g, errs.ErrNotFound
		}
		return g, err
	})
	for _, other := range copies {
		addGroup(&g, other)
	}
	if failure := unreachable.Load(); failure != nil {
		down = *failure
	}
	return g, down, err
}

func addGroup(to *backend.Group, other backend.Group) {
	byTopic := func(a, b backend.Subscription) int { return cmp.Compare(a.Topic, b.Topic) }
	subscriptions := mergeSorted([][]backend.Subscription{to.Subscriptions, other.Subscriptions}, byTopic, func(to *backend.Subscription, from backend.Subscription) {
		if to.Start.Kind == backend.Earliest { // A later part starts there, whatever the group has asked for.
			to.Start = from.Start
		}
	})
	if to.Name == "" {
		*to = other
	}
	to.Subscriptions = subscriptions
}

// Group lacks the subscriptions that lie only on shards which are out of reach.
func (r *Router) Group(ctx context.Context, name string) (backend.Group, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return backend.Group{}, err
	} else if len(all) == 1 {
		return r.dir.Shard(0).Group(ctx, name)
	}
	g, down, err := r.group(ctx, all, name)
	if down != nil && errors.Is(err, errs.ErrNotFound) { // Only an answer of shard 0 would prove that there is none.
		return r.dir.Shard(0).Group(ctx, name)
	}
	return g, err
}

func (r *Router) Groups(ctx context.Context) ([]backend.Group, error) {
	lists, err := gatherAll(ctx, r, func(s backend.Shard) ([]backend.Group, error) { return s.Groups(ctx) })
	return mergeSorted(lists, func(a, b backend.Group) int { return cmp.Compare(a.Name, b.Name) }, addGroup), err
}

// DeleteGroup begins with shard 0, so that no other copies the group again.
func (r *Router) DeleteGroup(ctx context.Context, name string) error {
	return r.changeAll(ctx, func(_ int, s backend.Shard) error { return s.DeleteGroup(ctx, name) })
}

func (r *Router) SubscribeGroup(ctx context.Context, group string, sub backend.Subscription) error {
	isNew := func(t *directory.Topic) bool { // No consumer would bring a new filter to a shard that has missed it.
		return !slices.ContainsFunc(t.Subscriptions, func(s backend.SubscriptionDefinition) bool {
			return s.Group == group && slices.Contains(s.Filters, sub.Filter)
		})
	}
	_, err := r.subscribe(ctx, sub.Topic, isNew, func(ctx context.Context, t *directory.Topic, n int) error {
		return r.dir.Shard(n).SubscribeGroup(ctx, group, onPart(t, n, sub))
	})
	return err
}

// onPart returns a subscription as one of its topic's shards takes it. A start in one queue leaves the others at their first.
func onPart(t *directory.Topic, shard int, sub backend.Subscription) backend.Subscription {
	if sub.Start.Kind == backend.AtOffset && t.Route.ShardOfQueue(sub.Start.Queue) != shard {
		sub.Start = backend.Position{Kind: backend.Earliest}
	}
	return sub
}

// subscribe calls join for a topic's shards, and returns the topic.
//
// A new subscription needs them all, since each has to note where it starts. The home comes last, so one that the home has is
// whole. Any other, and one that is only a broadcast consumer's, does without those that are out of reach.
func (r *Router) subscribe(ctx context.Context, topic string, isNew func(*directory.Topic) bool, join func(context.Context, *directory.Topic, int) error) (t *directory.Topic, err error) {
	var joined []int
	isRetries := strings.HasPrefix(topic, backend.RetryPrefix) // Its group always starts at the earliest.
	err = r.dir.Retry(ctx, func() error {
		r.dir.Doubt(topic)
		t, err = r.place(ctx, topic)
		for isNew := err == nil && !isRetries && isNew(t); err == nil; {
			left := slices.DeleteFunc(slices.Clone(t.Route.Shards), func(n int) bool { return slices.Contains(joined, n) })
			if len(left) == 0 {
				return nil
			}
			if err := joinParts(ctx, t, left, isNew, join); err != nil {
				return err
			}
			joined = append(joined, left...)
			if isNew || !t.Exists { // A part that the topic has gained meanwhile may have copied the home too early.
				t, err = r.dir.Fetch(ctx, topic)
			}
			if err == nil && !t.Exists {
				return nil
			}
		}
		return err
	})
	return t, err
}

// place is the directory's Place, but has the subscriptions of a topic that is everywhere.
func (r *Router) place(ctx context.Context, topic string) (*directory.Topic, error) {
	if backend.IsEverywhere(topic) {
		return r.dir.Fetch(ctx, topic)
	}
	return r.dir.Place(ctx, topic)
}

func joinParts(ctx context.Context, t *directory.Topic, shards []int, isNew bool, join func(context.Context, *directory.Topic, int) error) error {
	each := func(ctx context.Context, shards []int) []error {
		return directory.Each(shards, func(_, n int) error { return directory.OnShard(n, join(ctx, t, n)) })
	}
	switch {
	case len(shards) == 1:
		return join(ctx, t, shards[0])
	case isNew:
		if err := cmp.Or(each(ctx, shards[1:])...); err != nil {
			return err
		}
		return join(ctx, t, shards[0])
	}
	failures := each(forElection(ctx), shards)
	if !slices.Contains(failures, nil) && directory.Unreachable(failures[0]) {
		return join(ctx, t, shards[0])
	}
	refusals := slices.DeleteFunc(slices.Clone(failures), isAbsence)
	if !slices.Contains(failures, nil) {
		refusals = append(refusals, failures[0])
	}
	return cmp.Or(append(refusals, ctx.Err())...)
}

// isAbsence reports whether a call has failed since its shard, or its part of a topic, is not there for now.
func isAbsence(err error) bool {
	return errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrOutcomeUnknown)
}

func (r *Router) Unsubscribe(ctx context.Context, group, topic string) error {
	return r.changeParts(ctx, topic, func(_ *directory.Topic, _ int, s backend.Shard) error { return s.Unsubscribe(ctx, group, topic) })
}
