package metrics_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage/memstore"
)

const (
	messagesOut = "rocketmq_messages_out_total billing orders"
	bytesOut    = "rocketmq_throughput_out_total billing orders"
	bytesIn     = "rocketmq_throughput_in_total orders"
	lag         = "rocketmq_consumer_lag_messages billing orders"
	queueing    = "rocketmq_consumer_queueing_latency_milliseconds billing orders"
)

func TestTopicSeriesCountEachKindOfMessage(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	c, p := metrics.NewCollector(b.Broker, nil), b.NewProducer(transactional)
	large := mq.Message{Topic: "orders", Body: make([]byte, 1000)}
	must(b.DeclareConsumerGroup(ctx, "unsubscribed", nil))
	must(b.DeclareTopic(ctx, "news", &mq.TopicConfig{MaxAge: time.Minute}))
	send(t, b, 5, mq.Message{Topic: "news"})
	send(t, b, 1, large)
	committed := must(p.Prepare(ctx, large, large))
	require.NoError(t, errors.Join(committed.Commit(ctx), committed.Commit(ctx), must(p.Prepare(ctx, large)).Rollback(ctx)))
	must(p.Prepare(ctx, large, large, large))
	b.Advance(time.Hour)
	must(p.Prepare(ctx, large))
	large.Delay = time.Hour
	send(t, b, 6, large)

	requireValues(t, c, values{
		"rocketmq_messages_in_total orders": 3, "pocketmq_topic_messages orders": 3,
		"rocketmq_commit_messages_total orders": 2, "rocketmq_rollback_messages_total orders": 1, "rocketmq_commit_messages_total news": 0,
		"rocketmq_half_messages orders": 4, "rocketmq_timing_messages orders": 6,
		"pocketmq_pending_transactions": 2, "pocketmq_parked_transactions": 1,
		"pocketmq_dropped_messages_total news": 5, "pocketmq_topic_messages news": 0,
		"rocketmq_topic_number": 2, "rocketmq_consumer_group_number": 1,
	})
	got := scrape(t, c)
	require.InEpsilon(t, 3000, got[bytesIn], 0.05)
	require.InEpsilon(t, 13_000, got["pocketmq_topic_bytes orders"], 0.05)
	require.Equal(t, got["pocketmq_topic_bytes orders"], got["rocketmq_storage_size_bytes"])
	require.NotContains(t, got, "pocketmq_disk_free_bytes")
}

func TestGroupSeriesCountEachState(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	c := metrics.NewCollector(b.Broker, nil)
	must(b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup}))
	consumer := must(b.NewSimpleConsumer(ctx, "billing", orders, nil))
	send(t, b, 2, mq.Message{Topic: "orders", Group: "stuck"})
	send(t, b, 4, order)
	ds := must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10}))
	require.NoError(t, errors.Join(
		consumer.Nack(ctx, ds[0], mq.DeadLetter(errBank)), consumer.Nack(ctx, ds[1], errBank), consumer.Nack(ctx, ds[2], errBank), consumer.Ack(ctx, ds[3])))
	b.Advance(3 * time.Second)
	requireValues(t, c, values{queueing: 0, "pocketmq_consumer_paused billing orders": 0})
	send(t, b, 3, order)
	b.Advance(2 * time.Second)
	require.NoError(t, b.Pause(ctx, "billing", "orders"))

	requireValues(t, c, values{
		"rocketmq_consumer_ready_messages billing orders": 4, "rocketmq_consumer_inflight_messages billing orders": 3, lag: 7,
		"rocketmq_consumer_lag_latency_milliseconds billing orders": 5000, queueing: 2000, messagesOut: 5,
		"pocketmq_consumer_retrying_messages billing orders": 2, "pocketmq_retried_messages_total billing orders": 2,
		"rocketmq_send_to_dlq_messages_total billing orders": 1, "pocketmq_topic_messages " + mq.DeadLetterTopic("billing"): 1,
		"pocketmq_consumer_held_groups billing orders": 1, "pocketmq_consumer_paused billing orders": 1, "pocketmq_consumers billing orders": 1,
	})
}

