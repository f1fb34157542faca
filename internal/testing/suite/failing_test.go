package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (r *rig) retrying() (texts []string) {
	r.t.Helper()
	for m, err := range r.Browse(r.t.Context(), topic, &mq.BrowseOptions{Retrying: group}) {
		require.NoError(r.t, err)
		texts = append(texts, string(m.Body))
	}
	return texts
}

func TestAGroupIsFailingWhileMostAttemptsFail(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		c := r.simple()
		r.send("fine", "unlucky")
		c.ack(c.next())
		c.nack(c.next(), errBoom)
		require.False(t, r.groupCounts().Failing)

		failed := series("m%d", 40)
		r.send(failed...)
		for i, d := range c.ready() {
			c.nack(d, mq.RetryAfter(time.Duration(i%2)*time.Second, errBoom))
		}
		r.send("fresh")
		interrupt()
		require.True(t, r.groupCounts().Failing)
		require.Equal(t, append([]string{"unlucky"}, failed...), r.retrying())

		pass(time.Minute)
		require.Len(t, r.simple().drain(), 42)
		require.False(t, r.groupCounts().Failing)
		require.Empty(t, r.retrying())
	})
}

func TestFewFailuresOfALargeBatchAreNotMostAttempts(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("%d", 65)...)
		c := r.simple()
		c.ack(c.next())
		for i, d := range c.receive(mq.ReceiveOptions{Max: 64}) {
			require.Equal(t, i >= 20, r.groupCounts().Failing, i)
			c.nack(d, errBoom)
		}
	})
}
