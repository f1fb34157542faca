package mqtest_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestAckThatChangesNothingUsesUpNoFault(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, ordered("a"), ordered("b"))
	c := simple(t, b)
	acked := receiveOne(t, c)
	require.NoError(t, c.Ack(t.Context(), acked))
	stale := receiveOne(t, c)
	b.ExpireLeases(group)
	held := receiveOne(t, c)
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	b.DuplicateDelivery(group)
	for range 2 {
		require.NoError(t, c.Ack(t.Context(), acked))
		require.ErrorIs(t, c.Ack(t.Context(), stale), mq.ErrStaleReceipt)
		require.ErrorIs(t, c.Ack(ended, held), context.Canceled)
	}
	require.NoError(t, c.Ack(t.Context(), held))
	require.Equal(t, []string{"b#2"}, drain(b))
}

func TestDuplicateKeepsTheOrderOfWhatWasReceivedWithIt(t *testing.T) {
	for _, perAck := range []int{1, 4} {
		b := mqtest.New(t, nil)
		send(t, b, ordered("a"), ordered("b"), ordered("c"), mq.Message{Topic: topic, Group: "other"})
		c := simple(t, b)
		ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 4, PerGroup: 3})
		require.NoError(t, err)
		require.Len(t, ds, 4)
		b.DuplicateDelivery(group)
		for some := range slices.Chunk(ds, perAck) {
			require.NoError(t, c.Ack(t.Context(), some...))
		}
		require.Equal(t, []string{"a#1", "b#1", "c#1"}, drain(b))
	}
}

func TestChaosRepeatsBySeedWhoeverSubscribesFirst(t *testing.T) {
	run := func(groups ...string) []string {
		b := mqtest.New(t, &mqtest.Options{Chaos: 0.5, Seed: 1})
		for _, name := range groups {
			b.Drain(name, topic, fail)
		}
		r := push(t, b, nil, nil)
		for i := range 100 {
			send(t, b, msg(strconv.Itoa(i)))
			if i == 50 {
				b.WaitIdle()
				b.Restart()
			}
		}
		b.WaitIdle()
		return slices.Sorted(slices.Values(r.calls()))
	}
	require.Equal(t, run(group, "audit"), run("audit", group))
}
