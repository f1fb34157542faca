package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
)

// Stats implements backend.Inspecting.
func (e *Engine) Stats(ctx context.Context) (stats backend.Stats, err error) {
	err = e.read(ctx, func() error {
		for _, s := range sortedValues(e.subscriptions) {
			for done := false; !done && !s.deleted; {
				counted, ok := s.count()
				if done = ok; done {
					stats.Subscriptions = append(stats.Subscriptions, s.stats(s.backlog(counted), counted.Held))
				}
				if err := e.await(ctx, s.backpressure()); err != nil {
					return err
				}
			}
		}
		for _, t := range sortedValues(e.topics) {
			stats.Topics = append(stats.Topics, backend.TopicStats{
				Name: t.Name, Messages: t.log.Count(), Delayed: t.timers.Count(), Half: e.txs.Load(t.ID).Count, Bytes: t.bytes(),
				Stored: int64(t.log.End().Seq), StoredBytes: t.log.End().Bytes, Dropped: t.log.Dropped(),
			})
		}
		stats.PendingTxs, stats.ParkedTxs, _ = e.txs.Counts()
		stats.FreeDiskBytes = e.freeBytes()
		return nil
	})
	slices.SortStableFunc(stats.Subscriptions, func(a, b backend.SubscriptionStats) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic))
	})
	return stats, err
}

func (s *subscription) stats(b backend.Backlog, held int64) backend.SubscriptionStats {
	c := s.Counters()
	stats := backend.SubscriptionStats{
		Group: s.group.Name, Topic: s.topic.Name, Backlog: b, Held: held,
		Pull: s.def.Pull, Broadcast: s.def.Broadcast, Paused: s.def.Paused,
		Delivered: c.Delivered, Acked: c.Acked, Retried: c.Retried, DeadLettered: c.DeadLettered, Deduplicated: c.Deduplicated,
	}
	for _, m := range s.members {
		stats.Consumers = append(stats.Consumers, m.consumer.Name)
	}
	return stats
}
