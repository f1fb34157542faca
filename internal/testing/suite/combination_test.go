package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// holdingBatch leases A:1 and A:2 together, in a group that holds, and leaves A:3 behind them.
func holdingBatch(r *rig) (simple, []*mq.Delivery) {
	r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
	r.send("A:1", "A:2", "A:3")
	c := r.simple()
	ds := c.receive(mq.ReceiveOptions{Max: 2, PerGroup: 2, Wait: -1})
	require.Len(r.t, ds, 2)
	return c, ds
}

func TestHeldMessageDoesNotBlockThoseBeforeIt(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, ds := holdingBatch(r)
		c.nack(ds[1], mq.DeadLetter(errBoom))
		c.nack(ds[0], mq.RetryAfter(0, errBoom))
		require.Equal(t, []string{"A:1#2"}, tries(c.drain()))
	})
}

func TestRedrivenMessageWaitsForAnEarlierLease(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, ds := holdingBatch(r)
		c.nack(ds[1], mq.DeadLetter(errBoom))
		require.NoError(t, errorOf(r.Redrive(t.Context(), group, nil)))
		require.Empty(t, tries(c.ready()), "A:1 is still leased")
	})
}

func TestGroupStaysHeldWhileAnyOfItsMessagesIs(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, ds := holdingBatch(r)
		c.nack(ds[1], mq.DeadLetter(errBoom))
		c.nack(ds[0], mq.DeadLetter(errBoom))
		require.NoError(t, errorOf(r.Redrive(t.Context(), group, &mq.RedriveOptions{IDs: []mq.MessageID{ds[0].ID}})))
		require.NotContains(t, bodies(c.drain()), "A:3")
	})
}

func TestResetPastAQueuesBacklogMakesRoom(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1, MaxBytes: 1500})
		r.simple()
		big := mq.Message{Topic: topic, Body: make([]byte, 1000)}
		r.sendMessages(big)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.AtOffset(0, 1)))
		require.Zero(t, r.backlog())
		r.sendMessages(big)
	})
}

func TestOldestAgeLeavesOutWhatAResetSkipped(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.simple()
		r.send("old")
		pass(time.Hour)
		r.send("new")
		pass(time.Second)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.AtOffset(0, 1)))
		b, err := r.Backlog(t.Context(), group, topic)
		require.NoError(t, err)
		require.Equal(t, mq.Backlog{Ready: 1, OldestAge: time.Second}, b)
	})
}

func TestSendOnAckDoesNotDropTheMessageThatItAcks(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1500, WhenFull: mq.DropOldestWhenFull})
		r.sendMessages(mq.Message{Topic: topic, Tag: "first", Body: make([]byte, 1000)})
		c := r.simple()
		d := c.next()
		d.SendOnAck(mq.Message{Topic: topic, Tag: "second", Body: make([]byte, 1000)})
		c.ack(d)
		require.Equal(t, "second", c.next().Tag)
	})
}

func TestDeadLetterKeepsItsOriginThroughItsReadersRedrive(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("x")
		c := r.simple()
		c.nack(c.next(), mq.DeadLetter(errBoom))
		reader := r.simpleIn("repair", mq.Subscription{Topic: mq.DeadLetterTopic(group)})
		first := reader.next()
		reader.nack(first, mq.DeadLetter(errBoom))
		require.NoError(t, errorOf(r.Redrive(t.Context(), "repair", nil)))
		require.Equal(t, first.Dead, reader.next().Dead)
	})
}

func TestAncientTimesAreDueNow(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		for _, at := range []time.Time{time.Unix(0, 0), time.Unix(-1, 0), time.Time{}.Add(1), time.Date(1700, 1, 1, 0, 0, 0, 0, time.UTC), {}} {
			sent := r.sendMessages(mq.Message{Topic: topic, DeliverAt: at}, mq.Message{Topic: topic, Delay: time.Hour})
			require.NoError(t, r.NewProducer(nil).Reschedule(t.Context(), topic, sent[1].ID, at), at)
			pass(0)
			require.Len(t, c.drain(), 2, at)
		}
	})
}

func TestFilterWithRawBytesMeansTheSameAfterARestart(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sub := mq.Subscription{Topic: topic, Filter: mq.SQL("a = '\xff'")}
		if _, err := r.NewSimpleConsumer(t.Context(), group, sub, nil); err != nil {
			require.ErrorIs(t, err, mq.ErrInvalid)
			return
		}
		r.restart()
		require.Equal(t, sub.Filter, r.groupSnapshot().Subscriptions[0].Filter)
	})
}

func TestResetOfOneQueueKeepsAGroupWithOneConsumer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:1", "B:1", "C:1")
		c := r.simple()
		c.drain()
		r.declareTopic(mq.TopicConfig{Queues: 64})
		r.send("A:2")
		require.NotZero(t, c.next().QueueID)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.AtOffset(0, 0)))
		require.Empty(t, withPrefix(bodies(c.ready()), "A"))
		r.restart()
		require.Empty(t, withPrefix(bodies(r.simple().ready()), "A"), "A:2 is still leased")
	})
}

func TestDropDoesNotLetAGroupOvertakeARunningHandler(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxAge: time.Minute})
		r.send("A:1")
		pass(50 * time.Second)
		r.send("A:2")
		p := r.push(mq.PushOptions{}, working(30*time.Second))
		pass(15 * time.Second)
		require.Equal(t, []string{"A:1#1"}, p.calls())
	})
}

func TestBlockedSendWakesOnceUnwantedTimersAreReleased(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1500, WhenFull: mq.BlockWhenFull})
		r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("other")})
		r.sendMessages(mq.Message{Topic: topic, Body: make([]byte, 1000), Delay: time.Second})
		began := time.Now()
		r.sendMessages(mq.Message{Topic: topic, Body: make([]byte, 1000)})
		require.Equal(t, time.Second, time.Since(began))
	})
}

func TestBatchOfDuplicatesNeedsRoomForOne(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 2500, WhenFull: mq.DropOldestWhenFull})
		m := mq.Message{Topic: topic, Body: make([]byte, 1000)}
		r.sendMessages(m)
		m.DedupKey = "k"
		r.sendMessages(m, m)
		require.Len(t, r.stored(topic), 2)
	})
}
