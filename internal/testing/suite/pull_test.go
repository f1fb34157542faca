package suite_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

func TestPollReturnsMessagesInTheOrderOfStorage(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		all := series("%d", 40)
		sent := r.send(all...)
		c := r.puller(everything)
		rs, err := c.Poll(t.Context(), nil)
		require.NoError(t, err)
		require.Equal(t, all[:32], polledBodies(rs))
		for i, got := range rs {
			require.Equal(t, sent[i], mq.SendResult{ID: got.ID, QueueID: got.QueueID, Offset: got.Offset})
		}
		require.Equal(t, all[32:], c.rest())
		pass(time.Hour)
		require.Empty(t, c.rest(), "there is no lease to run out")
		require.ErrorIs(t, errorOf(c.Poll(t.Context(), &mq.PollOptions{Max: -1})), mq.ErrInvalid)
	})
}

func TestPollWaits(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, began := r.puller(everything), time.Now()
		rs, err := c.Poll(t.Context(), &mq.PollOptions{Wait: time.Minute})
		require.NoError(t, err)
		require.Empty(t, rs)
		require.Equal(t, time.Minute, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, errorOf(c.Poll(ctx, nil)), context.DeadlineExceeded)

		p := c.longPoll()
		r.send("a")
		require.Equal(t, []string{"a#1"}, p.tries())
		p = c.longPoll()
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		require.ErrorIs(t, errorOf(p.result()), mq.ErrNotFound)
	})
}

func TestPullGoesOnFromTheLastCommit(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("a", "b", "c", "d", "e")
		c := r.puller(everything)
		rs := c.poll(4)
		require.Equal(t, mq.Backlog{Ready: 5}, r.backlog())
		c.commit(rs[1])
		c.commit(rs[0]) // does not go back
		require.Equal(t, []mq.AssignedQueue{{Committed: 2, Polled: 4}}, c.assignment())
		interrupt()
		require.Equal(t, mq.Backlog{Ready: 3}, r.backlog())

		c = r.puller(everything)
		require.Equal(t, []string{"c", "d"}, polledBodies(c.poll(2)))
		c.commitPolled()
		interrupt()
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		require.Equal(t, []string{"e"}, r.puller(everything).rest())
	})
}

func TestCommitOfNoRecordsFinishesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.sendTagged("a", "a", "unwanted")
		c := r.puller(tagged("a"))
		require.NoError(t, c.Commit(t.Context()), "nothing has been polled")
		rs := c.poll(10)
		c.commit(rs[0])
		err := c.Commit(t.Context())
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "CommitPolled")
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())

		c.commit(rs[1])
		require.NoError(t, c.Commit(t.Context()), "what a filter passes over needs no commit")
		require.NoError(t, c.Seek(t.Context(), mq.Earliest()))
		require.NoError(t, c.Commit(t.Context()), "a seek forgets what was polled")
		require.Equal(t, mq.Backlog{Ready: 2}, r.backlog())
	})
}

func TestCommitRefusesWhatWasNotPolled(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("a", "b")
		c := r.puller(everything)
		polled := c.poll(1)[0]
		for bad, want := range map[*mq.Record]error{
			nil:                                     mq.ErrInvalid,
			{Message: mq.Message{Topic: "refunds"}}: mq.ErrInvalid,
			{Message: msg("b"), Offset: 1}:          mq.ErrConflict,
			{Message: msg("b"), QueueID: 9}:         mq.ErrConflict,
			{Message: msg("b"), QueueID: -1}:        mq.ErrConflict,
		} {
			require.ErrorIs(t, c.Commit(t.Context(), polled, bad), want)
		}
		require.Equal(t, mq.Backlog{Ready: 2}, r.backlog())
	})
}

func TestEachQueueHasOneOwnerAsMembersComeAndGo(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var members []puller
		requireFairShares := func() {
			shares := each(members, puller.queueIDs)
			require.ElementsMatch(t, []int{0, 1, 2, 3}, slices.Concat(shares...))
			sizes := each(shares, func(ids []int) int { return len(ids) })
			require.LessOrEqual(t, slices.Max(sizes)-slices.Min(sizes), 1)
		}
		for range 5 {
			members = append(members, r.puller(everything))
			requireFairShares()
		}
		for len(members) > 1 {
			require.NoError(t, members[0].Close())
			members = members[1:]
			requireFairShares()
		}
	})
}

func TestQueueThatChangesHandsGoesOnFromItsLastCommit(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a0", "b0", "a1", "b1")
		first := r.puller(everything)
		rs := first.poll(4)
		first.commit(rs[1])

		second := r.puller(everything)
		require.Equal(t, []mq.AssignedQueue{{ID: 1, Committed: 1, Polled: 1}}, second.assignment())
		require.ErrorIs(t, first.Commit(t.Context(), rs...), mq.ErrConflict)
		require.Equal(t, mq.Backlog{Ready: 3}, r.backlog())
		require.Empty(t, first.rest())
		first.commitPolled()
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		require.Equal(t, []string{"b1"}, second.rest())

		p := first.longPoll()
		require.NoError(t, second.Close())
		require.Equal(t, []string{"b1#1"}, p.tries())
	})
}

