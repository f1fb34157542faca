package rocketmq4

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
)

func sends(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	flagged := message("sync")
	flagged.Flag = -7
	sync := r.send(flagged)

	async := make(chan error, 2)
	require.NoError(t, r.producer.SendAsync(ctx, func(_ context.Context, _ *primitive.SendResult, err error) { async <- err }, message("async")))
	require.NoError(t, <-async)
	require.NoError(t, r.producer.SendOneWay(ctx, message("one-way")))
	batch := r.send(message("first").WithTag("a"), message("second").WithTag("b"))
	long := message(strings.Repeat("long ", 200_000))
	r.send(long)
	require.True(t, long.Compress)
	r.RequireSent(mq.Message{Topic: topic, Body: long.Body})

	var in client4.Inbox
	r.consume(in.Accept)
	got := map[string]*primitive.MessageExt{}
	for _, m := range in.Await(t, 6) {
		got[string(m.Body)] = m
	}
	require.ElementsMatch(t, []string{"sync", "async", "one-way", "first", "second", string(long.Body)}, in.Bodies())
	m := got["sync"]
	require.Equal(t, []string{sync.MsgID, sync.OffsetMsgID, r.addr}, []string{m.MsgId, m.OffsetMsgId, m.StoreHost})
	require.Equal(t, *sync.MessageQueue, *m.Queue)
	require.EqualValues(t, -7, m.Flag)
	require.Equal(t, r.Now().UnixMilli(), m.StoreTimestamp)
	require.Equal(t, batch.OffsetMsgID, got["first"].MsgId+","+got["second"].MsgId)
	require.Equal(t, batch.QueueOffset+1, got["second"].QueueOffset)
	require.Equal(t, "b", got["second"].GetTags())
}

func toTheGoAPI(t *testing.T) {
	r := newRig(t, nil)
	m := message("hello").WithTag("paid").WithKeys([]string{"k1", "k2"}).WithShardingKey("customer-7")
	m.WithProperty("region", "süd <&>")
	sent := r.send(m)

	c, err := r.NewSimpleConsumer(t.Context(), "native", mq.Subscription{Topic: topic}, nil)
	require.NoError(t, err)
	ds, err := c.Receive(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, ds, 1)
	require.EqualValues(t, sent.MsgID, ds[0].ID)
	require.Equal(t, sent.MessageQueue.QueueId, ds[0].QueueID)
	require.Equal(t, mq.Message{
		Topic: topic, Body: []byte("hello"), Tag: "paid", Keys: []string{"k1", "k2"}, Group: "customer-7",
		Properties: map[string]string{"region": "süd <&>"},
	}, ds[0].Message)
}

func fromTheGoAPI(t *testing.T) {
	r := newRig(t, nil)
	sent, err := r.NewProducer(nil).Send(t.Context(), mq.Message{
		Topic: topic, Body: []byte("hello"), Tag: "paid", Keys: []string{"k1", "k2"}, Group: "customer-7",
		Properties: map[string]string{"region": "süd"},
	})
	require.NoError(t, err)
	var in client4.Inbox
	r.consume(in.Accept)
	m := in.Await(t, 1)[0]
	require.Equal(t, []string{string(sent.ID), "hello", "paid", "k1 k2", "customer-7", "süd"},
		[]string{m.MsgId, string(m.Body), m.GetTags(), m.GetKeys(), m.GetShardingKey(), m.GetProperty("region")})

	forwarded := primitive.NewMessage("archive", m.Body)
	forwarded.WithProperties(m.GetProperties())
	r.send(forwarded)
	require.Equal(t, map[string]string{"region": "süd"}, r.Sent("archive")[0].Properties, "the client's own properties are dropped")
}

func delays(t *testing.T) {
	r := newRig(t, nil)
	var in client4.Inbox
	r.consume(in.Accept)
	r.Advance(24 * time.Hour) // of which the client's clock knows nothing
	r.send(message("level 18").WithDelayTimeLevel(18))
	r.send(message("level 3").WithDelayTimeLevel(3))
	r.send(message("timestamp").WithDelayTimestamp(time.Now().Add(time.Hour)))
	stamped := r.Delayed(topic)[1].DeliverAt.Sub(r.Now())
	require.InDelta(t, time.Hour, stamped, float64(10*time.Second))

	began, want := r.Now(), []string(nil)
	for _, step := range []struct {
		body string
		due  time.Duration
	}{{"level 3", 10 * time.Second}, {"timestamp", stamped}, {"level 18", 2 * time.Hour}} {
		r.Advance(began.Add(step.due).Sub(r.Now()) - time.Millisecond)
		require.Equal(t, want, in.Bodies())
		r.Advance(time.Millisecond)
		want = append(want, step.body)
		require.Equal(t, want, in.Bodies())
	}
}

