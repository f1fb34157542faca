package rocketmq

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestCheckThatReachesNoClientDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(memstore.New(), nil)
		require.NoError(t, err)
		defer b.Close()
		p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }})
		_, err = p.Prepare(t.Context(), mq.Message{Topic: "orders"})
		require.NoError(t, err)
		require.NoError(t, p.Close())

		back := time.Now().Add(time.Hour)
		checks := newChecks(t.Context(), bridge.Get[mq.Broker, mq.Options]().PartsOf(b))
		defer checks.Wait()
		leave := checks.Join("shop", func(ctx context.Context, tx backend.PendingTx) error {
			if time.Now().Before(back) {
				return io.ErrClosedPipe
			}
			return checks.End(ctx, tx.ID, mq.TxCommit)
		})
		defer leave()
		time.Sleep(time.Hour - 1)
		stats, err := b.Stats(t.Context())
		require.NoError(t, err)
		require.Equal(t, []int{1, 0}, []int{stats.PendingTxs, stats.ParkedTxs})
		time.Sleep(10 * time.Minute)
		stats, err = b.Stats(t.Context())
		require.NoError(t, err)
		require.Zero(t, stats.PendingTxs)
	})
}
