package wire

import "github.com/pocketmq/mq/mqtype"

// BacklogOf converts to the wire.
func BacklogOf(b mqtype.Backlog) *Backlog {
	return &Backlog{Ready: b.Ready, InFlight: b.InFlight, Retrying: b.Retrying, OldestAge: DurationOf(b.OldestAge)}
}

// Plain converts from the wire.
func (b *Backlog) Plain() mqtype.Backlog {
	return mqtype.Backlog{Ready: b.GetReady(), InFlight: b.GetInFlight(), Retrying: b.GetRetrying(), OldestAge: b.GetOldestAge().AsDuration()}
}

// StatsOf converts to the wire.
func StatsOf(s mqtype.Stats) *Stats {
	return &Stats{
		Topics: Each(s.Topics, topicStatsOf), Subscriptions: Each(s.Subscriptions, subscriptionStatsOf),
		Traffic: Each(s.Traffic, trafficStatsOf), Verdicts: Each(s.Verdicts, verdictStatsOf), ConsumerGroups: int64(s.ConsumerGroups),
		PendingTxs: int64(s.PendingTxs), ParkedTxs: int64(s.ParkedTxs), FreeDiskBytes: s.FreeDiskBytes,
		Cluster: clusterStatsOf(s.Cluster), Stale: s.Stale,
	}
}

// Plain converts from the wire.
func (s *Stats) Plain() mqtype.Stats {
	return mqtype.Stats{
		Topics: Each(s.GetTopics(), (*TopicStats).plain), Subscriptions: Each(s.GetSubscriptions(), (*SubscriptionStats).plain),
		Traffic: Each(s.GetTraffic(), (*TrafficStats).plain), Verdicts: Each(s.GetVerdicts(), (*VerdictStats).plain), ConsumerGroups: int(s.GetConsumerGroups()),
		PendingTxs: int(s.GetPendingTxs()), ParkedTxs: int(s.GetParkedTxs()), FreeDiskBytes: s.GetFreeDiskBytes(),
		Cluster: s.GetCluster().plain(), Stale: s.GetStale(),
	}
}

func topicStatsOf(t mqtype.TopicStats) *TopicStats {
	return &TopicStats{
		Name: t.Name, Messages: t.Messages, Delayed: t.Delayed, Half: t.Half, Bytes: t.Bytes,
		Stored: t.Stored, StoredBytes: t.StoredBytes, Dropped: t.Dropped,
	}
}

func (t *TopicStats) plain() mqtype.TopicStats {
	return mqtype.TopicStats{
		Name: t.GetName(), Messages: t.GetMessages(), Delayed: t.GetDelayed(), Half: t.GetHalf(), Bytes: t.GetBytes(),
		Stored: t.GetStored(), StoredBytes: t.GetStoredBytes(), Dropped: t.GetDropped(),
	}
}

func subscriptionStatsOf(s mqtype.SubscriptionStats) *SubscriptionStats {
	return &SubscriptionStats{
		Group: s.ConsumerGroup, Topic: s.Topic, Backlog: BacklogOf(s.Backlog), QueueingAge: DurationOf(s.QueueingAge), Held: s.Held,
		Consumers: s.Consumers, Pull: s.Pull, Broadcast: s.Broadcast, Paused: s.Paused, Failing: s.Failing,
		Delivered: s.Delivered, Acked: s.Acked, Retried: s.Retried, DeadLettered: s.DeadLettered, Deduplicated: s.Deduplicated,
	}
}

func (s *SubscriptionStats) plain() mqtype.SubscriptionStats {
	return mqtype.SubscriptionStats{
		ConsumerGroup: s.GetGroup(), Topic: s.GetTopic(), Backlog: s.GetBacklog().Plain(), QueueingAge: s.GetQueueingAge().AsDuration(), Held: s.GetHeld(),
		Consumers: s.GetConsumers(), Pull: s.GetPull(), Broadcast: s.GetBroadcast(), Paused: s.GetPaused(), Failing: s.GetFailing(),
		Delivered: s.GetDelivered(), Acked: s.GetAcked(), Retried: s.GetRetried(), DeadLettered: s.GetDeadLettered(), Deduplicated: s.GetDeduplicated(),
	}
}

func trafficStatsOf(t mqtype.TrafficStats) *TrafficStats {
	return &TrafficStats{
		Group: t.ConsumerGroup, Topic: t.Topic, Delivered: t.Delivered, DeliveredBytes: t.DeliveredBytes, Retried: t.Retried, DeadLettered: t.DeadLettered,
	}
}

func (t *TrafficStats) plain() mqtype.TrafficStats {
	return mqtype.TrafficStats{
		ConsumerGroup: t.GetGroup(), Topic: t.GetTopic(), Delivered: t.GetDelivered(), DeliveredBytes: t.GetDeliveredBytes(),
		Retried: t.GetRetried(), DeadLettered: t.GetDeadLettered(),
	}
}

func verdictStatsOf(v mqtype.VerdictStats) *VerdictStats {
	return &VerdictStats{Topic: v.Topic, Committed: v.Committed, RolledBack: v.RolledBack}
}

func (v *VerdictStats) plain() mqtype.VerdictStats {
	return mqtype.VerdictStats{Topic: v.GetTopic(), Committed: v.GetCommitted(), RolledBack: v.GetRolledBack()}
}

func clusterStatsOf(c mqtype.ClusterStats) *ClusterStats {
	return &ClusterStats{Node: c.Node, Leader: c.Leader, LogTerm: c.LogTerm, LogIndex: c.LogIndex, Members: Each(c.Members, func(m mqtype.MemberStats) *MemberStats {
		return &MemberStats{Id: m.ID, Addr: m.Addr, Voter: m.Voter, Reachable: m.Reachable, Lag: m.Lag, Problem: m.Problem}
	})}
}

func (c *ClusterStats) plain() mqtype.ClusterStats {
	return mqtype.ClusterStats{Node: c.GetNode(), Leader: c.GetLeader(), LogTerm: c.GetLogTerm(), LogIndex: c.GetLogIndex(), Members: Each(c.GetMembers(), func(m *MemberStats) mqtype.MemberStats {
		return mqtype.MemberStats{ID: m.GetId(), Addr: m.GetAddr(), Voter: m.GetVoter(), Reachable: m.GetReachable(), Lag: m.GetLag(), Problem: m.GetProblem()}
	})}
}
