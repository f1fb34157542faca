package rocketmq4

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/e2e/internal/shards"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

func TestShards(t *testing.T) {
	b := shards.Start(t, 3).Broker("n1")
	addr := gatewaytest.Start(t, b, nil)
	var running sync.WaitGroup
	defer running.Wait()
	for name, scenario := range map[string]func(spread){
		"Sends": spreadSends, "Orderly": spreadOrderly, "Transactions": spreadTransactions, "Retries": spreadRetries,
		"Growth": spreadGrowth, "FirstUse": spreadFirstUse,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { scenario(spread{b, t, addr, name}) }) })
	}
}

// spread is a topic of a cluster with shards, and a group of the same name.
type spread struct {
	*mq.Broker
	t          *testing.T
	addr, name string
}

// declare returns the topic's queues, of which each shard has two.
func (s spread) declare(shardCount int) []mq.Queue {
	s.t.Helper()
	topic, err := s.DeclareTopic(s.t.Context(), s.name, &mq.TopicConfig{Queues: 2, Shards: shardCount})
	require.NoError(s.t, err)
	require.Len(s.t, topic.Queues, 2*shardCount)
	return topic.Queues
}

func (s spread) message(body string) *primitive.Message {
	return primitive.NewMessage(s.name, []byte(body))
}

// send returns the queue that has taken each body.
func (s spread) send(p rocketmq.Producer, bodies []string) map[string]primitive.MessageQueue {
	s.t.Helper()
	queues := map[string]primitive.MessageQueue{}
	for _, body := range bodies {
		result, err := p.SendSync(s.t.Context(), s.message(body))
		require.NoError(s.t, err)
		queues[body] = *result.MessageQueue
	}
	return queues
}

func (s spread) consume(h client4.Handler, opts ...consumer.Option) rocketmq.PushConsumer {
	s.t.Helper()
	return client4.PushConsumer(s.t, s.addr, client4.Subscription{Group: s.name, Topic: s.name}, h, opts...)
}

// stored returns the queue in which each body lies.
func (s spread) stored(topic string) map[string]int {
	s.t.Helper()
	queues := map[string]int{}
	for r, err := range s.Browse(s.t.Context(), topic, nil) {
		require.NoError(s.t, err)
		queues[string(r.Body)] = r.QueueID
	}
	return queues
}

func (s spread) await(what string, done func() bool) {
	s.t.Helper()
	require.Eventually(s.t, done, client4.WaitLimit, 10*time.Millisecond, "waiting until %s", what)
}

func (s spread) awaitCommits() {
	s.t.Helper()
	s.await("the group has committed everything", func() bool {
		backlog, err := s.Backlog(s.t.Context(), s.name, s.name)
		return err == nil && backlog.Ready == 0
	})
}

// nameOf returns how a producer names a queue of a topic that has two on each shard.
func (s spread) nameOf(q mq.Queue) primitive.MessageQueue {
	if q.ID < 2 {
		return primitive.MessageQueue{Topic: s.name, BrokerName: "pocketmq", QueueId: q.ID}
	}
	return primitive.MessageQueue{Topic: s.name, BrokerName: "pocketmq-" + strconv.Itoa(q.Shard), QueueId: q.ID % 2}
}

func spreadSends(s spread) {
	queues := s.declare(shards.Count)
	var in client4.Inbox
	s.consume(in.Accept)
	p := client4.Producer(s.t, s.addr)
	sent := s.send(p, numbered(0, 12))
	for i := 12; i < 24; i += 2 { // A batch names its broker in another field.
		bodies := numbered(i, i+2)
		result, err := p.SendSync(s.t.Context(), s.message(bodies[0]), s.message(bodies[1]))
		require.NoError(s.t, err)
		sent[bodies[0]], sent[bodies[1]] = *result.MessageQueue, *result.MessageQueue
	}
	stored := s.stored(s.name)
	for _, m := range in.Await(s.t, 24) {
		require.Equal(s.t, stored[string(m.Body)], m.Queue.QueueId)
		require.Equal(s.t, s.nameOf(queues[m.Queue.QueueId]), sent[string(m.Body)])
	}
	require.Len(s.t, queuesOf(in.Messages()), len(queues))
	s.awaitCommits()
	require.ElementsMatch(s.t, numbered(0, 24), in.Bodies())
}