func TestQueueingLatencyPassesOverWhatAFilterExcludes(t *testing.T) {
	b := mqtest.New(t, nil)
	must(b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders", Filter: mq.Tags("paid")}, nil))
	for _, tag := range []string{"placed", "paid"} {
		send(t, b, 1, mq.Message{Topic: "orders", Tag: tag})
		b.Advance(time.Second)
	}
	requireValues(t, metrics.NewCollector(b.Broker, nil), values{queueing: 1000, lag: 1})
}

func TestQueueingLatencyTakesInAMessageWhoseTurnHasCome(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	consumer := must(b.NewSimpleConsumer(ctx, "billing", orders, nil))
	send(t, b, 2, mq.Message{Topic: "orders", Group: "customer"})
	require.NoError(t, consumer.Ack(ctx, must(consumer.Receive(ctx, &mq.ReceiveOptions{Max: 10}))...))
	b.Advance(time.Second)
	requireValues(t, metrics.NewCollector(b.Broker, nil), values{queueing: 1000, lag: 1})
}

func TestPollsCountAsDeliveries(t *testing.T) {
	b := mqtest.New(t, nil)
	c := metrics.NewCollector(b.Broker, nil)
	send(t, b, 3, order)
	must(must(b.NewPullConsumer(t.Context(), "billing", orders, nil)).Poll(t.Context(), nil))
	requireValues(t, c, values{messagesOut: 3, bytesOut: scrape(t, c)[bytesIn], lag: 3})
}

// A push worker leases ahead, and gives back what it has not started when a handler fails. Under mqtest it
// leases one message at a time.
func TestDeliveriesNeverCountALeaseThatMayComeBackUnused(t *testing.T) {
	const n = 5000
	b := must(mq.OpenStore(memstore.New(), nil))
	defer b.Close()
	must(b.NewProducer(nil).SendBatch(t.Context(), slices.Repeat([]mq.Message{order}, n)))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var handled, ahead int64
	consumer := must(b.NewPushConsumer(ctx, "billing", orders, &mq.PushOptions{Concurrency: 1}))
	require.NoError(t, consumer.Run(ctx, func(ctx context.Context, _ *mq.Delivery) error {
		handled++
		if handled == n {
			stop()
		} else if handled%100 == 0 {
			ahead = max(ahead, must(b.Stats(ctx)).Traffic[0].Delivered-handled)
			return mq.RetryAfter(time.Hour, errBank)
		}
		return nil
	}))
	require.Zero(t, ahead)
	c := metrics.NewCollector(b, nil)
	requireValues(t, c, values{messagesOut: n, bytesOut: scrape(t, c)[bytesIn]})
}

func TestBroadcastConsumersAddUpAndLeaveTheirCountsBehind(t *testing.T) {
	b := mqtest.New(t, nil)
	c := metrics.NewCollector(b.Broker, nil)
	sameName := &mq.PushOptions{Broadcast: true, Name: "cache"}
	first := run(t, b, sameName, ack)
	run(t, b, sameName, ack)
	must(b.NewPushConsumer(t.Context(), "billing", orders, sameName))
	must(b.NewSimpleConsumer(t.Context(), "billing", orders, nil))
	send(t, b, 3, order)
	b.WaitIdle()
	requireValues(t, c, values{messagesOut: 6, lag: 6, "pocketmq_consumers billing orders": 4})
	require.NoError(t, first.Close())
	requireValues(t, c, values{messagesOut: 6, "pocketmq_consumers billing orders": 3})
}

func TestDeliveriesStartFromZeroAtARestart(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, 3, order)
	b.Drain("billing", "orders", ack)
	b.Restart()
	send(t, b, 1, order)
	b.Drain("billing", "orders", ack)
	requireValues(t, metrics.NewCollector(b.Broker, nil), values{messagesOut: 1, "rocketmq_messages_in_total orders": 4})
}

func TestScheduleSeriesCountTicks(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	c := metrics.NewCollector(b.Broker, nil)
	must(b.DeclareSchedule(ctx, "nightly", mq.ScheduleConfig{Cron: "@every 1h", Message: mq.Message{Topic: "reports", DedupMode: mq.DedupUntilDone}}))
	require.NotContains(t, scrape(t, c), "pocketmq_schedule_last_timestamp_seconds nightly reports")
	b.Advance(3 * time.Hour)
	now := float64(b.Now().Unix())
	requireValues(t, c, values{
		"pocketmq_schedule_sent_total nightly reports": 1, "pocketmq_schedule_skipped_total nightly reports": 2,
		"pocketmq_schedule_last_timestamp_seconds nightly reports": now, "pocketmq_schedule_next_timestamp_seconds nightly reports": now + 3600,
		"pocketmq_schedule_failing nightly reports": 0,
	})
	must(b.DeclareTopic(ctx, "reports", &mq.TopicConfig{Perm: mq.ReadOnly}))
	b.Advance(time.Hour)
	requireValues(t, c, values{"pocketmq_schedule_failing nightly reports": 1})
}
