package suite_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestBacklogFollowsEachState(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		c := r.simple()
		require.Zero(t, r.backlog())
		r.send("acked", "dead", "A:retried", "expires", "A:behind")
		r.simpleIn("shipping", everything).drain()
		require.Equal(t, mq.Backlog{Ready: 5}, r.backlog())

		ds := c.ready()
		require.Equal(t, mq.Backlog{Ready: 1, InFlight: 4}, r.backlog())
		c.ack(ds[0])
		c.nack(ds[1], mq.DeadLetter(errBoom))
		c.nack(ds[2], errBoom)
		require.Equal(t, mq.Backlog{Ready: 1, InFlight: 1, Retrying: 1}, r.backlog())
		interrupt()
		require.Equal(t, mq.Backlog{Ready: 1, InFlight: 1, Retrying: 1}, r.backlog())

		pass(10 * time.Second)
		require.Equal(t, mq.Backlog{Ready: 2, InFlight: 1}, r.backlog())
		pass(20 * time.Second)
		require.Equal(t, mq.Backlog{Ready: 3}, r.backlog())
		r.simple().drain()
		require.Zero(t, r.backlog())
	})
}

func TestOldestAgeIsThatOfTheOldestUnfinishedMessage(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		age := func() time.Duration {
			b, err := r.Backlog(t.Context(), group, topic)
			require.NoError(t, err)
			return b.OldestAge
		}
		c := r.simpleIn(group, tagged("wanted"))
		for _, tag := range []string{"other", "wanted", "other", "wanted"} {
			r.sendTagged(tag)
			pass(time.Minute)
		}
		require.Equal(t, 3*time.Minute, age())
		d := c.next()
		require.Equal(t, 3*time.Minute, age())
		c.nack(d, errBoom)
		pass(5 * time.Second)
		require.Equal(t, 3*time.Minute+5*time.Second, age())
		pass(55 * time.Second)
		c.ack(c.next())
		require.Equal(t, 2*time.Minute, age())
		c.drain()
		require.Zero(t, age())
	})
}

func TestLargeFilteredBacklogIsExact(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simpleIn(group, tagged("a"))
		r.sendTagged(slices.Repeat([]string{"a", "b", "c"}, 5000)...)
		require.Equal(t, mq.Backlog{Ready: 5000}, r.backlog())
		c.ack(c.receive(mq.ReceiveOptions{Max: 1200})[:1000]...)
		r.sendTagged("a", "b")
		require.Equal(t, mq.Backlog{Ready: 3801, InFlight: 200}, r.backlog())
	})
}

func TestBacklogNeedsASubscription(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.simple()
		r.sendTo("refunds", "a")
		for _, names := range [][2]string{{group, "refunds"}, {group, "missing"}, {"missing", topic}} {
			require.ErrorIs(t, errorOf(r.Backlog(t.Context(), names[0], names[1])), mq.ErrNotFound, names)
		}
	})
}
