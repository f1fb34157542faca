package rocketmq5_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
)

func TestMessageFromNodeReachesGoAndNode(t *testing.T) {
	r := newRig(t)
	keys, properties := []string{"k1", "k2"}, map[string]string{"city": "Zürich"}
	receipt := r.send(r.producer(), node.Message{Body: "héllo", Tag: "paid", Keys: keys, Properties: properties, Group: "order-1"})

	c, err := r.NewSimpleConsumer(t.Context(), "go", mq.Subscription{Topic: topic}, nil)
	require.NoError(t, err)
	ds, err := c.Receive(t.Context(), nil)
	require.NoError(t, err)
	require.EqualValues(t, receipt.ID, ds[0].ID)
	require.Equal(t, mq.Message{Topic: topic, Body: []byte("héllo"), Tag: "paid", Keys: keys, Properties: properties, Group: "order-1"}, ds[0].Message)
	require.Equal(t, receipt.ID, r.expect(r.simple(), "héllo")[0].ID)
}

func TestMessageFromGoReachesNode(t *testing.T) {
	r := newRig(t)
	sent, err := r.NewProducer(nil).Send(t.Context(), mq.Message{
		Topic: topic, Body: []byte("héllo"), Tag: "paid", Keys: []string{"k1", "k2"}, Properties: map[string]string{"city": "Zürich"}, Group: "order-1",
	})
	require.NoError(t, err)
	got := r.expect(r.simple(), "héllo")[0]
	require.Equal(t, node.Message{
		ID: string(sent.ID), Topic: topic, Body: "héllo", Tag: "paid", Keys: []string{"k1", "k2"}, Group: "order-1",
		Properties: map[string]string{"city": "Zürich", "__SHARDINGKEY": "order-1"}, Attempt: 1, Handle: got.Handle,
	}, got)
}

func TestPriorityGoesBothWays(t *testing.T) {
	r := newRig(t)
	for _, r.cfg.Topics = range [][]string{nil, {topic}} {
		r.send(r.producer(), node.Message{Body: "urgent", Priority: 7})
	}
	r.RequireSent(mq.Message{Topic: topic, Priority: 7})
	require.Equal(t, 7, r.expect(r.simple(), "urgent", "urgent")[0].Priority)
}

func TestLargeBodyGoesBothWays(t *testing.T) {
	r := newRig(t)
	body := strings.Repeat("x", 3<<20)
	r.send(r.producer(), node.Message{Body: body})
	require.False(t, r.expect(r.simple(), body)[0].Corrupted)
}

func TestBodyThatNodeCannotReceiveEndsAsADeadLetter(t *testing.T) {
	r := newRig(t)
	r.declare(mq.ConsumerGroupConfig{MaxAttempts: 1})
	r.send(r.producer(), node.Message{Body: strings.Repeat("x", 4<<20)})
	r.put("neighbour")
	_, in := r.push(nil)
	r.eventually("a dead letter and an ack", func() bool { return r.stats().DeadLettered == 1 && r.stats().Acked == 1 })
	require.Equal(t, []string{"neighbour"}, in.bodies())
}

func TestProducerStartsWithManyTopicsOrNone(t *testing.T) {
	r := newRig(t)
	for _, r.cfg.Topics = range [][]string{nil, {topic, "b"}, {topic, "b", "c", "d", "e", "f"}} {
		r.send(r.producer(), node.Message{Body: "a"})
	}
	require.Len(t, r.Sent(topic), 3)
}

func TestTwoHourDelayPassesAndIsRecalled(t *testing.T) {
	r := newRig(t)
	p := r.producer()
	_, in := r.push(nil)
	r.Advance(24 * time.Hour) // the client's clock is now far behind
	kept := r.send(p, node.Message{Body: "kept", Delay: 2 * time.Hour})
	recalled := r.send(p, node.Message{Body: "recalled", Delay: 2 * time.Hour})

	r.Advance(2*time.Hour - time.Minute)
	require.Empty(t, in.all())
	id, err := p.Recall(topic, recalled)
	require.NoError(t, err)
	require.Equal(t, recalled.ID, id)

	r.Advance(time.Minute)
	require.Equal(t, []string{"kept"}, in.bodies())
	r.RequireConsumed(group, topic)
	_, err = p.Recall(topic, kept)
	require.ErrorContains(t, err, "already entered its queue")
}

func TestTransactionIsHiddenUntilItCommits(t *testing.T) {
	r := newRig(t)
	p, c := r.producer(), r.simple()
	yes, no := r.prepare(p, "yes"), r.prepare(p, "no")
	r.expect(c)
	require.NoError(t, p.Commit(yes))
	require.NoError(t, p.Rollback(no))
	got := r.expect(c, "yes")[0]
	require.Equal(t, yes.ID, got.ID)
	require.Equal(t, yes.ID, got.Properties["__transactionId__"])
	require.Empty(t, r.Half(topic))
	require.ErrorContains(t, p.Commit(no), "conflict")
}

func TestAnotherProducerOfTheTopicAnswersChecks(t *testing.T) {
	r := newRig(t)
	first := r.producer()
	yes := r.prepare(first, "yes")
	r.prepare(first, "no")
	r.prepare(first, "unsure")
	require.NoError(t, first.Shutdown())

	var checked inbox
	r.node.Producer(t, r.cfg, func(m node.Message) node.Verdict {
		checked.add(m)
		return map[string]node.Verdict{"yes": node.Commit, "no": node.Rollback}[m.Body]
	})
	r.Advance(5 * time.Second)
	require.Empty(t, checked.all())
	r.Advance(time.Second)
	r.eventually("two verdicts", func() bool { return len(r.Half(topic)) == 1 && len(checked.all()) == 3 })
	require.Equal(t, yes.ID, r.expect(r.simple(), "yes")[0].ID)

	r.Advance(30 * time.Second)
	r.eventually("a second check", func() bool { return len(checked.all()) == 4 })
	require.Equal(t, "unsure", checked.all()[3].Body)
}
