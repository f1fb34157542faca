package mq_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// This runs in real time, since the lease has to run out while the receive is at work.
func TestOneReceiveDoesNotRepeatAMessageWhoseLeaseRunsOut(t *testing.T) {
	r := newRig(t, newMemorySite(t), mq.Options{})
	r.sendMessages(mq.Message{Topic: topic, Tag: "wanted", Body: []byte("a")})
	r.send(series("%d", 20_000)...)
	c := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("wanted")})
	require.Equal(t, []string{"a#1"}, tries(c.receive(mq.ReceiveOptions{Max: 10, Invisible: 1, Wait: -1})))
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
