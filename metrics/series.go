package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// series is read from one kind of row. Those in one table have the same labels.
type series[Row any] struct {
	kind       prometheus.ValueType
	name, help string
	value      func(Row) int64
}

const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

var upSeries = []series[bool]{
	{gauge, "pocketmq_up", "1 if the broker has answered this scrape, and 0 if not.", oneIf},
}

var brokerSeries = []series[*mq.Stats]{
	{gauge, "rocketmq_topic_number", "Topics, dead-letter topics included.",
		func(s *mq.Stats) int64 { return int64(len(s.Topics)) }},
	{gauge, "rocketmq_consumer_group_number", "Consumer groups.",
		func(s *mq.Stats) int64 { return int64(s.ConsumerGroups) }},
	{gauge, "rocketmq_storage_size_bytes", "Bytes of all stored messages, without indexes and before compression.", storageSize},
	{gauge, "pocketmq_pending_transactions", "Transactions without a verdict, parked ones included.",
		func(s *mq.Stats) int64 { return int64(s.PendingTxs) }},
	{gauge, "pocketmq_parked_transactions", "Transactions that have used up their checks, and are checked only once an hour.",
		func(s *mq.Stats) int64 { return int64(s.ParkedTxs) }},
	{gauge, "pocketmq_disk_free_bytes", "Free space on the broker's disk.",
		func(s *mq.Stats) int64 { return onlyIf(s.FreeDiskBytes >= 0, s.FreeDiskBytes) }},
	{gauge, "pocketmq_cluster_members", "Members of the cluster, non-voters included.",
		func(s *mq.Stats) int64 { return onlyIf(s.Cluster.Node != "", int64(len(s.Cluster.Members))) }},
	{gauge, "pocketmq_cluster_shards", "Shards of the cluster.",
		func(s *mq.Stats) int64 { return onlyIf(len(s.Cluster.Shards) > 0, int64(len(s.Cluster.Shards))) }},
	{gauge, "pocketmq_cluster_missing_shards", "Shards that have not answered. Above 0, the other gauges lack what lies there, and counters are left out.",
		func(s *mq.Stats) int64 {
			return onlyIf(len(s.Cluster.Shards) > 0, int64(len(operator.MissingShards(*s))))
		}},
}

type shard struct {
	mq.ShardStats
	missing bool
}

var shardSeries = []series[shard]{
	{gauge, "pocketmq_shard_has_leader", "1 if the shard has a leader, and 0 if not.", func(s shard) int64 { return oneIf(s.Leader != "") }},
	{gauge, "pocketmq_shard_moving", "1 if the shard is moving between nodes, and 0 if not.", func(s shard) int64 { return oneIf(s.Joining != "" || s.Leaving != "") }},
	{gauge, "pocketmq_shard_topics", "Topics of which the shard carries a part.", func(s shard) int64 { return onlyIf(!s.missing, int64(s.Topics)) }},
	{gauge, "pocketmq_shard_bytes", "Bytes of the shard's messages.", func(s shard) int64 { return onlyIf(!s.missing, s.Bytes) }},
}

type member struct {
	mq.MemberStats
	stats        *mq.Stats
	holds, leads int // shards
}

var memberSeries = []series[member]{
	{gauge, "pocketmq_cluster_leader", "1 if the member leads shard 0, and 0 if not.", func(m member) int64 { return oneIf(m.ID == m.stats.Cluster.Leader) }},
	{gauge, "pocketmq_cluster_led_shards", "Shards that the member leads.", func(m member) int64 { return onlyIf(len(m.stats.Cluster.Shards) > 0, int64(m.leads)) }},
	{gauge, "pocketmq_cluster_held_shards", "Shards of which the member has a copy.", func(m member) int64 { return onlyIf(len(m.stats.Cluster.Shards) > 0, int64(m.holds)) }},
	{gauge, "pocketmq_cluster_voter", "1 if the member votes, and 0 if not.", func(m member) int64 { return oneIf(m.Voter) }},
	{gauge, "pocketmq_cluster_reachable", "1 if the member answers the leader, and 0 if not.", // No other node knows.
		func(m member) int64 { return onlyIf(operator.KnowsMembers(*m.stats), oneIf(m.Reachable)) }},
	{gauge, "pocketmq_cluster_replication_lag", "Commits that the member lacks.",
		func(m member) int64 { return onlyIf(m.Lag >= 0 && operator.KnowsMembers(*m.stats), m.Lag) }},
}

var scheduleSeries = []series[*mq.ScheduleStats]{
	{counter, "pocketmq_schedule_sent_total", "Ticks for which the schedule has stored a message.",
		func(s *mq.ScheduleStats) int64 { return s.Sent }},
	{counter, "pocketmq_schedule_skipped_total", "Ticks that were left out, since the last message was unfinished.",
		func(s *mq.ScheduleStats) int64 { return s.Skipped }},
	{gauge, "pocketmq_schedule_next_timestamp_seconds", "Unix time of the next tick.",
		func(s *mq.ScheduleStats) int64 { return onlyIf(!s.Next.IsZero(), s.Next.Unix()) }},
	{gauge, "pocketmq_schedule_last_timestamp_seconds", "Unix time of the last tick that was sent or skipped.",
		func(s *mq.ScheduleStats) int64 { return onlyIf(!s.Last.IsZero(), s.Last.Unix()) }},
	{gauge, "pocketmq_schedule_failing", "1 if the schedule cannot store its message, and 0 if it can.",
		func(s *mq.ScheduleStats) int64 { return oneIf(s.Problem != "") }},
}

