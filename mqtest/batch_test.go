package mqtest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

// batchLog notes the batches of a handler that fails the first attempt of "b".
type batchLog []string

func (l *batchLog) handle(_ context.Context, ds []*mq.Delivery) error {
	var tries []string
	failed := mq.BatchError{}
	for i, d := range ds {
		tries = append(tries, fmt.Sprintf("%s#%d", d.Body, d.Attempt))
		if tries[i] == "b#1" {
			failed[i] = mq.RetryAfter(time.Hour, errBoom)
		}
	}
	*l = append(*l, fmt.Sprint(tries))
	return failed
}

func TestAdvanceEndsABatchsLinger(t *testing.T) {
	b := mqtest.New(t, nil)
	c, err := b.NewPushConsumer(t.Context(), group, everything, nil)
	require.NoError(t, err)
	var log batchLog
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, c.RunBatch(t.Context(), log.handle, &mq.BatchOptions{Max: 4, Linger: time.Minute}))
	}()
	t.Cleanup(func() { <-done })

	send(t, b, ordered("a"), ordered("b"))
	b.Advance(time.Minute - 1)
	send(t, b, ordered("c"))
	b.WaitIdle()
	require.Empty(t, log)
	b.Advance(1)
	require.Equal(t, batchLog{"[a#1 b#1 c#1]"}, log)

	b.Advance(time.Hour)
	b.Restart()
	send(t, b, ordered("d"), ordered("e"))
	b.WaitIdle()
	require.Equal(t, batchLog{"[b#2 c#1 d#1 e#1]"}, log[1:], "a full batch needs no time")
}

func TestDrainBatchSettlesAsRunBatchDoes(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, ordered("a"), ordered("b"), ordered("c"), msg("x"), msg("y"))
	var log batchLog
	require.Equal(t, 5, b.DrainBatch(group, topic, log.handle, &mq.BatchOptions{Max: 4}))
	b.Advance(time.Hour)
	require.Equal(t, 2, b.DrainBatch(group, topic, log.handle, nil))
	require.Equal(t, batchLog{"[a#1 b#1 c#1 x#1]", "[y#1]", "[b#2 c#1]"}, log)
}
