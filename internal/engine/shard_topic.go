package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A topic on several shards has a part on each, with queues of its own. Changes begin at its home, which stays unconfirmed until
// its host has had all parts follow. When it grows, the parts that it has follow first, so that they refuse what now belongs
// to the new ones before those take any.

func (t *topic) isHome() bool { return t.Part == nil || t.Part.Home() == t.engine.meta.Shard }

func (t *topic) shardCount() int { return len(t.currentRoute().Shards) }

func (t *topic) currentRoute() backend.Route {
	if t.Part == nil {
		return backend.Route{Shards: []int{t.engine.meta.Shard}}
	}
	return t.Part.Route
}

func (t *topic) homeVersion() uint64 {
	if t.isHome() {
		return versionOf(t.ID, t.Version)
	}
	return t.Part.HomeVersion
}

// owns reports whether this shard is the one to store a message.
func (t *topic) owns(head record.Payload, queue int) bool {
	if t.Part == nil {
		return true
	}
	owner := t.Part.Owner(head, queue)
	return owner == backend.NoShard || owner == t.engine.meta.Shard
}

// liveQueues returns the IDs of the queues that take messages here, in order.
func (t *topic) liveQueues() []int {
	switch e := t.engine; {
	case t.ownQueues != nil:
	case t.Part != nil:
		own := t.Part.QueuesOf(e.meta.Shard)
		t.ownQueues = own[:min(len(own), t.Config.Queues)]
	case e.sharded() && backend.IsEverywhere(t.Name):
		t.ownQueues = []int{e.meta.Shard}
	default:
		t.ownQueues = allQueueIDs[:t.Config.Queues]
	}
	return t.ownQueues
}

var allQueueIDs = func() (ids [topiclog.MaxQueues]int) {
	for id := range ids {
		ids[id] = id
	}
	return ids
}()

func (t *topic) isLive(queue int) bool {
	_, live := slices.BinarySearch(t.liveQueues(), queue)
	return live
}

// hasQueue reports whether a queue is this shard's.
func (t *topic) hasQueue(queue int) bool {
	return !t.engine.sharded() || t.isLive(queue) || t.log.Appended().Offset(queue) > 0
}

// checkConfig returns why the topic cannot change to a resolved configuration, or nil.
func (t *topic) checkConfig(cfg mqtype.TopicConfig) error {
	switch route := t.currentRoute(); {
	case !t.isHome() || t.Part != nil && t.Part.Retired:
		return errMoved(t.Name)
	case cfg.Shards < len(route.Shards):
		return errs.Invalid("topic %q lies on %d shards, and Shards cannot be lowered to %d", t.Name, len(route.Shards), cfg.Shards)
	case cfg.Shards == 1:
		return nil
	case t.Part == nil:
		return rules.CheckQueueTotal(max(cfg.Queues, t.queueCount()), cfg.Shards)
	default:
		return rules.CheckQueueTotal(max(cfg.Queues, len(route.QueuesOf(route.Home()))), cfg.Shards)
	}
}

// reviseRoute follows a new version of the topic.
func (t *topic) reviseRoute() {
	t.ownQueues = nil
	if t.Part != nil && t.isHome() {
		t.Part.Route = t.Part.WithQueues(t.Config.Queues)
		t.Part.Unconfirmed = true
	}
	if t.needsSettling() {
		t.engine.noteChore()
	}
	t.engine.noteLayout(&t.engine.layout.Routes)
}

func (t *topic) needsSettling() bool {
	if !t.engine.sharded() || !t.isHome() || backend.IsEverywhere(t.Name) {
		return false
	}
	return t.Config.Shards > t.shardCount() || t.Part != nil && (t.Part.Unconfirmed || t.Part.Retired)
}

func (sh *sharding) Definition(ctx context.Context, name string) (def backend.Definition, err error) {
	err = sh.inspect(ctx, func() error {
		t, err := sh.catalog.findTopic(name)
		if err != nil {
			return err
		}
		def = backend.Definition{Name: name, Version: t.homeVersion(), Config: t.Config, Route: t.currentRoute(), Established: 1}
		if p := t.Part; p != nil {
			def.Established, def.Unconfirmed, def.Retired = cmp.Or(p.Established, len(p.Shards)), p.Unconfirmed, p.Retired
			def.Untouched = p.Established == 1 && p.Cut == stored.Cut{}
		}
		for _, s := range t.subscriptions {
			def.Twins = def.Twins || s.group.Config.DedupWindow > 0
			if !s.def.Broadcast {
				def.Subscriptions = append(def.Subscriptions, backend.SubscriptionDefinition{
					Group: s.group.Name, Filters: s.filters.sources(), Pull: s.def.Pull, Unread: s.def.Unread, Paused: s.def.Paused,
				})
			}
		}
		return nil
	})
	return def, err
}

