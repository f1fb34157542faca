package rocketmq5_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
)

func TestSimpleConsumerChangesLeasesAndShowsInStats(t *testing.T) {
	r := newRig(t)
	r.put("a")
	c := r.simple()
	first := r.expect(c, "a")[0]
	require.Equal(t, []string{c.ID}, r.stats().Consumers)
	require.EqualValues(t, 1, r.stats().Backlog.InFlight)

	require.NoError(t, c.ChangeInvisible(first, time.Hour))
	r.Advance(time.Hour - time.Second)
	r.expect(c)
	r.Advance(time.Second)
	require.ErrorContains(t, c.Ack(first), "40013")

	require.NoError(t, c.ChangeInvisible(r.expect(c, "a")[0], 0))
	third := r.expect(c, "a")[0]
	require.Equal(t, 3, third.Attempt)
	require.NoError(t, c.Ack(third))
	r.RequireConsumed(group, topic)

	require.NoError(t, c.Shutdown())
	require.Empty(t, r.stats().Consumers)
}

func TestSimpleConsumersDeadLetterCanBeConsumed(t *testing.T) {
	r := newRig(t)
	r.declare(mq.ConsumerGroupConfig{MaxAttempts: 2})
	receipt, c := r.send(r.producer(), node.Message{Body: "a", Tag: "paid"}), r.simple()
	for range 2 {
		r.expect(c, "a")
		r.Advance(time.Minute)
	}
	r.expect(c)
	r.cfg.Group = "undertaker"
	r.cfg.Topics = []string{mq.DeadLetterTopic(group)}
	letter := r.expect(r.simple(), "a")[0]
	require.Equal(t, []string{receipt.ID, "paid"}, []string{letter.ID, letter.Tag})
}

func TestOnlyADeclaredGroupIsOrdered(t *testing.T) {
	r := newRig(t)
	r.declare(mq.ConsumerGroupConfig{Order: mq.OrderByGroup})
	p, ordered := r.producer(), r.simple()
	r.cfg.Group = "undeclared"
	unordered := r.simple()

	r.send(p, node.Message{Body: "a1", Group: "a"})
	head := r.expect(ordered, "a1")[0]
	r.expect(unordered, "a1")
	r.send(p, node.Message{Body: "a2", Group: "a"})
	r.send(p, node.Message{Body: "a3", Group: "a"})
	r.send(p, node.Message{Body: "b1", Group: "b"})
	r.expect(unordered, "a2", "a3", "b1")
	r.expect(ordered, "b1")
	require.NoError(t, ordered.Ack(head))
	require.Equal(t, []string{"a2", "a3"}, bodiesOf(r.expect(ordered, "a2", "a3")))
}

func TestFiltersChooseMessages(t *testing.T) {
	r := newRig(t)
	p := r.producer()
	for i, tag := range []string{"new", "paid", "sent"} {
		r.send(p, node.Message{Body: tag, Tag: tag, Properties: map[string]string{"step": strconv.Itoa(i)}})
	}
	r.cfg.Group, r.cfg.Filter = "tags", "new || sent"
	r.expect(r.simple(), "new", "sent")

	r.cfg.Group, r.cfg.Filter, r.cfg.SQL = "sql", "step > 0 AND TAGS <> 'sent'", true
	_, in := r.push(nil)
	r.eventually("a message", func() bool { return len(in.all()) > 0 })
	r.WaitIdle()
	require.Equal(t, []string{"paid"}, in.bodies())

	r.cfg.Group, r.cfg.Filter = "broken", "step >"
	_, err := r.simple().Receive(1, time.Minute)
	require.ErrorContains(t, err, "40010")
}

func TestPushConsumerClimbsTheWholeRetryLadder(t *testing.T) {
	r := newRig(t)
	receipt := r.send(r.producer(), node.Message{Body: "poison"})
	_, in := r.push(func(node.Message) bool { return false })
	r.eventually("the first attempt", func() bool { return len(in.all()) == 1 })
	for level := 3; level <= 18; level++ {
		r.Advance(mq.DelayLevel(level) - time.Millisecond)
		require.Len(t, in.all(), level-2)
		r.Advance(time.Millisecond)
		require.Len(t, in.all(), level-1)
		require.Equal(t, level-1, in.all()[level-2].Attempt)
	}
	letter := r.RequireDeadLetter(group, mq.Message{Body: []byte("poison")})
	require.EqualValues(t, receipt.ID, letter.ID)
	require.Equal(t, 17, letter.Dead.Attempts)
}

func TestOrderedPushConsumerRetriesInPlaceAndForwards(t *testing.T) {
	r := newRig(t)
	r.declare(mq.ConsumerGroupConfig{Order: mq.OrderByGroup, MaxAttempts: 3})
	p := r.producer()
	for _, body := range []string{"first", "poison", "flaky", "last"} {
		r.send(p, node.Message{Body: body, Group: "order-1"})
	}
	_, in := r.push(func(m node.Message) bool { return m.Body != "poison" && (m.Body != "flaky" || m.Attempt > 1) })
	r.eventually("three acks", func() bool { return r.stats().Acked == 3 })
	require.Equal(t, []string{"first", "poison", "poison", "poison", "flaky", "flaky", "last"}, in.bodies())
	require.Contains(t, r.RequireDeadLetter(group, mq.Message{Body: []byte("poison")}).Dead.Reason, "attempt 3")
}

func TestPushConsumersJoinAndLeaveMidStream(t *testing.T) {
	r := newRig(t)
	var sent []string
	streamUntil := func(what string, condition func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !condition(); r.WaitIdle() {
			require.True(t, time.Now().Before(deadline), what)
			sent = append(sent, fmt.Sprint(len(sent)))
			r.put(sent[len(sent)-1])
		}
	}
	one, first := r.push(nil)
	streamUntil("the first consumer works", func() bool { return len(first.all()) >= 5 })
	two, second := r.push(nil)
	require.ElementsMatch(t, []string{one.ID, two.ID}, r.stats().Consumers)
	streamUntil("the second consumer shares the work", func() bool { return len(second.all()) >= 5 })

	left := make(chan error, 1)
	go func() { left <- one.Shutdown() }()
	streamUntil("the first consumer leaves", func() bool { return len(left) > 0 })
	require.NoError(t, <-left)
	require.Equal(t, []string{two.ID}, r.stats().Consumers)
	before := len(second.all())
	streamUntil("the second consumer goes on", func() bool { return len(second.all()) >= before+5 })

	r.RequireConsumed(group, topic)
	require.ElementsMatch(t, sent, slices.Concat(first.bodies(), second.bodies()), "each message comes once")
}

func TestMessageOfACrashedPushConsumerGoesToAnother(t *testing.T) {
	r := newRig(t)
	survivor, doomed := r.node, node.Start(t)
	r.put("a")
	r.node = doomed
	_, held := r.push(func(node.Message) bool { <-t.Context().Done(); return true })
	r.eventually("the message is held", func() bool { return len(held.all()) == 1 })

	r.node = survivor
	c, in := r.push(nil)
	doomed.Kill()
	r.eventually("the message is acked", func() bool { return r.stats().Acked == 1 })
	require.Equal(t, []string{"a"}, in.bodies())
	require.Equal(t, []string{c.ID}, r.stats().Consumers)
}
