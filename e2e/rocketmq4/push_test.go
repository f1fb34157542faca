package rocketmq4

import (
	"context"
	"slices"
	"strconv"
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
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

func (r *rig) sendPriced() {
	for i, tag := range []string{"new", "paid", "sent", "paid", "new", "lost"} {
		m := message(strconv.Itoa(i)).WithTag(tag)
		m.WithProperty("price", strconv.Itoa(10*i))
		r.send(m)
	}
}

var dearAndNotLost = consumer.MessageSelector{Type: consumer.SQL92, Expression: "price > 25 AND TAGS <> 'lost'"}

func filters(t *testing.T) {
	r := newRig(t, nil)
	var byTag, bySQL client4.Inbox
	tags := consumer.MessageSelector{Type: consumer.TAG, Expression: "paid || sent"}
	client4.PushConsumer(t, r.addr, client4.Subscription{Group: "tags", Topic: topic, Selector: tags}, byTag.Accept)
	client4.PushConsumer(t, r.addr, client4.Subscription{Group: group, Topic: topic, Selector: dearAndNotLost}, bySQL.Accept)
	r.sendPriced()
	r.WaitIdle()
	require.ElementsMatch(t, []string{"1", "2", "3"}, byTag.Bodies())
	require.ElementsMatch(t, []string{"3", "4"}, bySQL.Bodies())
	r.RequireConsumed(group, topic)
}

func backlog(t *testing.T) {
	r := newRig(t, nil)
	var in client4.Inbox
	handling, release := context.WithCancel(t.Context())
	defer release()
	c := r.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		defer func() { <-handling.Done() }()
		return in.Accept(ctx, m)
	}, consumer.WithInstance("till-1"))
	r.sendEach(numbered(0, 10)...)
	in.Await(t, 10)
	s := r.subscriptions()[0]
	require.EqualValues(t, 10, s.Backlog.Ready)
	require.Len(t, s.Consumers, 1)
	require.True(t, strings.HasSuffix(s.Consumers[0], "@till-1"), s.Consumers[0])

	release()
	r.WaitIdle()
	require.Zero(t, r.ready())
	require.EqualValues(t, 10, r.subscriptions()[0].Acked)
	g, err := r.ConsumerGroup(t.Context(), group)
	require.NoError(t, err)
	require.Equal(t, mq.OrderNone, g.Config.Order)

	require.NoError(t, c.Shutdown())
	r.await("the consumer has left", func() bool { return len(r.subscriptions()[0].Consumers) == 0 })
}

func broadcast(t *testing.T) {
	r := newRig(t, nil)
	r.sendEach("too early")
	var one, two client4.Inbox
	r.consume(one.Accept, consumer.WithConsumerModel(consumer.BroadCasting))
	c := r.consume(two.Accept, consumer.WithConsumerModel(consumer.BroadCasting))
	r.sendEach(numbered(0, 12)...)
	one.Await(t, 12)
	two.Await(t, 12)
	r.WaitIdle()
	require.ElementsMatch(t, numbered(0, 12), one.Bodies())
	require.ElementsMatch(t, numbered(0, 12), two.Bodies())
	require.Len(t, r.subscriptions(), 2)
	for _, s := range r.subscriptions() {
		require.True(t, s.Broadcast)
		require.Zero(t, s.Backlog.Ready)
	}
	require.NoError(t, c.Shutdown())
	r.await("its subscription has ended with it", func() bool { return len(r.subscriptions()) == 1 })
}

// awaitSplit keeps sending until the last forty messages have gone to two consumers, each from two queues.
func (r *rig) awaitSplit(one, two *client4.Inbox, sent *int) {
	r.await("the consumers have divided the queues", func() bool {
		a, b := len(one.Messages()), len(two.Messages())
		r.sendEach(numbered(*sent, *sent+40)...)
		*sent += 40
		r.awaitCommits()
		first, second := queuesOf(one.Messages()[a:]), queuesOf(two.Messages()[b:])
		return len(first) == 2 && len(second) == 2 && !slices.Contains(first, second[0])
	})
}

func joinAndLeave(t *testing.T) {
	r := newRig(t, nil)
	r.declareQueues(4)
	var one, two client4.Inbox
	first, sent := r.consume(one.Accept), 100
	r.sendEach(numbered(0, sent)...)
	r.consume(two.Accept)
	r.awaitSplit(&one, &two, &sent)

	r.sendEach(numbered(sent, sent+50)...)
	// The client can panic if a pull returns messages while it shuts down.
	r.await("they have arrived", func() bool { return len(distinct(&one, &two)) == sent+50 })
	require.NoError(t, first.Shutdown())
	r.sendEach(numbered(sent+50, sent+100)...)
	r.WaitIdle() // which does not wait for the client's own rebalance, every 20 s
	require.Equal(t, numbered(0, sent+100), distinct(&one, &two))
	require.Len(t, queuesOf(two.Messages()), 4)
}

