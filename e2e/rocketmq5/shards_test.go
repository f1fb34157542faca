package rocketmq5_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/e2e/internal/shards"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

// spread is a topic on all shards of a cluster, and the configuration of a client that uses it.
type spread struct {
	*mq.Broker
	t    *testing.T
	node *node.Process
	cfg  node.Config
}

func newSpread(t *testing.T, b *mq.Broker, order mq.Order) spread {
	_, err := b.DeclareConsumerGroup(t.Context(), group, &mq.ConsumerGroupConfig{Order: order, MaxAttempts: 2, Backoff: []time.Duration{time.Millisecond}})
	require.NoError(t, err)
	return spread{b, t, node.Shared(t), node.Config{Addr: gatewaytest.Start(t, b, nil), Topics: []string{topic}, Group: group}}
}

func (s spread) grow(shardCount int) {
	_, err := s.DeclareTopic(s.t.Context(), topic, &mq.TopicConfig{Queues: 1, Shards: shardCount})
	require.NoError(s.t, err)
}

// queues returns those of a topic that have messages.
func (s spread) queues(topic string) (queues []int) {
	for r, err := range s.Browse(s.t.Context(), topic, nil) {
		if err == nil {
			queues = append(queues, r.QueueID)
		}
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

func (s spread) eventually(what string, condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, 30*time.Second, 10*time.Millisecond, what)
}

func TestMessageGroupsStayInOrderWhileATopicGrows(t *testing.T) {
	t.Parallel()
	node.Shared(t) // It may skip the test.
	s := newSpread(t, shards.Start(t, 3).Broker("n1"), mq.OrderByGroup)
	s.grow(1)
	var in inbox
	s.node.PushConsumer(t, s.cfg, func(m node.Message) bool {
		in.add(m)
		return true
	})
	p, want, got := s.node.Producer(t, s.cfg, nil), map[string][]string{}, map[string][]string{}
	for i := range 90 {
		if i == 30 {
			s.grow(shards.Count)
		}
		m := node.Message{Topic: topic, Group: strconv.Itoa(i % 15), Body: strconv.Itoa(i)}
		_, err := p.Send(m)
		require.NoError(t, err)
		want[m.Group] = append(want[m.Group], m.Body)
	}
	s.eventually("all have come", func() bool { return len(in.all()) >= 90 })
	for _, m := range in.all() {
		got[m.Group] = append(got[m.Group], m.Body)
	}
	require.Equal(t, want, got)
	require.Len(t, s.queues(topic), shards.Count)
}

func TestTransactionsAndDeadLettersOnEachShard(t *testing.T) {
	t.Parallel()
	node.Shared(t) // It may skip the test.
	s := newSpread(t, shards.Start(t, 3).Broker("n1"), mq.OrderNone)
	s.grow(shards.Count)
	var in inbox
	s.node.PushConsumer(t, s.cfg, func(m node.Message) bool {
		in.add(m)
		return false
	})
	p := s.node.Producer(t, s.cfg, nil)
	for body, end := range map[string]func(node.Receipt) error{"committed": p.Commit, "rolled back": p.Rollback} {
		for range shards.Count {
			receipt, err := p.Prepare(node.Message{Topic: topic, Body: body})
			require.NoError(t, err)
			require.NoError(t, end(receipt))
		}
	}
	s.eventually("each shard has a dead letter", func() bool { return len(s.queues(mq.DeadLetterTopic(group))) == shards.Count })
	require.Equal(t, slices.Repeat([]string{"committed"}, 2*shards.Count), in.bodies())
}

func TestClientsStartWhileShardZeroHasNoQuorum(t *testing.T) {
	t.Parallel()
	node.Shared(t) // It may skip the test.
	c := shards.Start(t, 5)
	pair, other := c.Quorum(0)
	s := newSpread(t, c.Broker(other), mq.OrderNone)
	s.grow(shards.Count)
	require.NoError(t, s.Subscribe(t.Context(), group, mq.Subscription{Topic: topic}))
	c.Stop(pair[0])
	c.Stop(pair[1])

	var in inbox
	s.node.PushConsumer(t, s.cfg, func(m node.Message) bool {
		in.add(m)
		return true
	})
	p, want := s.node.Producer(t, s.cfg, nil), []string{"committed"}
	receipt, err := p.Prepare(node.Message{Topic: topic, Body: "committed"})
	require.NoError(t, err)
	require.NoError(t, p.Commit(receipt))
	for i := range 9 {
		want = append(want, strconv.Itoa(i))
		_, err := p.Send(node.Message{Topic: topic, Body: strconv.Itoa(i)})
		require.NoError(t, err)
	}
	s.eventually("all have come", func() bool { return len(in.all()) >= len(want) })
	require.ElementsMatch(t, want, in.bodies())
}
