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

func TestPushHandlersOfEachGroupRunTheEffectOnce(t *testing.T) {
	b, r := mqtest.New(t, nil), rigOn(t, memstore.New())
	effects := make(chan string, 10)
	for _, group := range []string{"billing", "shipping"} {
		c, err := b.NewPushConsumer(t.Context(), group, mq.Subscription{Topic: "orders"}, nil)
		require.NoError(t, err)
		go func() {
			_ = c.Run(t.Context(), func(ctx context.Context, _ *mq.Delivery) error {
				_, err := r.Do(ctx, "order-1", func(context.Context) error {
					effects <- group
					return nil
				})
				return err
			})
		}()
	}
	for range 3 {
		_, err := b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders"})
		require.NoError(t, err)
	}
	b.WaitIdle()
	require.Len(t, effects, 2)
	require.ElementsMatch(t, []string{"billing", "shipping"}, []string{<-effects, <-effects})
	require.False(t, r.as("billing").runs("order-1"), "WithGroup names the same group as its handlers do")
}

func TestBroadcastConsumerKeepsItsMarksWhenItStartsAgain(t *testing.T) {
	b, r := mqtest.New(t, nil), rigOn(t, memstore.New())
	for range 2 {
		c, err := b.NewPushConsumer(t.Context(), "mail", mq.Subscription{Topic: "news"}, &mq.PushOptions{Broadcast: true})
		require.NoError(t, err)
		go func() {
			_ = c.Run(t.Context(), func(ctx context.Context, _ *mq.Delivery) error {
				_, err := r.Do(ctx, "issue-1", succeed)
				return err
			})
		}()
		_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "news"})
		require.NoError(t, err)
		b.WaitIdle()
		require.NoError(t, c.Close())
	}
	require.EqualValues(t, 1, r.Stats().Succeeded)
	require.Positive(t, r.Stats().Duplicates)
}

func TestEachGroupHasItsOwnWindow(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		require.True(t, r.as("billing").runs("k"))
		time.Sleep(window / 2)
		r.opts.Window = window / 4
		r.restart()
		require.False(t, r.as("shipping").seen("k"))
		require.True(t, r.as("shipping").runs("k"))
		time.Sleep(window/4 - 1)
		require.False(t, r.as("shipping").runs("k"))
		time.Sleep(time.Nanosecond)
		require.False(t, r.as("shipping").seen("k"))
		require.False(t, r.as("billing").runs("k"))
		time.Sleep(window / 4)
		require.False(t, r.seen("k"))
	})
}

func TestCallWithoutAGroupStandsForAll(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		billing, shipping := r.as("billing"), r.as("shipping")
		require.True(t, billing.runs("k"))
		require.True(t, shipping.runs("k"))
		require.True(t, r.seen("k"))
		require.False(t, r.runs("k"))

		r.forget("k")
		require.False(t, billing.seen("k"))
		require.False(t, shipping.seen("k"))

		require.True(t, r.runs("k"))
		require.False(t, billing.runs("k"))
		require.True(t, shipping.seen("k"))
		billing.forget("k")
		require.True(t, billing.runs("k"))
	})
}

func TestGroupForgetsOnlyItsOwnMark(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		billing, shipping := r.as("billing"), r.as("shipping")
		require.True(t, billing.runs("k"))
		shipping.forget("k")
		require.True(t, shipping.runs("k"))
		shipping.forget("k")
		require.False(t, shipping.seen("k"))
		require.False(t, billing.runs("k"))
		billing.forget("k")
		require.False(t, r.seen("k"))
	})
}

func TestOnlyCallsThatConcernEachOtherWait(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		finish, _ := r.as("billing").hold("k")
		require.True(t, r.as("shipping").runs("k"))
		require.True(t, r.seen("k"))
		ungrouped := r.launch(t.Context(), "k", succeed)
		require.Empty(t, ungrouped)
		finish <- nil
		require.Equal(t, outcome{}, <-ungrouped)
		require.False(t, r.as("shipping").runs("k"), "the later mark does not replace the earlier")

		finish, _ = r.hold("other")
		grouped := r.launch(r.as("billing").ctx, "other", succeed)
		finish <- nil
		synctest.Wait()
		require.Equal(t, outcome{}, <-grouped)
	})
}
