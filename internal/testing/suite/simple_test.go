package suite_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestReceiveWaitsAsLongAsItIsTold(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, start := r.simple(), time.Now()
		require.Empty(t, c.receive(mq.ReceiveOptions{Wait: -1}))
		require.Zero(t, time.Since(start))
		require.Empty(t, c.receive(mq.ReceiveOptions{Wait: time.Minute}))
		require.Equal(t, time.Minute, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, errorOf(c.Receive(ctx, nil)), context.DeadlineExceeded)
		require.Equal(t, time.Minute+time.Hour, time.Since(start))
	})
}

func TestWaitingReceiveWakesWhenAMessageIsReady(t *testing.T) {
	// Each case starts with A:1 leased for 30 s by another consumer, and A:2 behind it.
	type trigger struct {
		act   func(holder simple, held *mq.Delivery)
		after time.Duration
		want  string
	}
	nack := func(cause error) func(simple, *mq.Delivery) {
		return func(c simple, d *mq.Delivery) { c.nack(d, cause) }
	}
	suiteEach(t, map[string]trigger{
		"send":              {func(c simple, _ *mq.Delivery) { c.rig.send("b") }, 0, "b#1"},
		"predecessor acked": {func(c simple, d *mq.Delivery) { c.ack(d) }, 0, "A:2#1"},
		"predecessor dead":  {nack(mq.DeadLetter(errBoom)), 0, "A:2#1"},
		"retry at once":     {nack(mq.RetryAfter(0, errBoom)), 0, "A:1#2"},
		"retry due":         {nack(errBoom), 10 * time.Second, "A:1#2"},
		"postponement over": {nack(mq.Postpone(time.Minute)), time.Minute, "A:1#1"},
		"lease expired":     {func(simple, *mq.Delivery) {}, 30 * time.Second, "A:1#2"},
		"lease shortened": {func(c simple, d *mq.Delivery) {
			require.NoError(c.rig.t, c.ChangeInvisible(c.rig.t.Context(), d, time.Second))
		}, time.Second, "A:1#2"},
	}, func(t *testing.T, r *rig, trigger trigger) {
		r.send("A:1", "A:2")
		holder := r.simple()
		held := holder.next()
		poll := r.simple().longPoll(mq.ReceiveOptions{Max: 10, Wait: time.Hour})
		trigger.act(holder, held)
		if trigger.after > 0 {
			pass(trigger.after - 1)
			require.True(t, poll.waiting())
			pass(1)
		}
		require.Equal(t, []string{trigger.want}, poll.tries())
	})
}

func TestWaitingReceiveWakesForANewSubscription(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendTo("refunds", "a")
		c := r.simple()
		poll := c.longPoll(mq.ReceiveOptions{})
		require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))
		require.Equal(t, []string{"a#1"}, poll.tries())
	})
}

// A receive that kept scanning would never come to rest, and waiting would not return.
func TestWaitingReceiveSleepsThroughABlockedGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:head")
		c := r.simple()
		c.next()
		poll := c.longPoll(mq.ReceiveOptions{Max: 10})
		r.send(series("A:%d", 1000)...)
		require.True(t, poll.waiting())
		r.send("B:1")
		require.Equal(t, []string{"B:1#1"}, poll.tries())
	})
}

func TestOneBatchWakesEveryWaitingReceive(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		shared := r.simple()
		polls := each([]simple{shared, shared, shared, r.simple(), r.simple()}, func(c simple) *longPoll {
			return c.longPoll(mq.ReceiveOptions{})
		})
		r.send(series("%d", 5)...)
		require.ElementsMatch(t, series("%d#1", 5), slices.Concat(each(polls, (*longPoll).tries)...))
	})
}

func TestReceiveHonoursMaxAndPerGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		r.send("a", "b", "c", "d")
		require.Equal(t, []string{"a"}, bodies(c.receive(mq.ReceiveOptions{})))
		require.Equal(t, []string{"b", "c"}, bodies(c.receive(mq.ReceiveOptions{Max: 2})))
		require.Equal(t, []string{"d"}, bodies(c.receive(mq.ReceiveOptions{Max: math.MaxInt})))
		r.send("A:1", "A:2")
		require.Equal(t, []string{"A:1"}, bodies(c.receive(mq.ReceiveOptions{Max: 10})))
		r.send("B:1", "B:2", "B:3")
		require.Equal(t, []string{"B:1", "B:2"}, bodies(c.receive(mq.ReceiveOptions{Max: 10, PerGroup: 2})))
	})
}

func TestBadReceiveOptionsHoldNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		c := r.simple()
		for _, opts := range []mq.ReceiveOptions{{Max: -1}, {PerGroup: -1}, {Invisible: -1}, {Invisible: century + 1}} {
			require.ErrorIs(t, errorOf(c.Receive(t.Context(), &opts)), mq.ErrInvalid, "%+v", opts)
		}
		require.Equal(t, "a#1", try(c.next()))
	})
}

// cancellingStore ends a context in the middle of the next write.
type cancellingStore struct {
	storage.Store
	cancel atomic.Pointer[context.CancelFunc]
}

func (s *cancellingStore) Apply(b *storage.Batch, d storage.Durability) error {
	if cancel := s.cancel.Swap(nil); cancel != nil {
		(*cancel)()
		time.Sleep(time.Millisecond)
	}
	return s.Store.Apply(b, d)
}

func TestReceiveCancelledWhileItsLeaseIsWrittenHoldsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := &cancellingStore{Store: memstore.New()}
		b, err := mq.OpenStore(store, nil)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, b.Close()) })
		r := &rig{Broker: b, t: t}
		r.send("A:1", "A:2")
		c := r.simple()
		synctest.Wait()

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		store.cancel.Store(&cancel)
		ds, err := c.Receive(ctx, &mq.ReceiveOptions{Invisible: time.Hour})
		require.Error(t, ctx.Err(), "the lease should have been written")
		if err != nil {
			require.ErrorIs(t, err, context.Canceled)
			require.Empty(t, ds)
			ds = c.ready()
		}
		require.Equal(t, []string{"A:1#1"}, tries(ds))
	})
}

func TestReceiveRacingItsCancellationHoldsNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("A:%d", 50)...)
		c := r.simple()
		for _, want := range series("A:%d#1", 50) {
			ctx, cancel := context.WithCancel(t.Context())
			go cancel()
			ds, err := c.Receive(ctx, &mq.ReceiveOptions{Invisible: time.Hour})
			if err != nil {
				require.ErrorIs(t, err, context.Canceled)
				ds = c.ready()
			}
			require.Equal(t, []string{want}, tries(ds))
			c.ack(ds...)
		}
	})
}

func TestConsumersShareWithinAGroupAndGroupsEachGetAll(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send(series("%d", 60)...)
		var got [2][3][]*mq.Delivery
		var wg sync.WaitGroup
		for g, name := range []string{group, "shipping"} {
			for i := range got[g] {
				c := r.simpleIn(name, everything)
				wg.Go(func() {
					for range 20 {
						ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Wait: -1})
						assert.NoError(t, err)
						assert.NoError(t, c.Ack(t.Context(), ds...))
						got[g][i] = append(got[g][i], ds...)
					}
				})
			}
		}
		wg.Wait()
		for _, shares := range got {
			require.ElementsMatch(t, series("%d#1", 60), tries(slices.Concat(shares[:]...)))
		}
	})
}
