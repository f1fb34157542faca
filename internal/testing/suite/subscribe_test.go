package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

func (r *rig) subscribe(sub mq.Subscription) {
	r.t.Helper()
	require.NoError(r.t, r.Subscribe(r.t.Context(), group, sub))
}

func TestSubscribeKeepsMessagesForALaterConsumer(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		latest := mq.Subscription{Topic: topic, Start: mq.Latest()}
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("before")
		r.subscribe(latest)
		interrupt()

		r.send("after")
		require.Equal(t, []string{"before", "after"}, bodies(r.simpleIn("other", everything).drain()))
		pass(5 * time.Minute)
		r.subscribe(latest)
		require.Equal(t, []mq.Subscription{latest}, r.groupSnapshot().Subscriptions)
		require.EqualValues(t, 1, r.backlog().Ready)
		p := r.push(mq.PushOptions{}, failing())
		pass(time.Second)
		require.Equal(t, []string{"after#1"}, p.calls())
	})
}

func TestSubscribeRefusesBadInputAndChangesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.Subscribe(t.Context(), "no blanks", everything), mq.ErrInvalid)
		for _, sub := range []mq.Subscription{
			{}, {Topic: topic, Filter: mq.SQL("a >")}, {Topic: topic, Start: mq.AtOffset(0, 1)}, {Topic: topic, Start: mq.AtTime(time.Now().Add(time.Hour))},
		} {
			require.ErrorIs(t, r.Subscribe(t.Context(), group, sub), mq.ErrInvalid, sub)
		}
		require.Empty(t, r.groupNames())
		require.Empty(t, r.topicNames())
	})
}

func TestSubscribeCreatesNoTopicThatHasToBeDeclared(t *testing.T) {
	suiteWith(t, mq.Options{RequireTopics: true}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.Subscribe(t.Context(), group, everything), mq.ErrNotFound)
	})
}

func TestSubscribeReplacesTheFilterOfAGroupWithoutConsumers(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.subscribe(tagged("a"))
		r.sendTagged("a", "b", "b")
		r.subscribe(tagged("b"))
		interrupt()
		require.Equal(t, "b", r.groupSnapshot().Subscriptions[0].Filter.String())
		require.EqualValues(t, 2, r.backlog().Ready)
	})
}

func TestSubscribeBesideOpenConsumersIsADeploy(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old := r.simpleIn(group, tagged("a"))
		require.ErrorIs(t, r.Subscribe(t.Context(), group, tagged("b")), mq.ErrConflict)
		r.subscribe(tagged("a || b"))
		r.sendTagged("b", "a")
		require.Equal(t, []string{"a"}, bodies(old.drain()))
		require.Equal(t, []string{"b"}, bodies(r.simpleIn(group, tagged("a || b")).drain()))

		r.subscribe(tagged("a || b || c"))
		r.sendTagged("c")
		require.Empty(t, old.drain())
		pass(11 * time.Minute)
		require.Empty(t, old.drain())
		require.Equal(t, []string{"c"}, bodies(r.deadLetters()), "no consumer has come for it")
	})
}

func TestSubscribeWithANarrowerFilterTakesNothingFromAConsumer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simpleIn(group, tagged("a || b"))
		r.subscribe(tagged("a"))
		r.sendTagged("a", "b")
		require.Equal(t, []string{"a", "b"}, bodies(c.drain()))
	})
}

func TestSubscribeLeavesPullConsumersAlone(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.puller(everything)
		r.send("a", "b")
		polled := c.poll(10)
		r.subscribe(everything)
		c.commit(polled...)
		require.Zero(t, r.backlog().Ready)
	})
}

func TestPullConsumerReadsWhatSubscribeHasKept(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("before")
		r.subscribe(mq.Subscription{Topic: topic, Start: mq.Latest()})
		sent := r.send("after")
		interrupt()

		awaited := make(chan error, 1)
		go func() { awaited <- errorOf(r.Await(t.Context(), group, topic, sent[0].ID)) }()
		pass(time.Second)
		c := r.puller(everything)
		require.Equal(t, []string{"after"}, c.rest())
		c.commitPolled()
		require.NoError(t, <-awaited)
		interrupt()

		require.ErrorIs(t, errorOf(r.NewSimpleConsumer(t.Context(), group, everything, nil)), mq.ErrConflict)
		require.Empty(t, r.puller(everything).rest())
	})
}

func TestQueueConsumerReadsWhatSubscribeHasKept(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.Subscribe(t.Context(), "old", mq.Subscription{Topic: "legacy"}))
		r.sendAsClient(fromClient(clientID, "a"))
		got, _ := r.reader("one", backend.Filter{}).read("legacy", 0, 0)
		require.Equal(t, []string{"a"}, got)
	})
}

func TestNackBatchFailsEachLeaseInForce(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("a", "acked", "c")
		c := r.simple()
		ds := c.ready()
		c.ack(ds[1])
		require.NoError(t, c.NackBatch(t.Context(), nil, nil))
		err := c.NackBatch(t.Context(), append(ds, nil), mq.RetryAfter(time.Minute, errBoom))
		require.ErrorIs(t, err, mq.ErrStaleReceipt)
		require.ErrorIs(t, err, mq.ErrInvalid)
		interrupt()

		require.EqualValues(t, 2, r.backlog().Retrying)
		pass(time.Minute)
		c = r.simple()
		require.NoError(t, c.NackBatch(t.Context(), c.ready(), mq.Postpone(0)))
		require.ElementsMatch(t, []string{"a#2", "c#2"}, tries(c.drain()))
	})
}