type topic struct {
	mq.TopicStats
	verdicts mq.VerdictStats
}

var topicSeries = []series[topic]{
	{counter, "rocketmq_messages_in_total", "Messages that have entered the topic's queues.",
		func(t topic) int64 { return t.Stored }},
	{counter, "rocketmq_throughput_in_total", "Bytes of the messages that have entered the topic's queues.",
		func(t topic) int64 { return t.StoredBytes }},
	{counter, "rocketmq_commit_messages_total", "Half messages that have been committed.",
		func(t topic) int64 { return t.verdicts.Committed }},
	{counter, "rocketmq_rollback_messages_total", "Half messages that have been rolled back.",
		func(t topic) int64 { return t.verdicts.RolledBack }},
	{gauge, "rocketmq_half_messages", "Messages whose transaction has no verdict.",
		func(t topic) int64 { return t.Half }},
	{gauge, "rocketmq_timing_messages", "Delayed messages that are not due yet.",
		func(t topic) int64 { return t.Delayed }},
	{gauge, "pocketmq_topic_messages", "Messages in the topic's queues, consumed or not.",
		func(t topic) int64 { return t.Messages }},
	{gauge, "pocketmq_topic_bytes", "Size of the topic, as it counts toward MaxBytes.",
		func(t topic) int64 { return t.Bytes }},
	{counter, "pocketmq_dropped_messages_total", "Messages that MaxAge or DropOldestWhenFull deleted before they were consumed.",
		func(t topic) int64 { return t.Dropped }},
	{counter, "pocketmq_cancelled_messages_total", "Messages that Cancel has withdrawn.",
		func(t topic) int64 { return t.Cancelled }},
}

var trafficSeries = []series[mq.TrafficStats]{
	{counter, "rocketmq_messages_out_total", "Deliveries, repeated ones included.",
		func(t mq.TrafficStats) int64 { return t.Delivered }},
	{counter, "rocketmq_throughput_out_total", "Bytes of the deliveries.",
		func(t mq.TrafficStats) int64 { return t.DeliveredBytes }},
	{counter, "rocketmq_send_to_dlq_messages_total", "Messages that the group has given up on.",
		func(t mq.TrafficStats) int64 { return t.DeadLettered }},
	{counter, "pocketmq_retried_messages_total", "Failed attempts after which a message had another left.",
		func(t mq.TrafficStats) int64 { return t.Retried }},
}

var prioritySeries = []series[int64]{
	{counter, "pocketmq_priority_messages_out_total", "Deliveries of one priority, once the group has had any above 0.",
		func(deliveries int64) int64 { return deliveries }},
}

// RocketMQ's messages in flight are those delivered and not acked, which takes in the retrying ones.
var backlogSeries = []series[operator.Load]{
	{gauge, "rocketmq_consumer_ready_messages", "Messages that wait for a consumer or for their message group.",
		func(b operator.Load) int64 { return b.Ready }},
	{gauge, "rocketmq_consumer_inflight_messages", "Messages that are leased or wait for a retry.",
		func(b operator.Load) int64 { return b.InFlight + b.Retrying }},
	{gauge, "rocketmq_consumer_lag_messages", "Messages that are ready or in flight.",
		func(b operator.Load) int64 { return b.Backlog }},
	{gauge, "rocketmq_consumer_queueing_latency_milliseconds", "Age in milliseconds of the oldest message that waits only for a consumer.",
		func(b operator.Load) int64 { return b.Queueing.Milliseconds() }},
	{gauge, "rocketmq_consumer_lag_latency_milliseconds", "Age in milliseconds of the oldest unfinished message.",
		func(b operator.Load) int64 { return b.Lag.Milliseconds() }},
	{gauge, "pocketmq_consumer_retrying_messages", "Messages that wait for a backoff to pass.",
		func(b operator.Load) int64 { return b.Retrying }},
	{gauge, "pocketmq_consumer_held_groups", "Message groups that wait for a dead letter to be redriven or purged.",
		func(b operator.Load) int64 { return b.Held }},
	{gauge, "pocketmq_consumer_paused", "1 if the group's deliveries from the topic are paused, and 0 if not.",
		func(b operator.Load) int64 { return oneIf(b.Paused) }},
	{gauge, "pocketmq_consumer_waiting_tenants", "Tenants that have messages ready, once for each priority.",
		func(b operator.Load) int64 { return b.Tenants }},
	{gauge, "pocketmq_consumer_throttled_tenants", "Those of the waiting tenants that are at one of the group's limits.",
		func(b operator.Load) int64 { return b.ThrottledTenants }},
	{gauge, "pocketmq_consumer_rate_limited", "1 if messages wait for the group's rate limit, and 0 if not.",
		func(b operator.Load) int64 { return oneIf(b.RateLimited) }},
	{gauge, "pocketmq_consumers", "Open consumers.",
		func(b operator.Load) int64 { return b.Consumers }},
}

func storageSize(s *mq.Stats) (bytes int64) {
	for _, t := range s.Topics {
		bytes += t.Bytes
	}
	return bytes
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// absent is the value of a series that a scrape leaves out.
const absent = math.MinInt64

func onlyIf(known bool, value int64) int64 {
	if known {
		return value
	}
	return absent
}
