package suite_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// holdA leaves "A:1" a dead letter that holds "A:2" back.
func (r *rig) holdA() mq.MessageID {
	r.t.Helper()
	r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
	id, c := r.send("A:1", "A:2")[0].ID, r.simple()
	c.giveUp(c.next())
	return id
}

func TestRedriveHandsADeadLetterBackToItsGroupAloneAndOnce(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		m := mq.Message{Topic: topic, Body: []byte("a"), Tag: "paid", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}, Group: "A"}
		id, c := r.sendMessages(m)[0].ID, r.simple()
		r.simpleIn("shipping", everything).drain()
		c.giveUp(c.next())
		require.Equal(t, 1, r.redriven())
		interrupt()
		require.Zero(t, r.redriven())
		require.Empty(t, r.deadLetters())
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		require.Empty(t, r.simpleIn("shipping", everything).ready())
		require.Len(t, r.stored(topic), 1, "a new group sees the message once")

		ds := r.simple().drain()
		require.Equal(t, []string{"a#1"}, tries(ds))
		require.Equal(t, m, ds[0].Message)
		require.Equal(t, id, ds[0].ID)
		require.Nil(t, ds[0].Dead)
	})
}

func TestRedrivenMessageJoinsTheTailAndCanDieAgain(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		id, c := r.send("A:1", "A:2", "A:3")[0].ID, r.simple()
		c.giveUp(c.next())
		require.Equal(t, 1, r.redriven(id))
		for _, want := range []string{"A:2#1", "A:3#1"} {
			d := c.next()
			require.Equal(t, want, try(d))
			c.ack(d)
		}
		c.giveUp(c.next())
		p := c.longPoll(mq.ReceiveOptions{})
		require.Equal(t, 1, r.redriven(id))
		require.Equal(t, []string{"A:1#1"}, p.tries())
	})
}

func TestRedriveSelects(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		require.Zero(t, r.redriven())
		r.sendTagged("a", "b", "c")
		ds := c.ready()
		c.giveUp(ds...)
		for _, step := range []struct {
			opts mq.RedriveOptions
			want []string
		}{
			{mq.RedriveOptions{IDs: []mq.MessageID{}}, nil},
			{mq.RedriveOptions{IDs: []mq.MessageID{ds[0].ID}, Filter: mq.Tags("b")}, nil},
			{mq.RedriveOptions{Filter: mq.Tags("b")}, []string{"b"}},
			{mq.RedriveOptions{IDs: []mq.MessageID{ds[1].ID, ds[2].ID, ds[2].ID}}, []string{"c"}},
			{mq.RedriveOptions{Filter: mq.Tags("*")}, []string{"a"}},
		} {
			n, err := r.Redrive(t.Context(), group, &step.opts)
			require.NoError(t, err)
			require.Len(t, step.want, n)
			require.Equal(t, step.want, bodies(c.drain()))
		}
		require.ErrorIs(t, errorOf(r.Redrive(t.Context(), "missing", nil)), mq.ErrNotFound)
		require.ErrorIs(t, errorOf(r.Redrive(t.Context(), group, &mq.RedriveOptions{IDs: []mq.MessageID{"x"}})), mq.ErrInvalid)
	})
}

func TestRedriveLeavesWhatHasNoSubscriptionToGoTo(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))
		r.sendTo("refunds", "stays")
		r.send("moves")
		c.giveUp(c.ready()...)
		require.NoError(t, r.Unsubscribe(t.Context(), group, "refunds"))
		n, err := r.Redrive(t.Context(), group, nil)
		require.ErrorIs(t, err, mq.ErrNotFound)
		require.Equal(t, 1, n)
		require.Equal(t, []string{"moves"}, bodies(c.drain()))
		require.Equal(t, []string{"stays"}, bodies(r.deadLetters()))
	})
}

