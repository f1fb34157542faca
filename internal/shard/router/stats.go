package router

import (
	"cmp"
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (r *Router) Backlog(ctx context.Context, group, topic string) (sum mqtype.Backlog, err error) {
	parts, err := gatherParts(ctx, r, topic, func(s backend.Shard) (mqtype.Backlog, error) { return s.Backlog(ctx, group, topic) })
	for _, b := range parts {
		addBacklog(&sum, b)
	}
	return sum, err
}

func addBacklog(to *mqtype.Backlog, b mqtype.Backlog) {
	to.Ready += b.Ready
	to.InFlight += b.InFlight
	to.Retrying += b.Retrying
	to.OldestAge = max(to.OldestAge, b.OldestAge)
}

func (r *Router) BacklogByTenant(ctx context.Context, group, topic string) (sum mqtype.BacklogBreakdown, err error) {
	parts, err := gatherParts(ctx, r, topic, func(s backend.Shard) (mqtype.BacklogBreakdown, error) { return s.BacklogByTenant(ctx, group, topic) })
	var tenants [][]mqtype.TenantBacklog
	for _, b := range parts {
		sum.ByPriority, sum.Others = addEach(sum.ByPriority, b.ByPriority), sum.Others+b.Others
		tenants = append(tenants, b.Tenants)
	}
	sum.Tenants = mergeSorted(tenants, func(a, b mqtype.TenantBacklog) int { return cmp.Compare(a.Tenant, b.Tenant) }, func(to *mqtype.TenantBacklog, t mqtype.TenantBacklog) {
		to.Messages, to.ByPriority = to.Messages+t.Messages, addEach(to.ByPriority, t.ByPriority)
	})
	slices.SortStableFunc(sum.Tenants, func(a, b mqtype.TenantBacklog) int { return cmp.Compare(b.Messages, a.Messages) })
	listed := min(len(sum.Tenants), backend.ListedTenants)
	for _, t := range sum.Tenants[listed:] {
		sum.Others += t.Messages
	}
	sum.Tenants = sum.Tenants[:listed]
	return sum, err
}

// addEach returns the sums of two lists, index by index.
func addEach(a, b []int64) []int64 {
	if len(a) < len(b) {
		a, b = b, a
	}
	sums := slices.Clone(a)
	for i, n := range b {
		sums[i] += n
	}
	return sums
}

func (r *Router) Offsets(ctx context.Context, group, topic string) ([]backend.QueueOffset, error) {
	parts, err := gatherParts(ctx, r, topic, func(s backend.Shard) ([]backend.QueueOffset, error) { return s.Offsets(ctx, group, topic) })
	offsets := slices.Concat(parts...)
	slices.SortStableFunc(offsets, func(a, b backend.QueueOffset) int { return cmp.Compare(a.Queue, b.Queue) })
	return offsets, err
}

// GroupBacklog needs only the group's shard. It adds what those that it had before still have, if they are within reach.
func (r *Router) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (int64, error) {
	t, err := r.dir.Fetch(ctx, topic)
	if err != nil {
		return 0, err
	}
	head := record.Header{Group: messageGroup}.Encode()
	owner := t.Route.Home()
	var former []int
	if messageGroup != "" && len(t.Route.Shards) > 1 {
		route := backend.Route{Shards: t.Route.Shards[:t.Established]}
		owner, former = route.Owner(head, backend.AnyQueue), route.FormerOwners(head)
	}
	sum, err := r.dir.Shard(owner).GroupBacklog(ctx, group, topic, messageGroup)
	for _, n := range former {
		left, _ := r.dir.Shard(n).GroupBacklog(backend.WithPatience(ctx, directory.Brief), group, topic, messageGroup)
		sum += left
	}
	return sum, err
}

// Stats does without the shards that are out of reach, and shows them without a leader. It is how an operator finds them.
func (r *Router) Stats(ctx context.Context) (mqtype.Stats, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return mqtype.Stats{}, err
	} else if len(all) == 1 {
		return r.dir.Shard(0).Stats(ctx)
	}
	parts, patient := make([]*mqtype.Stats, len(all)), forElection(ctx)
	failures := directory.Each(all, func(i, n int) error {
		stats, err := r.dir.Shard(n).Stats(patient)
		if err == nil {
			parts[i] = &stats
		}
		return err
	})
	if !slices.Contains(failures, nil) {
		return mqtype.Stats{}, failures[0]
	}
	if err := cmp.Or(append(slices.DeleteFunc(failures, directory.Unreachable), ctx.Err())...); err != nil {
		return mqtype.Stats{}, err
	}
	stats := mergeStats(parts)
	stats.Cluster.Node = cmp.Or(r.cfg.Node, stats.Cluster.Node)
	return stats, nil
}

