package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestPullConsumerThatStopsPollingLosesItsQueuesUntilItPolls(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.declareTopic(mq.TopicConfig{Queues: 2})
		stalled, live := r.puller(everything), r.puller(everything)
		r.send("a")
		pass(time.Minute)
		stalled.poll(1)
		p := live.longPoll()
		pass(5*time.Minute - 1)
		require.True(t, p.waiting())
		pass(1)
		require.Equal(t, []string{"a#1"}, p.tries())
		require.Empty(t, stalled.queueIDs())
		require.Regexp(t, "stopped polling.* group=billing topic=orders consumer=pull-", log.String())
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())

		require.Equal(t, []string{"a"}, stalled.rest())
		require.Equal(t, []int{1}, live.queueIDs())
		stalled.commitPolled()
		require.Zero(t, r.backlog())
	})
}

func TestPullConsumerThatNeverPollsLosesItsQueuesToOneThatComesLater(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.puller(everything)
		r.send("a", "b", "c", "d")
		pass(time.Hour)
		require.Equal(t, []string{"a", "b", "c", "d"}, r.puller(everything).rest())
	})
}

func TestPullConsumerThatKeepsCommittingKeepsItsQueues(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("a", "b", "c", "d")
		slow, waiting := r.puller(everything), r.puller(everything).longPoll()
		rs := slow.poll(4)
		for _, done := range rs[:3] {
			pass(4 * time.Minute)
			slow.commit(done)
		}
		pass(4 * time.Minute)
		slow.commit(rs[2])
		require.True(t, waiting.waiting())
		pass(time.Minute)
		require.Equal(t, []string{"d#1"}, waiting.tries(), "a commit that moves nothing does not count")
	})
}

func TestIdlePullConsumersKeepTheirQueuesUntilAnotherPolls(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		one, two := r.puller(everything), r.puller(everything)
		pass(time.Hour)
		require.Equal(t, []int{0, 2}, one.queueIDs())
		require.Empty(t, two.rest())
		require.Equal(t, []int{0, 1, 2, 3}, two.queueIDs())

		r.send("a")
		require.NoError(t, two.Close())
		require.NoError(t, one.Seek(t.Context(), mq.Latest()))
		require.Zero(t, r.backlog(), "a seek gets the queues back, and moves them")
	})
}

func TestSlowPullConsumerMayStillCommitItsBatchUnlessTheGroupWasReset(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		slow, other := r.puller(everything), r.puller(everything)
		overrun := func() []*mq.Record {
			r.send("a")
			rs := slow.poll(1)
			p := other.longPoll()
			pass(6 * time.Minute)
			require.Len(t, p.tries(), 1)
			return rs
		}
		slow.commit(overrun()...)
		require.Zero(t, r.backlog())

		rs := overrun()
		r.resetTo(mq.Earliest())
		require.ErrorIs(t, slow.Commit(t.Context(), rs...), mq.ErrConflict)
	})
}
