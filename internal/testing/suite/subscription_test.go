package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestStartPositions(t *testing.T) {
	type start struct {
		at   func(firstSend time.Time) mq.Position
		want []string
	}
	fixed := func(p mq.Position) func(time.Time) mq.Position { return func(time.Time) mq.Position { return p } }
	after := func(d time.Duration) func(time.Time) mq.Position {
		return func(firstSend time.Time) mq.Position { return mq.AtTime(firstSend.Add(d)) }
	}
	all := []string{"a", "b", "c", "d"}
	suiteEach(t, map[string]start{
		"default":            {fixed(mq.Position{}), all},
		"earliest":           {fixed(mq.Earliest()), all},
		"latest":             {fixed(mq.Latest()), nil},
		"zero time":          {fixed(mq.AtTime(time.Time{})), all},
		"time of a send":     {after(2 * time.Second), all[2:]},
		"just after a send":  {after(2*time.Second + 1), all[3:]},
		"a moment from now":  {after(30 * time.Second), nil},
		"offset in a queue":  {fixed(mq.AtOffset(1, 1)), []string{"a", "c", "d"}},
		"the end of a queue": {fixed(mq.AtOffset(0, 2)), []string{"b", "d"}},
	}, func(t *testing.T, r *rig, s start) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		position := s.at(time.Now())
		for _, body := range all {
			r.send(body)
			pass(time.Second)
		}
		c := r.simpleIn(group, mq.Subscription{Topic: topic, Start: position})
		require.EqualValues(t, len(s.want), r.backlog().Ready)
		require.Equal(t, s.want, bodies(c.drain()))
		r.send("e", "f")
		require.Equal(t, []string{"e", "f"}, bodies(c.drain()))
	})
}

func TestStartIsFixedAtTheFirstSubscription(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		latest := mq.Subscription{Topic: topic, Start: mq.Latest()}
		r.send("before")
		require.NoError(t, r.simpleIn(group, latest).Close())
		r.send("while away")
		interrupt()

		r.simpleIn(group, latest)
		c := r.simpleIn(group, mq.Subscription{Topic: topic, Start: mq.Earliest()})
		require.Equal(t, []string{"while away"}, bodies(c.drain()))
	})
}

func TestStartOutsideTheTopicIsRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("a")
		for _, start := range []mq.Position{mq.AtOffset(-1, 0), mq.AtOffset(1, 0), mq.AtOffset(0, -1), mq.AtOffset(0, 2)} {
			_, err := r.NewSimpleConsumer(t.Context(), group, mq.Subscription{Topic: topic, Start: start}, nil)
			require.ErrorIs(t, err, mq.ErrInvalid, start)
		}
		require.Empty(t, r.groupNames())
	})
}

func TestUnsubscribeForgetsOneTopic(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("acked", "held")
		c := r.simple()
		c.ack(c.next())
		held := c.next()
		require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))

		require.NoError(t, r.Unsubscribe(t.Context(), group, topic))
		require.ErrorIs(t, r.Unsubscribe(t.Context(), group, topic), mq.ErrNotFound)
		require.ErrorIs(t, c.Ack(t.Context(), held), mq.ErrStaleReceipt)
		r.send("later")
		r.sendTo("refunds", "refund")
		require.Equal(t, []string{"refund"}, bodies(c.drain()))
		interrupt()

		require.Equal(t, []mq.Subscription{{Topic: "refunds", Start: mq.Earliest()}}, r.groupSnapshot().Subscriptions)
		require.Equal(t, []string{"acked#1", "held#1", "later#1"}, tries(r.simple().drain()))
	})
}

func TestLosingTheLastSubscriptionEndsAWaitingReceive(t *testing.T) {
	suiteEach(t, map[string]func(*rig) error{
		"unsubscribe":  func(r *rig) error { return r.Unsubscribe(r.t.Context(), group, topic) },
		"delete topic": func(r *rig) error { return r.DeleteTopic(r.t.Context(), topic) },
		"delete group": func(r *rig) error { return r.DeleteConsumerGroup(r.t.Context(), group) },
	}, func(t *testing.T, r *rig, lose func(*rig) error) {
		c := r.simple()
		poll := c.longPoll(mq.ReceiveOptions{})
		require.NoError(t, lose(r))
		require.ErrorIs(t, errorOf(poll.result()), mq.ErrNotFound)

		require.NoError(t, c.Subscribe(t.Context(), everything))
		r.send("a")
		require.Equal(t, []string{"a"}, bodies(c.drain()))
	})
}

func TestBusyTopicDoesNotStarveAnother(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))
		r.send(series("%d", 100)...)
		r.sendTo("refunds", "refund")
		require.ElementsMatch(t, []string{topic, "refunds"}, []string{c.next().Topic, c.next().Topic})
	})
}
