package rocketmq4

import (
	"context"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
)

func waits(ms []*primitive.MessageExt) (between []time.Duration) {
	for i := 1; i < len(ms); i++ {
		between = append(between, time.Duration(ms[i].StoreTimestamp-ms[i-1].StoreTimestamp)*time.Millisecond)
	}
	return between
}

func retryLadder(t *testing.T) {
	r := newRig(t, nil)
	var failed, handled, dead client4.Inbox
	var mended atomic.Bool
	r.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if mended.Load() {
			return handled.Accept(ctx, m)
		}
		return failed.Reject(ctx, m)
	})
	client4.PushConsumer(t, r.addr, client4.Subscription{Group: "undertaker", Topic: "%DLQ%" + group}, dead.Accept)
	sent := r.send(message("poison").WithTag("paid"))

	r.Advance(5 * time.Hour)
	var ladder []time.Duration
	for level := 3; level <= 18; level++ {
		ladder = append(ladder, mq.DelayLevel(level))
	}
	require.Equal(t, ladder, waits(failed.Messages()))
	for i, m := range failed.Messages() {
		require.EqualValues(t, i, m.ReconsumeTimes)
		require.Equal(t, []string{topic, sent.MsgID, "paid"}, []string{m.Topic, m.MsgId, m.GetTags()})
	}
	require.Equal(t, 17, r.RequireDeadLetter(group, mq.Message{Topic: topic, Body: []byte("poison")}).Dead.Attempts)
	require.Len(t, dead.Messages(), 1)
	letter := dead.Messages()[0]
	require.Equal(t, []string{sent.MsgID, topic}, []string{letter.MsgId, letter.GetProperty(primitive.PropertyRetryTopic)})

	mended.Store(true)
	n, err := r.Redrive(t.Context(), group, nil)
	require.NoError(t, err)
	require.Equal(t, 1, n)
	again := handled.Await(t, 1)[0]
	require.Equal(t, sent.MsgID, again.MsgId)
	require.Zero(t, again.ReconsumeTimes)
}

func retryLimits(t *testing.T) {
	r := newRig(t, nil)
	_, err := r.DeclareConsumerGroup(t.Context(), "declared", &mq.ConsumerGroupConfig{MaxAttempts: 4, Backoff: []time.Duration{time.Minute}})
	require.NoError(t, err)
	var byGroup, byClient client4.Inbox
	client4.PushConsumer(t, r.addr, client4.Subscription{Group: "declared", Topic: topic}, byGroup.Reject)
	r.consume(byClient.Reject, consumer.WithMaxReconsumeTimes(2))
	r.sendEach("poison")
	r.Advance(time.Hour)
	require.Equal(t, []time.Duration{time.Minute, time.Minute, time.Minute}, waits(byGroup.Messages()))
	require.Len(t, byClient.Messages(), 3)
	require.Len(t, r.DeadLetters("declared"), 1)
	require.Len(t, r.DeadLetters(group), 1)
}

func retryLevel(t *testing.T) {
	r := newRig(t, nil)
	var in client4.Inbox
	r.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		next, _ := primitive.GetConcurrentlyCtx(ctx)
		next.DelayLevelWhenNextConsume = 17
		if m.ReconsumeTimes > 0 {
			next.DelayLevelWhenNextConsume = -1
		}
		return in.Reject(ctx, m)
	})
	r.sendEach("poison")
	r.Advance(5 * time.Hour)
	require.Equal(t, []time.Duration{time.Hour}, waits(in.Messages()))
	require.Len(t, r.DeadLetters(group), 1)
}

func dialledBroker(t *testing.T) {
	b := mqtest.New(t, nil)
	api, err := remote.NewHandler(b.Broker, &remote.HandlerOptions{Token: "sesame"})
	require.NoError(t, err)
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	dialled, err := remote.Dial(t.Context(), server.URL, &remote.Options{Token: "sesame"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = dialled.Close() })
	addr := gatewaytest.Start(t, dialled, nil)
	r := &rig{b, t, addr, client4.Producer(t, addr)}

	var in client4.Inbox
	r.consume(in.Reject, consumer.WithMaxReconsumeTimes(2))
	sent := r.send(message("poison"))
	r.Advance(time.Hour)
	require.Equal(t, []time.Duration{10 * time.Second, 30 * time.Second}, waits(in.Messages()))
	require.EqualValues(t, sent.MsgID, r.DeadLetters(group)[0].ID)
}
