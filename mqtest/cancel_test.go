package mqtest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestCancelReachesAHandlerOfDrain(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, msg("cancelled"), msg("other"))
	var last *mq.Delivery
	b.DrainBatch(group, topic, func(ctx context.Context, ds []*mq.Delivery) error {
		last = ds[len(ds)-1]
		last.SetResult([]byte("done"))
		if len(ds) == 2 {
			require.NoError(t, b.Cancel(ctx, topic, ds[0].ID))
			require.ErrorIs(t, context.Cause(ctx), mq.ErrCancelled)
		}
		return ctx.Err()
	}, nil)
	require.Equal(t, 1, last.Attempt)
	result, err := b.Await(t.Context(), group, topic, last.ID)
	require.NoError(t, err)
	require.Equal(t, mq.Result{State: mq.StateCommitted, Body: []byte("done")}, result)
}