func TestHeldGroupWaitsUntilItsDeadLetterIsRedrivenAndAcked(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.holdA()
		interrupt()
		r.send("A:3", "B:1")
		require.Equal(t, []string{"B:1"}, bodies(r.simple().drain()))
		pass(time.Hour)
		require.Equal(t, mq.Backlog{Ready: 2}, r.backlog())
		require.EqualValues(t, 1, r.groupCounts().Held)

		c := r.simple()
		p := c.longPoll(mq.ReceiveOptions{Max: 10})
		require.Equal(t, 1, r.redriven())
		require.Equal(t, []string{"A:1#1"}, p.tries())
		c.giveUp(p.ds...)
		require.Empty(t, c.ready())

		require.Equal(t, 1, r.redriven())
		interrupt()
		require.Zero(t, r.groupCounts().Held)
		require.Equal(t, []string{"A:1#1", "A:2#1", "A:3#1"}, tries(r.simple().drain()))
		require.Empty(t, r.deadLetters())
		require.Zero(t, r.backlog())
	})
}

func TestWhatFreesAHeldGroup(t *testing.T) {
	suiteEach(t, map[string]func(*rig, mq.MessageID){
		"purging the dead letter": func(r *rig, id mq.MessageID) { require.Equal(r.t, 1, r.purged(mq.DeadLetterTopic(group), id)) },
		"purging the original":    func(r *rig, id mq.MessageID) { require.Equal(r.t, 1, r.purged(topic, id)) },
		"a reset past it":         func(r *rig, _ mq.MessageID) { r.resetTo(mq.AtOffset(0, 1)) },
		"purging after the dead letter is gone": func(r *rig, _ mq.MessageID) {
			require.NoError(r.t, r.DeleteTopic(r.t.Context(), mq.DeadLetterTopic(group)))
			require.Equal(r.t, 1, r.purged(mq.DeadLetterTopic(group)))
		},
	}, func(t *testing.T, r *rig, free func(*rig, mq.MessageID)) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		id := r.holdA()
		p := r.simple().longPoll(mq.ReceiveOptions{})
		free(r, id)
		require.Equal(t, []string{"A:2#1"}, p.tries())
		r.crash()
		require.Zero(t, r.groupCounts().Held)
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
	})
}

func TestHoldGroupDoesNotHoldUngroupedMessages(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
		r.send("a", "b")
		c := r.simple()
		c.giveUp(c.next())
		require.Zero(t, r.groupCounts().Held)
		require.Equal(t, []string{"b"}, bodies(c.drain()))
	})
}

func TestPowerCutLeavesADeadLetterInOnePlace(t *testing.T) {
	t.Parallel()
	outcomes := func(r *rig, act func()) []string {
		seen := map[string]bool{}
		for _, disk := range r.aftermaths(act) {
			after := newRig(r.t, simSite{disk}, mq.Options{})
			seen[fmt.Sprint("dead ", bodies(after.deadLetters()), ", ready ", bodies(after.simple().drain()))] = true
			require.NoError(r.t, after.Close())
		}
		return slices.Sorted(maps.Keys(seen))
	}
	for policy, want := range map[mq.ExhaustPolicy][2][]string{
		mq.HoldGroup:     {{"dead [A:1], ready []", "dead [], ready []"}, {"dead [A:1], ready []", "dead [], ready [A:1 A:2]"}},
		mq.ContinueGroup: {{"dead [A:1], ready [A:2]", "dead [], ready []"}, {"dead [A:1], ready [A:2]", "dead [], ready [A:2 A:1]"}},
	} {
		t.Run(fmt.Sprint("policy ", policy), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newSimRig(t, mq.Options{})
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1, OnExhausted: policy})
				r.send("A:1")
				c := r.simple()
				d := c.next()
				r.send("A:2") // syncs the lease too
				require.Equal(t, want[0], outcomes(r, func() { c.nack(d, errBoom) }))
				require.Equal(t, want[1], outcomes(r, func() { r.redriven() }))
			})
		})
	}
}