func rejections(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	_, err := r.producer.SendSync(ctx, message(strings.Repeat("x", 4<<20+1)))
	require.ErrorContains(t, err, "CODE: 13")
	require.ErrorContains(t, err, "MaxBodyBytes")
	_, err = r.producer.SendSync(ctx, primitive.NewMessage("no spaces", nil))
	require.ErrorContains(t, err, "use letters")

	r.send(message("taken"))
	_, err = r.DeclareTopic(ctx, topic, &mq.TopicConfig{Perm: mq.ReadOnly})
	require.NoError(t, err)
	_, err = r.producer.SendSync(ctx, message("refused"))
	require.ErrorContains(t, err, "CODE: 16")
	require.Len(t, r.Sent(topic), 1)
}

func namespace(t *testing.T) {
	r := newRig(t, nil)
	r.producer = client4.Producer(t, r.addr, producer.WithNamespace("shop"))
	var in client4.Inbox
	r.consume(in.Reject, consumer.WithNamespace("shop"), consumer.WithMaxReconsumeTimes(1))
	r.sendEach("a")
	r.Advance(time.Minute)
	require.Equal(t, []string{"a", "a"}, in.Bodies())
	require.Equal(t, "shop%orders", r.DeadLetters("shop%billing")[0].Dead.Topic)
}

// verdicts takes a message's tag for the local outcome, and its key for the answer to the second check.
type verdicts struct{ checks atomic.Int64 }

var states = map[string]primitive.LocalTransactionState{
	"commit": primitive.CommitMessageState, "rollback": primitive.RollbackMessageState, "unknown": primitive.UnkonwnState,
}

func (*verdicts) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return states[m.GetTags()]
}

func (v *verdicts) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	v.checks.Add(1)
	if m.GetProperty("TRANSACTION_CHECK_TIMES") == "1" {
		return primitive.UnkonwnState
	}
	return states[m.GetKeys()]
}

func half(local, checked string) *primitive.Message {
	return message(local + ", " + checked).WithTag(local).WithKeys([]string{checked})
}

func transactions(t *testing.T) {
	r := newRig(t, nil)
	var in client4.Inbox
	var v verdicts
	r.consume(in.Accept)
	p := client4.TxProducer(t, r.addr, "shop", &v)
	var ids []string
	for _, m := range []*primitive.Message{half("commit", "rollback"), half("rollback", "commit"), half("unknown", "commit"), half("unknown", "rollback")} {
		result, err := p.SendMessageInTransaction(t.Context(), m)
		require.NoError(t, err)
		ids = append(ids, result.MsgID)
	}
	r.await("the verdicts have come", func() bool { return len(r.Half(topic)) == 2 })

	r.Advance(6 * time.Second)
	r.await("both have been checked", func() bool { return v.checks.Load() == 2 })
	require.Equal(t, []string{"commit, rollback"}, in.Bodies())
	r.Advance(time.Hour)
	require.EqualValues(t, 4, v.checks.Load())
	require.Equal(t, []string{"commit, rollback", "unknown, commit"}, in.Bodies())
	require.Equal(t, ids[2], in.Messages()[1].MsgId)
	require.Empty(t, r.Half(topic))
}

func checkReachesAnotherProducer(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	first := client4.TxProducer(t, r.addr, "shop", &verdicts{})
	_, err := first.SendMessageInTransaction(ctx, half("unknown", "commit"))
	require.NoError(t, err)
	require.NoError(t, first.Shutdown())

	_, err = client4.TxProducer(t, r.addr, "shop", &verdicts{}).SendMessageInTransaction(ctx, half("rollback", "rollback"))
	require.NoError(t, err)
	r.Advance(5 * time.Minute)
	require.Empty(t, r.Half(topic))
	require.Len(t, r.Sent(topic), 1)
	r.RequireSent(mq.Message{Topic: topic, Body: []byte("unknown, commit")})
}
