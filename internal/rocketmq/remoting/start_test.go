package remoting_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func startingFrom(where string) string {
	return edited("one", `"messageModel"`, `"consumeFromWhere":"CONSUME_FROM_`+where+`","messageModel"`)
}

func TestNewGroupSkipsOnlyATopicWithHistory(t *testing.T) {
	const days = 24 * time.Hour
	for name, c := range map[string]struct {
		from   string
		config mq.TopicConfig
		other  bool // another group subscribes
		age    time.Duration
		want   string
	}{
		"recent messages":         {from: "LAST_OFFSET", other: true, age: 2 * days, want: "0"},
		"old messages":            {from: "LAST_OFFSET", other: true, age: 4 * days, want: "2"},
		"old ones for no group":   {from: "LAST_OFFSET", age: 4 * days, want: "0"},
		"expired messages":        {from: "LAST_OFFSET", config: mq.TopicConfig{MaxAge: time.Hour}, age: days, want: "2"},
		"from the first, old":     {from: "FIRST_OFFSET", other: true, age: 4 * days, want: "0"},
		"from the first, expired": {from: "FIRST_OFFSET", config: mq.TopicConfig{MaxAge: time.Hour}, age: days, want: "0"},
	} {
		t.Run(name, func(t *testing.T) {
			b, dial := start(t, nil)
			_, err := b.DeclareTopic(t.Context(), "orders", &c.config)
			require.NoError(t, err)
			if c.other {
				require.NoError(t, b.Subscribe(t.Context(), "audit", mq.Subscription{Topic: "orders"}))
			}
			p := dial()
			p.expect(0, 10, toOrders, "first")
			b.Advance(c.age)
			p.expect(0, 10, toOrders, "second")
			p.expect(0, 34, nil, startingFrom(c.from))
			require.Equal(t, c.want, p.offset(14, ofOrders))

			p.expect(0, 35, ofOrders, "")
			p.expect(0, 10, toOrders, "while it is away")
			p.expect(0, 34, nil, startingFrom(c.from))
			require.Equal(t, c.want, p.offset(14, ofOrders), "only a new group chooses")
		})
	}
}

func TestNewGroupStartsAtItsClientsTime(t *testing.T) {
	b, dial := start(t, nil)
	p, second := dial(), fields{"queueId": "1"}
	send := func() {
		p.expect(0, 10, toOrders, "a")
		p.expect(0, 10, toOrders.with(second), "a")
		b.Advance(time.Hour)
	}
	send()
	since := ofOrders.with(fields{"timestamp": millis(b.Now())})
	send()
	p.expect(0, 34, nil, startingFrom("TIMESTAMP"))
	p.expect(22, 14, ofOrders, "")
	require.Equal(t, "1", p.offset(29, since))
	require.Equal(t, "1", p.offset(14, ofOrders.with(second)), "the time holds for all queues")
	p.expect(0, 11, pullFrom(1), "")

	p.offset(29, ofOrders.with(fields{"timestamp": "1"}))
	p.expect(0, 35, ofOrders, "")
	p.expect(0, 34, nil, startingFrom("TIMESTAMP"))
	require.Equal(t, "1", p.offset(14, ofOrders), "it is asked once")
}

func subscriptionsOf(t *testing.T, b *mqtest.Broker) []mq.Subscription {
	g, err := b.ConsumerGroup(t.Context(), "billing")
	require.NoError(t, err)
	return g.Subscriptions
}

var litePull = pullFrom(0).with(fields{"sysFlag": "4", "subscription": "paid", "expressionType": "TAG"})

func TestBroadcastConsumerThatPullsBeforeItsHeartbeatLeavesNothing(t *testing.T) {
	b, dial := start(t, nil)
	p := dial()
	p.expect(0, 10, with("TAGS", "paid"), "a")
	require.Equal(t, []string{"a"}, bodiesIn(p.expect(0, 361, litePull, "").body))

	p.post(frame{Code: 34, body: edited("one", "CLUSTERING", "BROADCASTING", "PASSIVELY", "ACTIVELY")})
	require.ElementsMatch(t, []int{0, 40}, []int{p.read().Code, p.read().Code}, "it is told to rebalance")
	p.expect(0, 35, ofOrders, "")
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	require.Empty(t, stats.Subscriptions)
}

func TestClientWithoutHeartbeatSubscribesItsGroupOnceItCommits(t *testing.T) {
	b, dial := start(t, nil)
	p, second := dial(), fields{"queueId": "1"}
	p.expect(0, 10, with("TAGS", "paid"), "a")
	p.expect(0, 10, with("TAGS", "paid").with(second), "b")
	p.expect(0, 361, litePull, "")
	require.Equal(t, "0", p.offset(14, ofOrders.with(second)))
	require.Empty(t, subscriptionsOf(t, b))

	p.expect(0, 15, ofOrders.with(fields{"commitOffset": "1"}), "")
	require.Equal(t, []mq.Subscription{{Topic: "orders", Filter: mq.Tags("paid"), Start: mq.Earliest()}}, subscriptionsOf(t, b))
	require.Equal(t, []string{"1", "0"}, []string{p.offset(14, ofOrders), p.offset(14, ofOrders.with(second))})
}

func TestTracesExpire(t *testing.T) {
	b, dial := start(t, nil)
	for _, topic := range []string{"RMQ_SYS_TRACE_TOPIC", "orders"} {
		_, err := b.DeclareTopic(t.Context(), topic, nil)
		require.NoError(t, err)
	}
	p, left := dial(), map[string]int64{}
	for _, topic := range []string{"RMQ_SYS_TRACE_TOPIC", "own-traces", "orders"} {
		p.expect(0, 310, fields{"a": "_INNER_TRACE_PRODUCER-shop-PRODUCE-1", "b": topic}, "Pub")
	}
	b.Advance(4 * 24 * time.Hour)
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	for _, topic := range stats.Topics {
		left[topic.Name] = topic.Messages
	}
	require.Equal(t, map[string]int64{"RMQ_SYS_TRACE_TOPIC": 0, "own-traces": 0, "orders": 1}, left)
}