func spreadOrderly(s spread) {
	queues := s.declare(shards.Count)
	p := client4.Producer(s.t, s.addr, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	var in client4.Inbox
	s.consume(in.Accept, inOrder)
	want, got := map[string][]string{}, map[string][]string{}
	for i, body := range numbered(0, 60) {
		customer := strconv.Itoa(i % 10)
		_, err := p.SendSync(s.t.Context(), s.message(body).WithShardingKey(customer))
		require.NoError(s.t, err)
		want[customer] = append(want[customer], body)
	}
	for _, m := range in.Await(s.t, 60) {
		got[m.GetShardingKey()] = append(got[m.GetShardingKey()], string(m.Body))
	}
	require.Equal(s.t, want, got)
	require.Len(s.t, queuesOf(in.Messages()), len(queues))
}

// byTags takes a message's tag for the local outcome, and its key for the answer to a check.
type byTags struct{}

func (byTags) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return states[m.GetTags()]
}

func (byTags) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	return states[m.GetKeys()]
}

// transact makes a transaction in each of six queues.
func (s spread) transact(p rocketmq.TransactionProducer, local, checked string) (bodies []string) {
	s.t.Helper()
	for _, number := range numbered(0, 6) {
		m := s.message(local + checked + number).WithTag(local).WithKeys([]string{checked})
		m.WithProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "1")
		bodies = append(bodies, string(m.Body))
		_, err := p.SendMessageInTransaction(s.t.Context(), m)
		require.NoError(s.t, err)
	}
	return bodies
}

func spreadTransactions(s spread) {
	queues := s.declare(shards.Count)
	var in client4.Inbox
	s.consume(in.Accept)
	p := client4.TxProducer(s.t, s.addr, s.name, byTags{})
	s.transact(p, "rollback", "rollback")
	s.transact(p, "unknown", "rollback")
	want := slices.Concat(s.transact(p, "commit", "commit"), s.transact(p, "unknown", "commit"))
	s.await("all have a verdict", func() bool {
		for _, err := range s.PendingTxs(s.t.Context()) {
			assert.NoError(s.t, err)
			return false
		}
		return true
	})
	require.Len(s.t, queuesOf(in.Await(s.t, len(want))), len(queues))
	require.ElementsMatch(s.t, want, slices.Collect(maps.Keys(s.stored(s.name))))
}

func spreadRetries(s spread) {
	queues := s.declare(shards.Count)
	_, err := s.DeclareConsumerGroup(s.t.Context(), s.name, &mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{time.Millisecond}})
	require.NoError(s.t, err)
	var in client4.Inbox
	s.consume(in.Reject)
	s.send(client4.Producer(s.t, s.addr), numbered(0, 6))
	in.Await(s.t, 18)
	s.await("all are dead letters", func() bool {
		letters := 0
		for _, err := range s.Browse(s.t.Context(), mq.DeadLetterTopic(s.name), nil) {
			if err == nil {
				letters++
			}
		}
		return letters == 6
	})
	stored, dead := s.stored(s.name), s.stored(mq.DeadLetterTopic(s.name))
	for _, m := range in.Messages() {
		shard := queues[stored[string(m.Body)]].Shard
		require.Equal(s.t, shard, dead[string(m.Body)])
		if m.ReconsumeTimes > 0 {
			require.Equal(s.t, shard, m.Queue.QueueId)
		}
	}
	require.Len(s.t, in.Messages(), 18)

	var letters client4.Inbox
	client4.PushConsumer(s.t, s.addr, client4.Subscription{Group: "undertaker", Topic: mq.DeadLetterTopic(s.name)}, letters.Accept)
	require.Len(s.t, queuesOf(letters.Await(s.t, 6)), shards.Count)
}

// Clients ask for routes every 30 s, so those that run here keep the old one.
func spreadGrowth(s spread) {
	s.declare(1)
	var before, after client4.Inbox
	old, reader := client4.Producer(s.t, s.addr), s.consume(before.Accept)
	s.send(old, numbered(0, 4))
	queues := s.declare(shards.Count)
	s.send(old, numbered(4, 8))
	before.Await(s.t, 8)
	s.awaitCommits()
	require.NoError(s.t, reader.Shutdown())

	sent := s.send(client4.Producer(s.t, s.addr), numbered(8, 20))
	s.consume(after.Accept)
	require.Len(s.t, queuesOf(after.Await(s.t, 12)), len(queues))
	s.awaitCommits()
	require.ElementsMatch(s.t, numbered(0, 8), before.Bodies())
	require.ElementsMatch(s.t, numbered(8, 20), after.Bodies())
	stored := s.stored(s.name)
	for body, queue := range sent {
		require.Equal(s.t, s.nameOf(queues[stored[body]]), queue)
	}
}

