package suite_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestExpiredLeaseIsReadyAtOnceAndSpendsAnAttempt(t *testing.T) {
	type lease struct{ consumer, receive time.Duration }
	suiteEach(t, map[string]lease{
		"default":        {},
		"the consumer's": {consumer: time.Millisecond},
		"the receive's":  {consumer: time.Second, receive: time.Hour},
		"one of a week":  {receive: 7 * 24 * time.Hour},
	}, func(t *testing.T, r *rig, l lease) {
		r.send("a")
		c, err := r.NewSimpleConsumer(t.Context(), group, everything, &mq.SimpleOptions{Invisible: l.consumer})
		require.NoError(t, err)
		first := simple{c, r}.receive(mq.ReceiveOptions{Invisible: l.receive})[0]
		require.NoError(t, c.Close(), "the lease outlasts its consumer")

		other := r.simple()
		pass(cmp.Or(l.receive, l.consumer, 30*time.Second) - 1)
		require.Empty(t, other.ready())
		pass(1)
		second := other.next()
		require.Equal(t, 2, second.Attempt)
		require.Equal(t, first.Record, second.Record)
		require.NotEqual(t, first.Receipt, second.Receipt)
	})
}

func TestChangeInvisibleCountsFromNow(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("acked", "expires")
		c := r.simple()
		held := c.ready()
		pass(20 * time.Second)
		require.NoError(t, c.ChangeInvisible(t.Context(), held[0], century))
		require.NoError(t, c.ChangeInvisible(t.Context(), held[1], time.Minute))
		for _, bad := range []time.Duration{-1, century + 1} {
			require.ErrorIs(t, c.ChangeInvisible(t.Context(), held[1], bad), mq.ErrInvalid)
		}
		pass(time.Minute - 1)
		require.Empty(t, c.ready())
		pass(1)
		require.Equal(t, []string{"expires#2"}, tries(c.drain()))
		c.ack(held[0])
		require.Zero(t, r.backlog())
	})
}

func TestAckIsFinalAndMayBeRepeated(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		c := r.simple()
		d := c.next()
		c.ack(d, d)
		require.ErrorIs(t, c.Nack(t.Context(), d, errBoom), mq.ErrStaleReceipt)
		require.ErrorIs(t, c.ChangeInvisible(t.Context(), d, 0), mq.ErrStaleReceipt)
		pass(time.Hour)
		r.simple().ack(d)
		require.Empty(t, c.ready())
		require.Zero(t, r.backlog())
	})
}

func TestAckRacingTheExpiryEitherWinsOrIsStale(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		for _, early := range []time.Duration{1, 0, 1, 0, 0, 0} {
			r.send("a")
			d := c.next()
			time.Sleep(30*time.Second - early)
			err := c.Ack(t.Context(), d)
			pass(time.Minute)
			if early > 0 {
				require.NoError(t, err)
				require.Empty(t, c.ready())
			} else {
				require.ErrorIs(t, err, mq.ErrStaleReceipt)
				require.Equal(t, []string{"a#2"}, tries(c.drain()))
			}
		}
	})
}

func TestStaleReceiptLeavesTheNextLeaseAlone(t *testing.T) {
	suiteEach(t, map[string]func(simple, *mq.Delivery){
		"expired":   func(simple, *mq.Delivery) { pass(30 * time.Second) },
		"nacked":    func(c simple, d *mq.Delivery) { c.nack(d, mq.RetryAfter(0, errBoom)) },
		"postponed": func(c simple, d *mq.Delivery) { c.nack(d, mq.Postpone(0)) },
	}, func(t *testing.T, r *rig, end func(simple, *mq.Delivery)) {
		r.send("a")
		first, second := r.simple(), r.simple()
		stale := first.next()
		end(first, stale)
		current := second.next()

		require.ErrorIs(t, first.Ack(t.Context(), stale), mq.ErrStaleReceipt)
		require.ErrorIs(t, first.Nack(t.Context(), stale, errBoom), mq.ErrStaleReceipt)
		require.ErrorIs(t, first.Nack(t.Context(), stale, mq.DeadLetter(errBoom)), mq.ErrStaleReceipt)
		require.ErrorIs(t, first.ChangeInvisible(t.Context(), stale, 0), mq.ErrStaleReceipt)
		pass(30*time.Second - 1)
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
		second.ack(current)
		require.ErrorIs(t, first.Ack(t.Context(), stale), mq.ErrStaleReceipt, "another's ack is not a repeat")
		require.Empty(t, r.deadLetters())
	})
}

func TestAckSettlesWhatItCanAndJoinsTheErrors(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a", "stale", "b")
		c := r.simple()
		ds := c.ready()
		c.nack(ds[1], errBoom)

		err := c.Ack(t.Context(), nil, ds[0], ds[1], &mq.Delivery{Receipt: "garbage"}, ds[2])
		require.ErrorIs(t, err, mq.ErrStaleReceipt)
		require.ErrorIs(t, err, mq.ErrInvalid)
		for _, culprit := range []string{"delivery 0 is nil", string(ds[1].Receipt), "garbage"} {
			require.ErrorContains(t, err, culprit)
		}
		require.Equal(t, mq.Backlog{Retrying: 1}, r.backlog())
		require.NoError(t, c.Ack(t.Context()))
	})
}

func TestReceiptWorksOnlyIntactAndInItsGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		c := r.simple()
		receipt := c.next().Receipt
		require.ErrorIs(t, r.simpleIn("shipping", everything).Ack(t.Context(), &mq.Delivery{Receipt: receipt}), mq.ErrInvalid)
		for _, malformed := range []mq.Receipt{"", receipt[1:], receipt + "0", mq.Receipt(strings.Repeat("z", len(receipt)))} {
			require.ErrorIs(t, c.Ack(t.Context(), &mq.Delivery{Receipt: malformed}), mq.ErrInvalid, malformed)
		}
		for i := range len(receipt) {
			if damaged := receipt[:i] + "f" + receipt[i+1:]; damaged != receipt {
				require.ErrorIs(t, c.Ack(t.Context(), &mq.Delivery{Receipt: damaged}), mq.ErrStaleReceipt, i)
			}
		}
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())

		r.simple().ack(&mq.Delivery{Receipt: receipt})
		require.Zero(t, r.backlog())
	})
}

func TestBadLeaseLengthIsRefusedWhenTheConsumerIsMade(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, invisible := range []time.Duration{-1, century + 1} {
			_, err := r.NewSimpleConsumer(t.Context(), group, everything, &mq.SimpleOptions{Invisible: invisible})
			require.ErrorIs(t, err, mq.ErrInvalid, invisible)
		}
		require.Empty(t, r.groupNames())
	})
}

func TestChangeInvisibleToZeroMakesTheMessageReadyAtOnce(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		c := r.simple()
		for attempt := 1; attempt <= 10; attempt++ {
			d := c.next()
			require.Equal(t, attempt, d.Attempt)
			require.Empty(t, c.ready())
			require.NoError(t, c.ChangeInvisible(t.Context(), d, 0))
		}
	})
}

// This runs in real time, since the lease has to run out while the receive is at work.
func TestOneReceiveDoesNotRepeatAMessageWhoseLeaseRunsOut(t *testing.T) {
	r := newRig(t, newMemorySite(t), mq.Options{})
	r.sendMessages(mq.Message{Topic: topic, Tag: "wanted", Body: []byte("a")})
	r.send(series("%d", 20_000)...)
	c := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("wanted")})
	require.Equal(t, []string{"a#1"}, tries(c.receive(mq.ReceiveOptions{Max: 10, Invisible: 1, Wait: -1})))
}
