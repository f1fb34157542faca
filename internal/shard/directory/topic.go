package directory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// maxTopics is how many routes a directory remembers.
const maxTopics = 1 << 14

// Topic is what is known of one. It never changes.
type Topic struct {
	backend.Definition
	// Exists is false for a topic that has yet to be created. Its route then has the shard that would do that, or say why not.
	Exists bool

	source int // the shard that has told, and its epoch before that
	epoch  uint64
}

// Subscribes reports whether a group does.
func (t *Topic) Subscribes(group string) bool {
	return slices.ContainsFunc(t.Subscriptions, func(s backend.SubscriptionDefinition) bool { return s.Group == group })
}

func onShard(shard int, exists bool) *Topic {
	return &Topic{Definition: backend.Definition{Route: backend.Route{Shards: numbers[shard : shard+1]}, Established: 1}, Exists: exists}
}

// onlyShard stands for any topic while there is one shard.
var onlyShard = onShard(0, true)

// Lookup returns a topic, from memory if that may still be right.
func (d *Directory) Lookup(ctx context.Context, name string) (*Topic, error) {
	if t := d.remembered(name); t != nil && t.epoch == d.slots[t.source].epoch.Load() {
		return t, nil
	}
	if all, err := d.All(ctx); len(all) > 1 && backend.IsEverywhere(name) {
		return everywhere(backend.Definition{}, all), err
	}
	return d.Fetch(ctx, name)
}

// Place is Lookup for a call that creates a missing topic.
func (d *Directory) Place(ctx context.Context, name string) (*Topic, error) {
	t, err := d.Lookup(ctx, name)
	if err != nil || t.Exists {
		return t, err
	}
	holder, err := d.Shard(0).Locate(ctx, name, true)
	if err != nil {
		return nil, err
	}
	return onShard(max(holder.Shard, 0), false), nil
}

// Doubt makes the next Lookup of a topic ask again.
func (d *Directory) Doubt(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.topics[name]; t != nil {
		doubted := *t
		doubted.epoch--
		d.topics[name] = &doubted
	}
}

func (d *Directory) remembered(name string) *Topic {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.topics[name]
}

// Fetch asks the shards for a topic.
func (d *Directory) Fetch(ctx context.Context, name string) (*Topic, error) {
	all, err := d.All(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 1:
		return onlyShard, nil
	case backend.IsEverywhere(name):
		return d.fetchEverywhere(ctx, name, all)
	}
	t, err := d.find(ctx, name, all)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.topics) >= maxTopics {
		clear(d.topics)
	}
	delete(d.topics, name)
	if t.Exists && !d.cfg.Stale {
		d.topics[name] = t
		d.watch(t.source)
	}
	return t, nil
}

// find first does without the shards that are out of reach, and waits for them only if no other has the topic.
func (d *Directory) find(ctx context.Context, name string, all []int) (*Topic, error) {
	brief := backend.WithPatience(ctx, Brief)
	if known := d.remembered(name); known != nil {
		t, err := d.ask(brief, known.Route.Home(), name)
		if Unreachable(err) {
			return cmp.Or(d.askAny(brief, known.Route.Shards[1:], name), known), ctx.Err()
		} else if err != nil || t.Exists && t.Route.Home() == t.source {
			return t, err
		}
	}
	t, err := d.askHolder(brief, name)
	if !Unreachable(err) {
		return t, err
	}
	if t := d.askAny(brief, all, name); t != nil {
		return t, nil
	}
	return d.askHolder(ctx, name)
}

func (d *Directory) askHolder(ctx context.Context, name string) (*Topic, error) {
	holder, err := d.Shard(0).Locate(ctx, name, false)
	if err != nil || !holder.Taken || strings.HasPrefix(name, backend.SchedulePrefix) {
		return onShard(0, false), err
	}
	return d.ask(ctx, holder.Shard, name)
}

func (d *Directory) ask(ctx context.Context, shard int, name string) (*Topic, error) {
	epoch := d.slots[shard].epoch.Load()
	def, err := d.Shard(shard).Definition(ctx, name)
	if errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrInvalid) {
		return onShard(shard, false), nil
	} else if err != nil {
		return nil, err
	}
	d.Raise(slices.Max(def.Route.Shards) + 1)
	return &Topic{Definition: def, Exists: true, source: shard, epoch: epoch}, nil
}

// askAny returns the first answer of a shard that has the topic, or nil.
func (d *Directory) askAny(ctx context.Context, shards []int, name string) *Topic {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var first atomic.Pointer[Topic]
	Each(shards, func(_, shard int) error {
		if t, err := d.ask(ctx, shard, name); err == nil && t.Exists && first.CompareAndSwap(nil, t) {
			cancel()
		}
		return nil
	})
	return first.Load()
}

// fetchEverywhere has the definition of the first shard that answers, which is empty if that lacks the topic.
func (d *Directory) fetchEverywhere(ctx context.Context, name string, all []int) (*Topic, error) {
	t, err := FirstReachable(ctx, all, func(ctx context.Context, shard int) (*Topic, error) { return d.ask(ctx, shard, name) })
	if err != nil {
		return nil, err
	}
	return everywhere(t.Definition, all), nil
}

func everywhere(def backend.Definition, all []int) *Topic {
	def.Route, def.Established, def.Version = backend.Route{Shards: all, Queues: all}, len(all), 0
	return &Topic{Definition: def, Exists: true}
}
