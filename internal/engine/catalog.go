package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/format/keys"
)

// catalog owns the topics, consumer groups and subscriptions.
//
// Each has an ID that is never used again, and all of its data lies under that ID. A subscription exists only while its
// group and its topic do. A deleted topic or subscription leaves these maps and has its deleted flag set, so whoever has
// kept one while the lock was let go looks at that flag first.
type catalog struct {
	*core

	engine *Engine // for the objects, which join the parts together

	topics        map[string]*topic
	topicsByID    map[keys.ID]*topic
	groups        map[string]*group
	subscriptions map[keys.ID]*subscription
}

// eachTopicMayUnlock visits the topics in order of their IDs. It lets go of the lock now and then, and so may visit.
func (cat *catalog) eachTopicMayUnlock(ctx context.Context, visit func(*topic) error) error {
	for i, t := range sortedValues(cat.topicsByID) {
		if i%stepCount == stepCount-1 {
			if err := cat.await(ctx, cat.backpressure()); err != nil {
				return err
			}
		}
		if t.deleted {
			continue
		}
		if err := visit(t); err != nil {
			return err
		}
	}
	return nil
}

// newID returns one that has never been used. Only a shard that has used all of its 16 million begins again.
func (cat *catalog) newID() keys.ID {
	m := &cat.meta
	for fresh := false; !fresh; fresh = !m.Wrapped || !cat.inUse(m.LastID) {
		m.LastID++
		if cat.sharded() && m.LastID.Shard() != m.Shard {
			m.LastID, m.Wrapped = keys.FirstID(m.Shard)+1, true
		}
	}
	cat.saveMeta()
	return m.LastID
}

func (cat *catalog) inUse(id keys.ID) bool {
	isGroup := slices.ContainsFunc(slices.Collect(maps.Values(cat.groups)), func(g *group) bool { return g.ID == id })
	return isGroup || cat.topicsByID[id] != nil || cat.subscriptions[id] != nil
}

// versionOf differs between an object and any other that had its name.
func versionOf(id keys.ID, version uint32) uint64 { return uint64(id)<<32 | uint64(version) }

// sortedValues keeps the order of a map from deciding anything, so that a seed replays a run.
func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// without searches from the end, so that a long list can be taken apart from there.
func without[T comparable](list []T, item T) []T {
	for i, other := range slices.Backward(list) {
		if other == item {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