func twoGateways(t *testing.T) {
	r := newRig(t, nil)
	r.declareQueues(4)
	var one, two client4.Inbox
	r.consume(one.Accept)
	client4.PushConsumer(t, gatewaytest.Start(t, r.Broker.Broker, nil), everything, two.Accept)
	sent := 0
	r.awaitSplit(&one, &two, &sent)
	require.Equal(t, numbered(0, sent), distinct(&one, &two))
}

var inOrder = consumer.WithConsumerOrder(true)

// suspend makes an orderly consumer try again at once.
func suspend(ctx context.Context) consumer.ConsumeResult {
	orderly, _ := primitive.GetOrderlyCtx(ctx)
	orderly.SuspendCurrentQueueTimeMillis = 1
	return consumer.SuspendCurrentQueueAMoment
}

func orderly(t *testing.T) {
	r := newRig(t, nil)
	r.producer = client4.Producer(t, r.addr, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	want, got := map[string][]string{}, map[string][]string{}
	for i, body := range numbered(0, 60) {
		customer := strconv.Itoa(i % 5)
		r.send(message(body).WithShardingKey(customer))
		want[customer] = append(want[customer], body)
	}
	var in client4.Inbox
	var failures atomic.Int64
	r.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if string(m.Body) == "0007" && failures.Add(1) <= 3 {
			return suspend(ctx)
		}
		return in.Accept(ctx, m)
	}, inOrder)
	for _, m := range in.Await(t, 60) {
		got[m.GetShardingKey()] = append(got[m.GetShardingKey()], string(m.Body))
	}
	require.Equal(t, want, got)
	r.awaitCommits()
}

func orderlyGivesUp(t *testing.T) {
	r := newRig(t, nil)
	r.declareQueues(1)
	r.sendEach("poison", "next")
	var in client4.Inbox
	r.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if string(m.Body) == "poison" {
			return suspend(ctx)
		}
		return in.Accept(ctx, m)
	}, inOrder, consumer.WithMaxReconsumeTimes(2))
	in.Await(t, 1)
	r.RequireDeadLetter(group, mq.Message{Topic: topic, Body: []byte("poison")})
}

// The client does not unlock a queue that a rebalance takes from it, so the newcomer gets none until it leaves.
func queueLocks(t *testing.T) {
	r := newRig(t, nil)
	r.declareQueues(2)
	var one, two client4.Inbox
	first := r.consume(one.Accept, inOrder)
	r.sendEach(numbered(0, 10)...)
	one.Await(t, 10)
	r.awaitCommits()

	r.consume(two.Accept, inOrder)
	sent := 10
	r.await("the first has given up a queue", func() bool {
		r.sendEach(numbered(sent, sent+2)...)
		sent += 2
		r.Elapse(0)
		return r.ready() >= 10
	})
	require.Never(t, func() bool { return len(two.Messages()) > 0 }, 4*time.Second, 50*time.Millisecond, "an orderly consumer starts within 3 s")

	// The Go client unlocks only the queue that it still has. The other lock stays until it expires.
	require.NoError(t, first.Shutdown())
	r.sendEach(numbered(sent, sent+2)...)
	require.Equal(t, queuesOf(one.Messages()[len(one.Messages())-1:]), queuesOf(two.Await(t, 1)))
}

func replies(t *testing.T) {
	r := newRig(t, nil)
	replier := client4.Producer(t, gatewaytest.Start(t, r.Broker.Broker, nil))
	var requests client4.Inbox
	r.consume(requests.Accept)
	answer := make(chan string, 1)
	go func() {
		defer close(answer)
		if reply, err := r.producer.Request(t.Context(), client4.WaitLimit, message("ping")); err == nil {
			answer <- string(reply.Body)
		}
	}()
	reply, err := consumer.CreateReplyMessage(requests.Await(t, 1)[0], nil)
	require.NoError(t, err)
	reply.Body = []byte("pong")
	_, err = replier.SendSync(t.Context(), reply)
	require.NoError(t, err)
	require.Equal(t, "pong", <-answer)
}

func startTime(t *testing.T) {
	r := newRig(t, nil)
	r.sendEach(numbered(0, 8)...)
	r.Advance(10 * time.Second)
	since := r.Now().UTC().Format("20060102150405")
	r.sendEach(numbered(8, 16)...)
	var in client4.Inbox
	r.consume(in.Accept, consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp), consumer.WithConsumeTimestamp(since))
	r.awaitCommits()
	require.Equal(t, numbered(8, 16), distinct(&in))
}
