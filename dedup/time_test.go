package dedup_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestDefaultWindowOutlastsDefaultRetentionAndRetries(t *testing.T) {
	b, r := mqtest.New(t, nil), rigOn(t, memstore.New())
	r.opts.Window = 0
	r.restart()
	topic, err := b.DeclareTopic(t.Context(), "orders", nil)
	require.NoError(t, err)
	group, err := b.DeclareConsumerGroup(t.Context(), "billing", nil)
	require.NoError(t, err)
	charge := func(ctx context.Context, _ *mq.Delivery) error {
		_, err := r.Do(ctx, "order-1", succeed)
		return err
	}
	_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders"})
	require.NoError(t, err)
	require.Equal(t, 1, b.Drain("billing", "orders", charge))

	b.Advance(topic.Config.Retention - time.Second)
	require.NoError(t, b.ResetOffset(t.Context(), "billing", "orders", mq.Earliest()))
	require.Len(t, group.Config.Backoff, group.Config.MaxAttempts-1)
	for _, backoff := range group.Config.Backoff {
		require.Equal(t, 1, b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return errBroken }))
		b.Advance(backoff)
	}
	require.Equal(t, 1, b.Drain("billing", "orders", charge))
	require.EqualValues(t, 1, r.Stats().Succeeded)

	b.Advance(7*24*time.Hour - topic.Config.Retention)
	require.False(t, r.seen("order-1"))
}

func TestGuardFollowsATestsClockWhateverItsDate(t *testing.T) {
	for _, year := range []int{1980, 2000, 2100} {
		synctest.Test(t, func(t *testing.T) {
			b := mqtest.New(t, &mqtest.Options{Start: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)})
			r := rigOn(t, memstore.New())
			require.True(t, r.runs("on the real clock"))
			b.Advance(window / 2)
			require.True(t, r.with(b.Context()).runs("on the test's clock"))
			require.True(t, r.seen("on the real clock"))
			b.Advance(window / 2)
			require.False(t, r.seen("on the real clock"))

			r.restart()
			b.Advance(window/2 - 1)
			require.True(t, r.with(b.Context()).seen("on the test's clock"))
			synctest.Wait()
			b.Advance(time.Nanosecond)
			require.False(t, r.seen("on the test's clock"))
			synctest.Wait()
			require.Zero(t, r.Stats().Keys, "expired marks are cleared away on that clock too")
		})
	}
}