// The clients have their routes before the topic has a shard.
func spreadFirstUse(s spread) {
	sent := s.send(client4.Producer(s.t, s.addr), numbered(0, 8))
	var in client4.Inbox
	s.consume(in.Accept)
	for _, m := range in.Await(s.t, 8) {
		require.Equal(s.t, sent[string(m.Body)], *m.Queue)
	}
}

const burstTopic = "burst"

// sendAtOnce makes sends that arrive together. Only those to the shard that is down may fail.
func (s spread) sendAtOnce(down int) {
	s.name = burstTopic
	t, err := s.Topic(s.t.Context(), s.name)
	require.NoError(s.t, err)
	p := client4.Producer(s.t, s.addr, producer.WithQueueSelector(producer.NewManualQueueSelector()), producer.WithRetry(0))
	var sending sync.WaitGroup
	defer sending.Wait()
	for _, q := range slices.Repeat(t.Queues, 10) {
		sending.Go(func() {
			m := s.message("burst")
			m.Queue = new(s.nameOf(q))
			_, err := p.SendSync(s.t.Context(), m)
			assert.Equal(s.t, q.Shard == down, err != nil, "queue %d: %v", q.ID, err)
		})
	}
}

func TestAShardWithoutQuorum(t *testing.T) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, down := range []int{0, 2} {
		running.Go(func() { t.Run(strconv.Itoa(down), func(t *testing.T) { withoutQuorum(t, down) }) })
	}
}

func withoutQuorum(t *testing.T, down int) {
	c := shards.Start(t, 5)
	pair, other := c.Quorum(down)
	s := spread{c.Broker(other), t, gatewaytest.Start(t, c.Broker(other), nil), topic}
	queues := s.declare(shards.Count)
	spread{s.Broker, t, s.addr, burstTopic}.declare(shards.Count)
	for _, g := range []string{topic, "late"} {
		_, err := s.DeclareConsumerGroup(t.Context(), g, &mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Millisecond}})
		require.NoError(t, err)
	}
	require.NoError(t, s.Subscribe(t.Context(), "late", mq.Subscription{Topic: topic}))
	var in client4.Inbox
	s.consume(func(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		if m.ReconsumeTimes == 0 {
			return consumer.ConsumeRetryLater
		}
		return in.Accept(ctx, m)
	})
	p := client4.Producer(t, s.addr)
	s.send(p, numbered(0, 6))
	in.Await(t, 6)
	s.awaitCommits()

	c.Stop(pair[0])
	c.Stop(pair[1])
	s.send(p, numbered(6, 12)) // One of them waits for a failover that does not come.
	began := time.Now()
	sent := s.send(p, numbered(12, 24))
	maps.Copy(sent, s.send(client4.Producer(t, s.addr), numbered(24, 36)))
	committed := s.transact(client4.TxProducer(t, s.addr, "shop", byTags{}), "commit", "commit")
	var late client4.Inbox
	client4.PushConsumer(t, s.addr, client4.Subscription{Group: "late", Topic: topic}, late.Accept)
	want := slices.Concat(numbered(6, 36), committed)
	for _, inbox := range []*client4.Inbox{&in, &late} {
		s.await("the other shards have delivered", func() bool {
			got := inbox.Bodies()
			return !slices.ContainsFunc(want, func(body string) bool { return !slices.Contains(got, body) })
		})
	}
	// Dozens of these requests were for the shard that is down, and each could wait for seconds.
	require.Less(t, time.Since(began), 15*time.Second)
	for _, q := range queues {
		require.Equal(t, q.Shard != down, slices.Contains(slices.Collect(maps.Values(sent)), s.nameOf(q)), "queue %d", q.ID)
	}

	s.sendAtOnce(down)

	c.Open(pair[0])
	s.await("the shard is back", func() bool {
		_, err := s.Backlog(t.Context(), topic, topic)
		return err == nil
	})
	s.send(p, numbered(36, 48))
	want = slices.Concat(numbered(0, 48), committed)
	s.await("all have been delivered", func() bool { return slices.Equal(want, distinct(&in)) })
	stored := s.stored(topic)
	require.True(t, slices.ContainsFunc(numbered(36, 48), func(body string) bool { return queues[stored[body]].Shard == down }))
}
