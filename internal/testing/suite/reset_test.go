package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestResetMakesAllFromThePositionUndeliveredAndAllBeforeItDone(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a0", "b0")
		pass(time.Minute)
		middle := time.Now()
		r.send("a1", "b1")
		r.simpleIn("shipping", everything).drain()
		r.simple()
		for _, step := range []struct {
			to   mq.Position
			want []string
		}{
			{mq.Latest(), nil},
			{mq.Earliest(), []string{"a0#1", "b0#1", "a1#1", "b1#1"}},
			{mq.AtTime(middle), []string{"a1#1", "b1#1"}},
			{mq.AtTime(middle.Add(time.Millisecond)), nil},
			{mq.AtOffset(1, 0), []string{"b0#1", "b1#1"}},
			{mq.AtOffset(0, 1), []string{"a1#1"}},
			{mq.AtOffset(0, 2), nil},
		} {
			r.resetTo(step.to)
			require.Equal(t, mq.Backlog{Ready: int64(len(step.want))}, r.backlog(), step.to)
			interrupt()
			require.Equal(t, step.want, tries(r.simple().drain()), step.to)
		}
		require.Empty(t, r.simpleIn("shipping", everything).ready())
	})
}

func TestResetOfAnOrderedGroupReplaysEachMessageOnce(t *testing.T) {
	suiteEach(t, map[string]time.Duration{"plain": 0, "deduplicating": time.Hour}, func(t *testing.T, r *rig, window time.Duration) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: window})
		ms := each(series("A:%d", 10), msg)
		for i := range ms {
			ms[i].Keys = []string{"key"}
		}
		queue, c := r.sendMessages(ms...)[0].QueueID, r.simple()
		for range 5 {
			c.ack(c.next())
		}
		held := c.next()
		r.resetTo(mq.AtOffset(queue, 2))
		require.ErrorIs(t, c.Ack(t.Context(), held), mq.ErrStaleReceipt)
		require.Equal(t, series("A:%d#1", 10)[2:], tries(c.drain()))
		pass(time.Hour)
		require.Empty(t, c.ready())
	})
}

func TestResetDropsLeasesAndRetriesOfItsQueuesOnly(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a0", "b0", "a1", "b1", "a2", "b2")
		c := r.simple()
		ds := c.ready()
		c.nack(ds[0], errBoom)
		c.nack(ds[1], errBoom)
		c.ack(ds[4], ds[5])
		r.resetTo(mq.AtOffset(0, 0))
		require.Equal(t, mq.Backlog{Ready: 3, InFlight: 1, Retrying: 1}, r.backlog())
		again := c.ready()
		require.Equal(t, []string{"a0#1", "a1#1", "a2#1"}, tries(again))
		require.ErrorIs(t, c.Ack(t.Context(), ds[2]), mq.ErrStaleReceipt)
		c.ack(ds[3])

		r.resetTo(mq.Latest())
		require.ErrorIs(t, c.Ack(t.Context(), again[0]), mq.ErrStaleReceipt)
		pass(time.Hour)
		require.Empty(t, c.ready())
		require.Zero(t, r.backlog())
	})
}

func TestResetReachesARunningPushConsumer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2")
		p := r.push(mq.PushOptions{}, working(time.Minute))
		pass(90 * time.Second)
		r.resetTo(mq.Earliest())
		pass(time.Hour)
		require.Equal(t, []string{"A:1#1", "A:2#1", "A:1#1", "A:2#1"}, p.calls())
		require.Zero(t, r.backlog())
	})
}

func TestResetReachesAPullConsumer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		c := r.puller(everything)
		rs := c.poll(2)
		r.resetTo(mq.Earliest())
		require.ErrorIs(t, c.Commit(t.Context(), rs...), mq.ErrConflict)
		require.Equal(t, []string{"a", "b"}, c.rest())
		c.commitPolled()
		p := c.longPoll()
		r.resetTo(mq.Earliest())
		require.Equal(t, []string{"a#1", "b#1"}, p.tries())
	})
}

func TestResetTakesMessagesOutOfRetention(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1, Retention: time.Hour})
		c := r.simple()
		for _, body := range []string{"gone", "kept"} {
			r.send(body)
			c.drain()
			pass(45 * time.Minute)
		}
		for _, outside := range []mq.Position{mq.AtOffset(0, 0), mq.AtOffset(0, 3), mq.AtOffset(1, 0), mq.AtOffset(-1, 0)} {
			require.ErrorIs(t, r.ResetOffset(t.Context(), group, topic, outside), mq.ErrInvalid, outside)
		}
		r.resetTo(mq.Earliest())
		pass(10 * time.Hour)
		require.Equal(t, []string{"kept"}, bodies(c.drain()))
	})
}

func TestPauseStopsDeliveriesUntilResume(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("held", "waits")
		c := r.simple()
		held := c.next()
		require.NoError(t, r.Pause(t.Context(), group, topic))
		require.Empty(t, c.ready())
		c.ack(held)
		interrupt()
		require.True(t, r.groupCounts().Paused)
		require.Len(t, r.simpleIn("shipping", everything).drain(), 2)

		p := r.simple().longPoll(mq.ReceiveOptions{Max: 10})
		require.NoError(t, r.Resume(t.Context(), group, topic))
		require.Equal(t, []string{"waits#1"}, p.tries())
		interrupt()
		require.False(t, r.groupCounts().Paused)
	})
}

func TestPauseHoldsPushConsumersButNotBroadcastOnes(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sharing, listening := r.push(mq.PushOptions{}, nil), r.push(broadcasting, nil)
		require.NoError(t, r.Pause(t.Context(), group, topic))
		r.send("a")
		require.Empty(t, sharing.calls())
		require.Equal(t, []string{"a#1"}, listening.calls())
		require.NoError(t, r.Resume(t.Context(), group, topic))
		require.Equal(t, []string{"a#1"}, sharing.calls())
	})
}

func TestPauseHoldsPullConsumers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		c := r.puller(everything)
		c.poll(1)
		require.NoError(t, r.Pause(t.Context(), group, topic))
		p := c.longPoll()
		c.commitPolled()
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		require.NoError(t, r.Resume(t.Context(), group, topic))
		require.Equal(t, []string{"b#1"}, p.tries())
	})
}

func TestBacklogControlNeedsASubscriptionAndAnOpenBroker(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		r.simple()
		r.sendTo("refunds", "a")
		calls := func(topic string) []error {
			return []error{r.ResetOffset(ctx, group, topic, mq.Latest()), r.Pause(ctx, group, topic), r.Resume(ctx, group, topic)}
		}
		for i, err := range calls("refunds") {
			require.ErrorIs(t, err, mq.ErrNotFound, "call %d", i)
		}
		require.NoError(t, r.Close())
		for i, err := range append(calls(topic),
			errorOf(r.Redrive(ctx, group, nil)), errorOf(r.Purge(ctx, topic, nil)), errorOf(r.Stats(ctx)),
			errorOf(r.NewPullConsumer(ctx, "other", everything, nil)), errorOf(r.NewPushConsumer(ctx, group, everything, &broadcasting)),
		) {
			require.ErrorIs(t, err, mq.ErrClosed, "call %d", i)
		}
	})
}
