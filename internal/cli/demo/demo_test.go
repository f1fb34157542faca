package demo_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/demo"
	"github.com/pocketmq/mq/storage/memstore"
)

func open(t *testing.T) *mq.Broker {
	b, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func TestShopShowsEveryKindOfTroubleAndCanBeRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- demo.Run(ctx, b) }()
		after := func(d time.Duration) (mq.Stats, map[string]mq.SubscriptionStats) {
			time.Sleep(d)
			stats, err := b.Stats(ctx)
			require.NoError(t, err)
			groups := map[string]mq.SubscriptionStats{}
			for _, s := range stats.Subscriptions {
				groups[s.ConsumerGroup] = s
			}
			return stats, groups
		}

		stats, groups := after(25 * time.Second)
		assert.Equal(t, 2, stats.ParkedTxs)
		assert.Positive(t, groups["billing"].DeadLettered)
		assert.Positive(t, groups["mailer"].Acked)
		assert.EqualValues(t, 1, groups["warehouse"].Held)
		assert.Greater(t, groups["analytics"].Backlog.Ready, int64(1000))
		topics, err := b.Topics(ctx)
		require.NoError(t, err)
		for _, topic := range topics {
			assert.Positive(t, topic.Config.MaxBytes, topic.Name)
		}

		_, err = b.Redrive(ctx, "warehouse", nil)
		require.NoError(t, err)
		_, groups = after(5 * time.Second)
		assert.Zero(t, groups["warehouse"].Held)
		assert.EqualValues(t, 1, groups["warehouse"].DeadLettered)

		stop()
		require.NoError(t, <-done)
	})
}

func TestRunReportsAClosedBroker(t *testing.T) {
	b := open(t)
	require.NoError(t, b.Close())
	require.ErrorIs(t, demo.Run(t.Context(), b), mq.ErrClosed)
}

func TestShopOutlivesAGroupButNotATopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t)
		done := make(chan error, 1)
		go func() { done <- demo.Run(t.Context(), b) }()
		time.Sleep(time.Second)
		require.NoError(t, b.DeleteConsumerGroup(t.Context(), "ledger"))
		time.Sleep(2 * time.Second)
		require.Empty(t, done)
		require.NoError(t, b.DeleteTopic(t.Context(), "page-views"))
		time.Sleep(2 * time.Second)
		require.Len(t, done, 1)
		require.ErrorIs(t, <-done, mq.ErrNotFound)
	})
}
