package suite_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestSendsAndAcksSurvive(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent := r.send("a", "b", "c")
		c := r.simple()
		c.ack(c.next())
		interrupt()

		ds := r.simple().drain()
		require.Equal(t, []string{"b#1", "c#1"}, tries(ds))
		require.Equal(t, sent[1], mq.SendResult{ID: ds[0].ID, QueueID: ds[0].QueueID, Offset: ds[0].Offset})
	})
}

func TestSimpleLeaseKeepsItsDeadlineAndReceipt(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("acked", "expires", "extended")
		c := r.simple()
		held := c.ready()
		require.NoError(t, c.ChangeInvisible(t.Context(), held[2], time.Hour))
		pass(10 * time.Second)
		interrupt()

		c = r.simple()
		c.ack(&mq.Delivery{Receipt: held[0].Receipt})
		pass(20*time.Second - 1)
		require.Empty(t, c.ready())
		pass(1)
		require.Equal(t, []string{"expires#2"}, tries(c.drain()))
		pass(time.Hour - 30*time.Second)
		require.Equal(t, []string{"extended#2"}, tries(c.drain()))
	})
}

func TestPushLeaseEndsWithTheProcess(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("A:1", "A:2")
		require.Equal(t, []string{"A:1#1"}, r.push(mq.PushOptions{}, working(time.Hour)).calls())
		interrupt()

		require.Equal(t, []string{"A:1#1", "A:2#1"}, r.push(mq.PushOptions{}, nil).calls())
	})
}

func TestRetryKeepsItsTimeAndAttempts(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("a")
		p := r.push(mq.PushOptions{}, failing("a#1"))
		pass(4 * time.Second)
		require.Equal(t, []string{"a#1"}, p.calls())
		interrupt()

		p = r.push(mq.PushOptions{}, nil)
		pass(6*time.Second - 1)
		require.Empty(t, p.calls())
		pass(1)
		require.Equal(t, []string{"a#2"}, p.calls())
		require.NoError(t, p.stop())
		require.Zero(t, r.backlog())
	})
}

func TestConfigurationSurvives(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		topicConfig := mq.TopicConfig{
			Type: mq.FIFO, Queues: 7, Shards: 1, Retention: time.Hour, MaxAge: 2 * time.Hour, MaxBytes: 1 << 20,
			WhenFull: mq.BlockWhenFull, Perm: mq.ReadOnly, DedupWindow: time.Minute, Trace: true,
		}
		groupConfig := mq.ConsumerGroupConfig{
			MaxAttempts: 2, Backoff: []time.Duration{time.Minute}, Order: mq.OrderNone, OnExhausted: mq.HoldGroup, DedupWindow: time.Hour,
		}
		sub := mq.Subscription{Topic: topic, Filter: mq.Tags("paid"), Start: mq.Latest()}
		r.declareTopic(topicConfig)
		r.declareGroup(groupConfig)
		r.simpleIn(group, sub)
		interrupt()

		gotTopic, err := r.Topic(t.Context(), topic)
		require.NoError(t, err)
		require.Equal(t, topicConfig, gotTopic.Config)
		gotGroup, err := r.ConsumerGroup(t.Context(), group)
		require.NoError(t, err)
		require.Equal(t, mq.ConsumerGroup{Name: group, Config: groupConfig, Subscriptions: []mq.Subscription{sub}}, gotGroup)
	})
}

func TestDeadLetterSurvives(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("a")
		c := r.simple()
		c.nack(c.next(), mq.DeadLetter(errBoom))
		interrupt()

		require.Equal(t, []string{"a"}, bodies(r.deadLetters()))
		require.Zero(t, r.backlog())
	})
}

func TestOffsetsGoOnAfterRetentionEmptiedTheTopic(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 1, Retention: time.Minute})
		r.send(series("%d", 100)...)
		require.Len(t, r.simple().drain(), 100)
		pass(2 * time.Minute)
		interrupt()

		require.Equal(t, []mq.Queue{{FirstOffset: 100, NextOffset: 100}}, r.queues())
		require.EqualValues(t, 100, r.send("new")[0].Offset)
		require.Equal(t, []string{"new#1"}, tries(r.simple().drain()))
	})
}

func TestReceiveThatCloseInterruptsHoldsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := &stallingStore{Store: memstore.New()}
		r := newRig(t, store, mq.Options{})
		r.send("a")
		c := r.simple()
		stall := make(chan struct{})
		store.until.Store(&stall)
		failure := make(chan error)
		go func() {
			_, err := c.Receive(t.Context(), nil)
			failure <- err
		}()
		synctest.Wait()
		go r.Close()
		synctest.Wait()
		close(stall)
		require.ErrorIs(t, <-failure, mq.ErrClosed)

		r.restart()
		require.Equal(t, []string{"a#1"}, tries(r.simple().drain()))
	})
}

// stallingStore is a site whose writes can be held up.
type stallingStore struct {
	storage.Store
	until atomic.Pointer[chan struct{}]
}

func (s *stallingStore) Apply(b *storage.Batch, d storage.Durability) error {
	if until := s.until.Load(); until != nil {
		<-*until
	}
	return s.Store.Apply(b, d)
}

func (s *stallingStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(keptOpen{s}, o) }
func (s *stallingStore) image(*testing.T) site                  { return s }

func TestManyLiveMessageGroupsSurvive(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		const groups = 3000
		r.send(slices.Concat(series("%d:1", groups), series("%d:2", groups), series("%d:3", groups))...)
		c := r.simple()
		c.ack(c.ready()...)
		interrupt()

		c = r.simple()
		for _, format := range []string{"%d:2", "%d:3"} {
			ds := c.ready()
			require.Equal(t, slices.Sorted(slices.Values(series(format, groups))), slices.Sorted(slices.Values(bodies(ds))))
			c.ack(ds...)
		}
		require.Zero(t, r.backlog())
	})
}

func TestQueueOrderKeepsMessageGroupsInOrderAcrossAResize(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{Order: mq.OrderByQueue})
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:1", "A:2")
		r.declareTopic(mq.TopicConfig{Queues: 7})
		require.NotZero(t, r.send("A:3")[0].QueueID)
		interrupt()

		c := r.simple()
		for _, want := range []string{"A:1", "A:2", "A:3"} {
			ds := c.ready()
			require.Equal(t, []string{want}, bodies(ds))
			c.ack(ds...)
		}
	})
}
