package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/mqtype"
)

// Stats counts in the order in which messages move, so that one which is on its way may
// count twice, but never not at all.
func (op *operating) Stats(ctx context.Context) (stats mqtype.Stats, err error) {
	err = op.read(ctx, func() error {
		waiting, err := op.countWaitingMayUnlock(ctx)
		if err != nil {
			return err
		}
		stats.PendingTxs, stats.ParkedTxs = op.txs.Counts()
		if err := op.await(ctx, op.journal.Demand(op.enteredIn, op.cfg.Confirm)); err != nil {
			return err
		}
		stats.Subscriptions, err = op.subscriptionStatsMayUnlock(ctx)
		if err != nil {
			return err
		}
		err = op.catalog.eachTopicMayUnlock(ctx, func(t *topic) error {
			stats.Topics = append(stats.Topics, mqtype.TopicStats{
				Name: t.Name, Messages: t.log.Count(), Delayed: waiting[t].delayed, Half: waiting[t].half, Bytes: t.bytes(),
				Stored: t.countStored(), StoredBytes: t.log.End().Bytes, Dropped: t.log.Dropped(), Cancelled: t.Cancelled,
			})
			if t.committed+t.rolledBack > 0 {
				stats.Verdicts = append(stats.Verdicts, mqtype.VerdictStats{Topic: t.Name, Committed: t.committed, RolledBack: t.rolledBack})
			}
			return nil
		})
		stats.ConsumerGroups, stats.Traffic = len(op.catalog.groups), op.traffic()
		stats.FreeDiskBytes, stats.Stale = op.upkeep.freeBytes(), op.stale()
		return err
	})
	slices.SortFunc(stats.Topics, func(a, b mqtype.TopicStats) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(stats.Verdicts, func(a, b mqtype.VerdictStats) int { return cmp.Compare(a.Topic, b.Topic) })
	slices.SortStableFunc(stats.Subscriptions, func(a, b mqtype.SubscriptionStats) int {
		return cmp.Or(cmp.Compare(a.ConsumerGroup, b.ConsumerGroup), cmp.Compare(a.Topic, b.Topic))
	})
	slices.SortFunc(stats.Traffic, func(a, b mqtype.TrafficStats) int {
		return cmp.Or(cmp.Compare(a.ConsumerGroup, b.ConsumerGroup), cmp.Compare(a.Topic, b.Topic))
	})
	stats.Traffic = slices.Compact(stats.Traffic) // broadcast subscriptions repeat their group's
	return stats, err
}

type waitingCounts struct{ delayed, half int64 }

func (op *operating) countWaitingMayUnlock(ctx context.Context) (map[*topic]waitingCounts, error) {
	counts := map[*topic]waitingCounts{}
	return counts, op.catalog.eachTopicMayUnlock(ctx, func(t *topic) error {
		if c := (waitingCounts{t.timers.Count(), op.txs.Totals(t.ID).Count}); c != (waitingCounts{}) {
			counts[t] = c
		}
		return nil
	})
}

// subscriptionStatsMayUnlock lets go of the lock between steps.
func (op *operating) subscriptionStatsMayUnlock(ctx context.Context) (all []mqtype.SubscriptionStats, err error) {
	for _, s := range sortedValues(op.catalog.subscriptions) {
		for done := false; !done && !s.deleted && !s.absent(); {
			var counted delivery.Backlog
			counted, done = s.count()
			if done {
				all = append(all, s.stats(s.backlog(counted), counted.Held))
			}
			if err := op.await(ctx, s.backpressure()); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (op *operating) traffic() (all []mqtype.TrafficStats) {
	for _, s := range op.catalog.subscriptions {
		t := s.traffic
		all = append(all, mqtype.TrafficStats{
			ConsumerGroup: s.group.Name, Topic: s.topic.Name,
			Delivered: t.Delivered, DeliveredBytes: t.DeliveredBytes, Retried: t.Retried, DeadLettered: t.DeadLettered,
		})
	}
	return all
}

// trafficTo returns the counters that a group's subscriptions to the topic share, so that they do not
// fall when one of its broadcast consumers leaves.
func (t *topic) trafficTo(g *group) *delivery.Traffic {
	for _, s := range t.subscriptions {
		if s.group == g {
			return s.traffic
		}
	}
	return new(delivery.Traffic)
}

func (t *topic) countVerdict(state mqtype.TxState) {
	if state == mqtype.TxCommit {
		t.committed++
	} else {
		t.rolledBack++
	}
}

func (s *subscription) stats(b mqtype.Backlog, held int64) mqtype.SubscriptionStats {
	c := s.Counters()
	stats := mqtype.SubscriptionStats{
		ConsumerGroup: s.group.Name, Topic: s.topic.Name, Backlog: b, Held: held,
		Pull: s.def.Pull, Broadcast: s.def.Broadcast, Paused: s.def.Paused, Failing: s.failing(),
		Delivered: c.Delivered, Acked: c.Acked, Retried: c.Retried, DeadLettered: c.DeadLettered, Deduplicated: c.Deduplicated,
	}
	stats.Tenants, stats.ThrottledTenants = s.Tenants()
	stats.RateLimited = s.RateLimited()
	if counts := s.traffic.ByPriority; slices.Max(counts[1:]) > 0 {
		stats.DeliveredByPriority = counts[:]
	}
	if since := s.QueuedSince(); since != 0 {
		stats.QueueingAge = s.engine.age(since)
	}
	for _, m := range s.members {
		stats.Consumers = append(stats.Consumers, m.consumer.Name)
	}
	return stats
}

// failing reports whether most attempts fail, and messages wait for another.
func (s *subscription) failing() bool {
	if !s.MostlyFails() {
		return false
	}
	if retries := s.retryTopic(); retries != nil {
		return retries.timers.Count() > 0
	}
	return s.HasFailed()
}

func (op *operating) Backlog(ctx context.Context, group, topic string) (b mqtype.Backlog, err error) {
	err = op.withBacklog(ctx, group, topic, func(s *subscription, counted delivery.Backlog) { b = s.backlog(counted) })
	return b, err
}

func (op *operating) Offsets(ctx context.Context, group, topic string) (offsets []backend.QueueOffset, err error) {
	err = op.withBacklog(ctx, group, topic, func(s *subscription, counted delivery.Backlog) {
		for queue := range s.topic.queueCount() {
			if !s.topic.hasQueue(queue) {
				continue
			}
			offset := s.topic.log.End().Offset(queue) - offsetsOf(counted.PerQueue)(queue)
			if s.def.Pull {
				offset = max(s.Floor(queue), s.topic.log.Start().Offset(queue))
			}
			offsets = append(offsets, backend.QueueOffset{Queue: queue, Offset: offset})
		}
	})
	return offsets, err
}

// withBacklog calls use with a subscription's backlog. What that shows as finished is confirmed when it returns.
func (op *operating) withBacklog(ctx context.Context, group, topic string, use func(*subscription, delivery.Backlog)) error {
	return op.read(ctx, func() error {
		for {
			s, err := op.catalog.findSubscription(group, topic)
			if err != nil {
				return err
			}
			if counted, done := s.count(); done {
				use(s, counted)
				return op.await(ctx, s.saved())
			}
			if err := op.await(ctx, s.backpressure()); err != nil {
				return err
			}
		}
	})
}

// count does a bounded share of the work of counting the backlog, and returns it if that was the last.
func (s *subscription) count() (b delivery.Backlog, done bool) {
	s.Expire()
	done = !s.Count(s.skipLimit())
	s.changed()
	if done {
		b = s.Backlog()
	}
	return b, done
}

func (s *subscription) backlog(b delivery.Backlog) mqtype.Backlog {
	result := mqtype.Backlog{Ready: b.Ready, InFlight: b.InFlight, Retrying: b.Retrying}
	if s.topic.Name == backend.RetryPrefix+s.group.Name { // What is delayed there waits for the group's backoff.
		result.Retrying += s.topic.timers.Count()
	}
	if b.Oldest != 0 {
		result.OldestAge = s.engine.age(b.Oldest)
	}
	return result
}