func TestSeekMovesAndCommitsTheConsumersOwnQueues(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a0", "b0")
		pass(time.Minute)
		middle := time.Now()
		r.send("a1", "b1", "a2", "b2")
		c, other := r.puller(everything), r.puller(everything)
		for _, step := range []struct {
			to   mq.Position
			want []string
		}{
			{mq.Latest(), nil},
			{mq.Earliest(), []string{"a0", "a1", "a2"}},
			{mq.AtTime(middle), []string{"a1", "a2"}},
			{mq.AtOffset(0, 2), []string{"a2"}},
		} {
			require.NoError(t, c.Seek(t.Context(), step.to))
			require.Equal(t, mq.Backlog{Ready: int64(3 + len(step.want))}, r.backlog(), step.to)
			require.Equal(t, step.want, c.rest(), step.to)
		}
		require.ErrorIs(t, c.Seek(t.Context(), mq.AtOffset(1, 0)), mq.ErrConflict)
		require.ErrorIs(t, c.Seek(t.Context(), mq.AtOffset(0, 4)), mq.ErrInvalid)
		require.Equal(t, []string{"b0", "b1", "b2"}, other.rest())
		interrupt()
		require.Equal(t, []string{"b0", "b1", "a2", "b2"}, r.puller(everything).rest())
	})
}

func TestPullHonoursStartAndFilter(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendTagged("a")
		c := r.puller(mq.Subscription{Topic: topic, Filter: mq.Tags("a"), Start: mq.Latest()})
		require.ErrorIs(t, errorOf(r.NewPullConsumer(t.Context(), group, tagged("b"), nil)), mq.ErrConflict)
		r.sendTagged(append(slices.Repeat([]string{"b"}, 10_000), "a", "b")...)
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		rs := c.poll(10)
		require.Equal(t, []string{"a"}, polledBodies(rs))
		c.commit(rs...)
		require.Zero(t, r.backlog())
	})
}

func TestRetentionWaitsForTheCommit(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1, Retention: time.Minute})
		r.send("a", "b", "c")
		c := r.puller(everything)
		rs := c.poll(3)
		pass(time.Hour)
		require.EqualValues(t, 3, r.topicCounts().Messages)
		c.commit(rs[1])
		pass(time.Hour)
		require.NoError(t, c.Seek(t.Context(), mq.Earliest()))
		require.Equal(t, []string{"c"}, c.rest())
	})
}

func TestPullHoldsLaterMessagesBackAcrossAResize(t *testing.T) {
	suiteEach(t, map[string]int{"grow": 7, "shrink": 1}, func(t *testing.T, r *rig, queues int) {
		before, after := series("G%d:1", 12), series("G%d:2", 12)
		one, two := r.puller(everything), r.puller(everything)
		r.send(before...)
		r.declareTopic(mq.TopicConfig{Queues: queues})
		r.send(after...)
		require.ElementsMatch(t, before, append(one.rest(), two.rest()...))
		one.commitPolled()
		p := one.longPoll()
		two.commitPolled()
		ds, err := p.result()
		require.NoError(t, err)
		require.ElementsMatch(t, after, append(bodies(ds), two.rest()...))
	})
}

func TestUnorderedPullIgnoresAResize(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{Order: mq.OrderNone})
		c := r.puller(everything)
		r.send("A:1")
		r.declareTopic(mq.TopicConfig{Queues: 7})
		r.send("A:2")
		require.Equal(t, []string{"A:1", "A:2"}, c.rest())
	})
}

func TestGroupUsesOneModelForEachTopic(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		refunds := mq.Subscription{Topic: "refunds"}
		r.puller(everything)
		r.simpleIn(group, refunds)
		for range 2 {
			require.ErrorIs(t, errorOf(r.NewSimpleConsumer(t.Context(), group, everything, nil)), mq.ErrConflict)
			require.ErrorIs(t, errorOf(r.NewPushConsumer(t.Context(), group, everything, nil)), mq.ErrConflict)
			require.ErrorIs(t, errorOf(r.NewPullConsumer(t.Context(), group, refunds, nil)), mq.ErrConflict)
			interrupt()
		}
		require.NoError(t, r.Unsubscribe(t.Context(), group, topic))
		r.simple()
	})
}

func TestClosedPullConsumerRefusesEveryCall(t *testing.T) {
	suiteEach(t, map[string]func(*rig, puller) error{
		"consumer": func(_ *rig, c puller) error { return c.Close() },
		"broker":   func(r *rig, _ puller) error { return r.Close() },
	}, func(t *testing.T, r *rig, closeIt func(*rig, puller) error) {
		c := r.puller(everything)
		p := c.longPoll()
		require.NoError(t, closeIt(r, c))
		for i, err := range []error{
			errorOf(p.result()), errorOf(c.Poll(t.Context(), nil)), c.Commit(t.Context()), c.CommitPolled(t.Context()),
			c.Seek(t.Context(), mq.Earliest()), errorOf(c.Assignment(t.Context())),
		} {
			require.ErrorIs(t, err, mq.ErrClosed, "call %d", i)
		}
		require.NoError(t, c.Close())
	})
}

func TestPollSeesOnlyWhatAPowerCutKeeps(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.declareTopic(mq.TopicConfig{Queues: 1})
		c, gate, sent := r.puller(everything), make(chan struct{}), make(chan error, 1)
		r.disk().Intercept(func(op simdisk.Op) error {
			if op.Syncs() {
				<-gate
			}
			return nil
		})
		go func() { sent <- r.offer(msg("a")) }()
		pass(time.Second)
		early, err := c.Poll(t.Context(), &mq.PollOptions{Wait: time.Second})
		close(gate)
		require.NoError(t, err)
		require.Empty(t, early)
		require.NoError(t, <-sent)

		r.send("b")
		c.commit(c.poll(1)...)
		r.cutPower()
		require.Equal(t, []string{"b"}, r.puller(everything).rest())
	})
}
