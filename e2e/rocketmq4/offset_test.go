package rocketmq4

import (
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/gateway"
)

func poll(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	r.sendPriced()
	c := client4.PullConsumer(t, r.addr, client4.Subscription{Group: group, Topic: topic, Selector: dearAndNotLost}, nil)
	var in client4.Inbox
	for len(in.Messages()) < 2 {
		polled, err := c.Poll(ctx, client4.WaitLimit)
		require.NoError(t, err)
		for _, m := range polled.GetMsgList() {
			in.Accept(ctx, m)
		}
		c.ACK(ctx, polled, consumer.ConsumeSuccess)
	}
	require.ElementsMatch(t, []string{"3", "4"}, in.Bodies())
	require.NoError(t, c.PersistOffset(ctx, topic))
	r.awaitCommits()
}

func pullByOffset(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	r.declareQueues(1)
	r.sendEach("a", "b")
	r.Advance(time.Hour)
	queue := r.send(message("c"), message("d")).MessageQueue
	c := client4.PullConsumer(t, r.addr, everything, []*primitive.MessageQueue{queue})

	pulled, err := c.PullFrom(ctx, queue, 1, 2)
	require.NoError(t, err)
	require.Equal(t, []int64{0, 3, 4}, []int64{pulled.MinOffset, pulled.NextBeginOffset, pulled.MaxOffset})
	require.Len(t, pulled.GetMessageExts(), 2)
	require.Equal(t, "b", string(pulled.GetMessageExts()[0].Body))
	pulled, err = c.PullFrom(ctx, queue, 5, 1)
	require.NoError(t, err)
	require.Equal(t, primitive.PullOffsetIllegal, pulled.Status)

	for ago, want := range map[time.Duration]int64{2 * time.Hour: 0, time.Minute: 2, 0: 2, -time.Minute: 4} {
		offset, err := c.OffsetForTimestamp(queue, r.Now().Add(-ago).UnixMilli())
		require.NoError(t, err)
		require.Equal(t, want, offset, ago)
	}

	_, err = c.Poll(ctx, client4.WaitLimit) // the client persists only the queues that it has begun to read
	require.NoError(t, err)
	for _, offset := range []int64{3, 1} {
		require.NoError(t, c.UpdateOffset(queue, offset))
		require.NoError(t, c.PersistOffset(ctx, topic))
		r.await("the offset is committed", func() bool { return r.ready() == 4-offset })
	}
	pulled, err = c.Pull(ctx, 1)
	require.NoError(t, err)
	require.Equal(t, "b", string(pulled.GetMessageExts()[0].Body))
}

func resume(t *testing.T) {
	r := newRig(t, nil)
	var before, after client4.Inbox
	r.sendEach(numbered(0, 10)...)
	c := r.consume(before.Accept)
	r.WaitIdle()
	require.NoError(t, c.Shutdown())
	r.await("it has left", func() bool { return len(r.subscriptions()[0].Consumers) == 0 })
	r.sendEach(numbered(10, 20)...)
	r.consume(after.Accept)
	r.WaitIdle()
	require.ElementsMatch(t, numbered(0, 10), before.Bodies())
	require.ElementsMatch(t, numbered(10, 20), after.Bodies())
}

// The client takes 10 s to follow.
func reset(t *testing.T) {
	r := newRig(t, nil)
	r.declareQueues(1)
	var in client4.Inbox
	r.consume(in.Accept)
	r.sendEach("a", "b")
	r.WaitIdle()
	require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.Earliest()))
	in.Await(t, 4)
	r.awaitCommits()
	require.ElementsMatch(t, []string{"a", "b", "a", "b"}, in.Bodies())
}

func restart(t *testing.T) {
	dir := t.TempDir()
	serve := func(addr string) (b *mq.Broker, s *gateway.Server, stop func()) {
		b, err := mq.Open(dir, nil)
		require.NoError(t, err)
		s, err = gateway.Listen(b, addr, nil)
		require.NoError(t, err)
		return b, s, func() {
			require.NoError(t, s.Close())
			require.NoError(t, b.Close())
		}
	}
	b, s, stop := serve("127.0.0.1:0")
	defer func() { stop() }()
	r := &rig{t: t, addr: s.Addr(), producer: client4.Producer(t, s.Addr())}
	committed := func() bool {
		backlog, err := b.Backlog(t.Context(), group, topic)
		require.NoError(t, err)
		return backlog.Ready == 0
	}
	var in client4.Inbox
	client4.PushConsumer(t, r.addr, client4.Subscription{Group: group, Topic: topic, Selector: dearAndNotLost}, in.Accept)
	r.sendPriced()
	r.await("the group has committed", committed)

	stop()
	b, _, stop = serve(r.addr)
	r.await("the producer has reconnected", func() bool {
		_, err := r.producer.SendSync(t.Context(), message("unwanted"))
		return err == nil
	})
	m := message("after").WithTag("paid")
	m.WithProperty("price", "99")
	r.send(m)
	r.await("the group has committed", committed)
	require.Equal(t, []string{"3", "4", "after"}, distinct(&in), "the filter outlasts the connection")
	require.ElementsMatch(t, []string{"3", "4"}, in.Bodies()[:2])
	require.NotContains(t, in.Bodies()[2:], "3")
	require.NotContains(t, in.Bodies()[2:], "4")
}

func engineRestart(t *testing.T) {
	r := newRig(t, nil)
	var in client4.Inbox
	r.consume(in.Reject, consumer.WithMaxReconsumeTimes(1))
	r.sendEach("poison")
	r.WaitIdle()
	r.Restart()
	r.Advance(time.Minute)
	require.Equal(t, []string{"poison", "poison"}, in.Bodies())
	require.Len(t, r.DeadLetters(group), 1)
}
