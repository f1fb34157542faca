package metrics

import (
	"slices"

	"github.com/pocketmq/mq"
)

// steadyCounters keeps the sums of several shards' counters from falling. Those that are not stored start from zero with each new
// leader of a shard. Prometheus would take the fall for a restart of the whole sum, and count all that is left as new.
type steadyCounters map[counterID]steadyCounter

type counterID struct {
	group, topic, kind string
	priority           int
}

type steadyCounter struct {
	shown int64 // at the last scrape
	lost  int64 // by all falls so far
}

// raise adds to the counters in stats what they have lost. It returns what the next scrape needs, without those that are gone.
func (last steadyCounters) raise(stats *mq.Stats) steadyCounters {
	next := steadyCounters{}
	raise := func(id counterID, value *int64) {
		c := last[id]
		c.lost = max(c.lost, c.shown-*value)
		c.shown = *value + c.lost
		next[id], *value = c, c.shown
	}
	for i := range stats.Traffic {
		t := &stats.Traffic[i]
		for kind, value := range map[string]*int64{"delivered": &t.Delivered, "bytes": &t.DeliveredBytes, "retried": &t.Retried, "dead": &t.DeadLettered} {
			raise(counterID{group: t.ConsumerGroup, topic: t.Topic, kind: kind}, value)
		}
	}
	for i := range stats.Verdicts {
		v := &stats.Verdicts[i]
		raise(counterID{topic: v.Topic, kind: "committed"}, &v.Committed)
		raise(counterID{topic: v.Topic, kind: "rolled back"}, &v.RolledBack)
	}
	for i := range stats.Subscriptions {
		s := &stats.Subscriptions[i]
		s.DeliveredByPriority = slices.Clone(s.DeliveredByPriority) // Broadcast consumers may share theirs.
		for priority := range s.DeliveredByPriority {
			raise(counterID{s.ConsumerGroup, s.Topic, "priority", priority}, &s.DeliveredByPriority[priority])
		}
	}
	return next
}