// changeHome calls change with a topic whose home this is. It gives that a Part first.
func (sh *sharding) changeHome(ctx context.Context, name string, change func(*topic)) error {
	return sh.changeAcross(ctx, func() error {
		t, err := sh.catalog.findTopic(name)
		if err != nil {
			return err
		} else if !t.isHome() {
			return errMoved(name)
		}
		if t.Part == nil {
			t.Part = &stored.Part{Route: t.currentRoute().WithQueues(t.queueCount()), Established: 1}
		}
		change(t)
		t.save()
		return nil
	})
}

func (sh *sharding) GrowTopic(ctx context.Context, name string, shards []int) error {
	return sh.changeHome(ctx, name, func(t *topic) {
		if t.Part.Established == len(t.Part.Shards) && !t.Part.Retired {
			t.Part.Shards = slices.Concat(t.Part.Shards, shards[:min(len(shards), t.Config.Shards-len(t.Part.Shards))])
			t.cut()
			t.Version++
			t.reviseRoute()
		}
	})
}

func (sh *sharding) RetireTopic(ctx context.Context, name string) error {
	return sh.changeHome(ctx, name, func(t *topic) {
		t.Part.Retired = true
		t.Version++
		t.reviseRoute()
	})
}

func (sh *sharding) ConfirmTopic(ctx context.Context, name string, version uint64) error {
	return sh.changeHome(ctx, name, func(t *topic) {
		if t.homeVersion() == version {
			t.Part.Established, t.Part.Unconfirmed = len(t.Part.Shards), false
		}
	})
}

func (sh *sharding) FollowTopic(ctx context.Context, home backend.Definition) error {
	return sh.changeAcross(ctx, func() error {
		t := sh.catalog.topics[home.Name]
		everywhere, isNew := backend.IsEverywhere(home.Name), t == nil
		if !isNew && !everywhere && (t.isHome() || uint32(t.Part.HomeVersion>>32) != home.Identity()) {
			return fmt.Errorf("%w: shard %d has another topic %q", errs.ErrConflict, sh.meta.Shard, home.Name)
		}
		if isNew {
			t = sh.catalog.storeTopic(home.Name, home.Config)
		}
		if !everywhere {
			t.followRoute(home)
		}
		t.configure(home.Config)
		t.save()
		if isNew || everywhere {
			t.copySubscriptions(home.Subscriptions)
		}
		return nil
	})
}

func (t *topic) followRoute(home backend.Definition) {
	switch {
	case t.Part == nil && home.Untouched:
		t.Part = new(stored.Part)
	case t.Part == nil:
		t.Part = &stored.Part{Earlier: slices.Clone(home.Route.Shards[:home.Established])}
	case len(home.Route.Shards) > len(t.Part.Shards):
		t.cut()
	}
	t.Part.Route, t.Part.HomeVersion = home.Route, home.Version
	t.reviseRoute()
}

// copySubscriptions adds those that the topic lacks, with all the filters of a deploy.
func (t *topic) copySubscriptions(defs []backend.SubscriptionDefinition) {
	for _, def := range defs {
		g := t.engine.catalog.useGroup(def.Group)
		if t.subscriptionOf(g) != nil {
			continue
		}
		var versions []filterVersion
		for _, source := range def.Filters {
			compiled, _ := rules.Compile(source) // The home has.
			versions = append(versions, versionOfFilter(memberFilter{source, compiled}))
		}
		c := &consumer{ConsumerSpec: backend.ConsumerSpec{Group: def.Group}, engine: t.engine} // It is never opened.
		s := c.subscribe(g, t, backend.Position{}, memberFilter{versions[0].Source, versions[0].filter})
		s.def.Pull, s.def.Unread, s.def.Paused = def.Pull, def.Unread, def.Paused
		s.setFilters(versions)
	}
}

func (sh *sharding) FollowGroups(ctx context.Context, groups []backend.Group, seeded bool) error {
	return sh.changeAcross(ctx, func() error {
		for _, g := range groups {
			sh.catalog.useGroup(g.Name).configure(g.Config)
		}
		if seeded && !sh.meta.Seeded {
			sh.meta.Seeded = true
			sh.saveMeta()
		}
		return nil
	})
}