// mergeStats takes nil for a shard that has not answered.
func mergeStats(parts []*mqtype.Stats) mqtype.Stats {
	sum := mqtype.Stats{FreeDiskBytes: -1, Cluster: mergeClusters(parts)}
	var topics [][]mqtype.TopicStats
	var subscriptions [][]mqtype.SubscriptionStats
	var traffic [][]mqtype.TrafficStats
	var verdicts [][]mqtype.VerdictStats
	for _, s := range parts {
		if s == nil {
			continue
		}
		topics, subscriptions = append(topics, s.Topics), append(subscriptions, s.Subscriptions)
		traffic, verdicts = append(traffic, s.Traffic), append(verdicts, s.Verdicts)
		sum.ConsumerGroups, sum.Stale = max(sum.ConsumerGroups, s.ConsumerGroups), sum.Stale || s.Stale
		sum.PendingTxs, sum.ParkedTxs = sum.PendingTxs+s.PendingTxs, sum.ParkedTxs+s.ParkedTxs
		if s.FreeDiskBytes >= 0 && (sum.FreeDiskBytes < 0 || s.FreeDiskBytes < sum.FreeDiskBytes) {
			sum.FreeDiskBytes = s.FreeDiskBytes
		}
	}
	sum.Topics = mergeSorted(topics, func(a, b mqtype.TopicStats) int { return cmp.Compare(a.Name, b.Name) }, addTopicStats)
	sum.Subscriptions = mergeSorted(subscriptions, compareSubscriptions, addSubscriptionStats)
	sum.Traffic = mergeSorted(traffic, func(a, b mqtype.TrafficStats) int {
		return cmp.Or(cmp.Compare(a.ConsumerGroup, b.ConsumerGroup), cmp.Compare(a.Topic, b.Topic))
	}, addTraffic)
	sum.Verdicts = mergeSorted(verdicts, func(a, b mqtype.VerdictStats) int { return cmp.Compare(a.Topic, b.Topic) }, func(to *mqtype.VerdictStats, v mqtype.VerdictStats) {
		to.Committed, to.RolledBack = to.Committed+v.Committed, to.RolledBack+v.RolledBack
	})
	return sum
}

func addTopicStats(to *mqtype.TopicStats, t mqtype.TopicStats) {
	to.Messages += t.Messages
	to.Delayed += t.Delayed
	to.Half += t.Half
	to.Bytes += t.Bytes
	to.Stored += t.Stored
	to.StoredBytes += t.StoredBytes
	to.Dropped += t.Dropped
	to.Cancelled += t.Cancelled
}

func addTraffic(to *mqtype.TrafficStats, t mqtype.TrafficStats) {
	to.Delivered += t.Delivered
	to.DeliveredBytes += t.DeliveredBytes
	to.Retried += t.Retried
	to.DeadLettered += t.DeadLettered
}

// compareSubscriptions tells those of broadcast consumers apart by their names.
func compareSubscriptions(a, b mqtype.SubscriptionStats) int {
	own := func(s *mqtype.SubscriptionStats) []string {
		if s.Broadcast {
			return s.Consumers
		}
		return nil
	}
	return cmp.Or(cmp.Compare(a.ConsumerGroup, b.ConsumerGroup), cmp.Compare(a.Topic, b.Topic), slices.Compare(own(&a), own(&b)))
}

func addSubscriptionStats(to *mqtype.SubscriptionStats, s mqtype.SubscriptionStats) {
	addBacklog(&to.Backlog, s.Backlog)
	to.QueueingAge = max(to.QueueingAge, s.QueueingAge)
	to.Held += s.Held
	to.Tenants, to.ThrottledTenants = max(to.Tenants, s.Tenants), max(to.ThrottledTenants, s.ThrottledTenants)
	to.RateLimited, to.Paused, to.Failing = to.RateLimited || s.RateLimited, to.Paused || s.Paused, to.Failing || s.Failing
	to.Pull = to.Pull || s.Pull
	if to.DeliveredByPriority != nil || s.DeliveredByPriority != nil {
		to.DeliveredByPriority = addEach(byPriority(to), byPriority(&s))
	}
	if len(s.Consumers) > len(to.Consumers) {
		to.Consumers = s.Consumers
	}
	to.Delivered += s.Delivered
	to.Acked += s.Acked
	to.Retried += s.Retried
	to.DeadLettered += s.DeadLettered
	to.Deduplicated += s.Deduplicated
}

func byPriority(s *mqtype.SubscriptionStats) []int64 {
	if s.DeliveredByPriority == nil {
		return []int64{s.Delivered}
	}
	return s.DeliveredByPriority
}

// mergeClusters takes each shard's word on itself, and the worst that any leader knows of a member.
func mergeClusters(parts []*mqtype.Stats) (sum mqtype.ClusterStats) {
	var members [][]mqtype.MemberStats
	for _, s := range parts {
		if s == nil {
			continue
		}
		if members == nil || len(s.Cluster.Shards) > len(sum.Shards) {
			sum = s.Cluster
		}
		members = append(members, s.Cluster.Members)
	}
	sum.Members = mergeSorted(members, func(a, b mqtype.MemberStats) int { return cmp.Compare(a.ID, b.ID) }, func(to *mqtype.MemberStats, m mqtype.MemberStats) {
		to.Reachable, to.Voter = to.Reachable && m.Reachable, to.Voter && m.Voter
		to.Lag, to.Problem = max(to.Lag, m.Lag), cmp.Or(to.Problem, m.Problem)
	})
	sum.Shards = slices.Clone(sum.Shards)
	for n := range sum.Shards {
		if n < len(parts) && parts[n] != nil && n < len(parts[n].Cluster.Shards) {
			sum.Shards[n] = parts[n].Cluster.Shards[n]
		} else {
			sum.Shards[n].Leader = ""
		}
	}
	if len(sum.Shards) > 0 {
		sum.Leader = sum.Shards[0].Leader
	}
	return sum
}
