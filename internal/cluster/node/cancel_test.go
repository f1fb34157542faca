package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAwaitAndCancelOutlastAFailover(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, follower, other := l.found()
		sent, err := other.NewProducer(nil).Send(t.Context(), order("endless"))
		require.NoError(t, err)
		c, err := follower.NewPushConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, &mq.PushOptions{Concurrency: 1})
		require.NoError(t, err)
		causes, results, ended := make(chan error, 1), make(chan mq.Result, 1), make(chan error)
		go func() {
			ended <- c.Run(t.Context(), func(ctx context.Context, _ *mq.Delivery) error {
				<-ctx.Done()
				causes <- context.Cause(ctx)
				return ctx.Err()
			})
		}()
		go func() {
			result, err := other.Await(t.Context(), "billing", "orders", sent.ID)
			assert.NoError(t, err)
			results <- result
		}()
		pass(3 * time.Second)

		l.kill(leader)
		require.NoError(t, other.Cancel(t.Context(), "orders", sent.ID))
		require.ErrorIs(t, <-causes, mq.ErrCancelled)
		require.Equal(t, mq.StateCancelled, (<-results).State)
		require.NoError(t, c.Close())
		require.NoError(t, <-ended)
	})
}
