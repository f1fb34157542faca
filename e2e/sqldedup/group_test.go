package sqldedup_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup/sqldedup"
	"github.com/pocketmq/mq/mqtest"
)

func TestEachGroupRunsOnceThroughAReplayWithDefaultOptions(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		topic, err := b.DeclareTopic(t.Context(), "orders", nil)
		require.NoError(t, err)
		_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders"})
		require.NoError(t, err)
		handle := func(ctx context.Context, _ *mq.Delivery) error {
			_, err := r.Do(ctx, "order-1", r.effect)
			return err
		}
		require.Equal(t, 1, b.Drain("billing", "orders", handle))
		require.Equal(t, 1, b.Drain("shipping", "orders", handle))
		require.Equal(t, 2, r.effects())

		b.Advance(topic.Config.Retention - time.Second)
		require.Zero(t, r.deleteExpired())
		require.NoError(t, b.ResetOffset(t.Context(), "billing", "orders", mq.Earliest()))
		require.Equal(t, 1, b.Drain("billing", "orders", handle))
		require.Equal(t, 2, r.effects())

		b.Advance(week - topic.Config.Retention + time.Second)
		require.False(t, r.seen("order-1"))
		require.Equal(t, 4, r.deleteExpired())
	})
}

func TestEachGroupHasItsOwnWindow(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		billing, shipping := r.with(b.Context()).as("billing"), r.with(b.Context()).as("shipping")
		key := strings.Repeat("k", sqldedup.MaxKeyBytes)
		require.True(t, billing.do(key))
		b.Advance(week / 2)
		require.False(t, shipping.seen(key))
		require.True(t, shipping.do(key))
		b.Advance(week / 2)
		require.False(t, billing.seen(key))
		require.Equal(t, 1, r.deleteExpired())
		require.False(t, shipping.do(key))
		require.True(t, billing.do(key))
		b.Advance(week / 2)
		require.False(t, shipping.seen(key))
		require.True(t, billing.seen(key))
	})
}

func TestCallWithoutAGroupStandsForAll(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r = r.with(mqtest.New(t, nil).Context()) // All marks get the same expiry.
		billing, shipping := r.as("billing"), r.as("shipping")
		require.True(t, billing.do("k"))
		require.True(t, shipping.do("k"))
		require.True(t, r.seen("k"))
		require.False(t, r.do("k"))

		r.forget("k")
		require.True(t, billing.do("k"))
		require.False(t, shipping.seen("k"))

		r.forget("k")
		require.True(t, r.do("k"))
		require.False(t, shipping.do("k"))
		require.True(t, shipping.seen("k"))
		billing.forget("k")
		require.True(t, billing.do("k"))
	})
}

func TestGroupForgetsOnlyItsOwnMark(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		billing, shipping := r.as("billing"), r.as("shipping")
		require.True(t, billing.do("k"))
		shipping.forget("k")
		require.True(t, shipping.do("k"))
		shipping.forget("k")
		require.False(t, shipping.seen("k"))
		require.False(t, billing.do("k"))
		billing.forget("k")
		require.False(t, r.seen("k"))
	})
}

func TestRacingGroupsEachRunOnce(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for round := range 10 {
			var callers atomic.Int32
			together(9, func() {
				ctx := sqldedup.WithGroup(t.Context(), fmt.Sprint(callers.Add(1)%3))
				_, err := r.Do(ctx, fmt.Sprint(round), r.effect)
				assert.NoError(t, err)
			})
			require.Equal(t, 3*(round+1), r.effects())
		}
	})
}

func TestMarkSeesAGroupsMarkThatIsNewerThanItsTransaction(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		billing := r.as("billing")
		tx, err := r.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { _ = tx.Rollback() }()
		require.NoError(t, tx.QueryRow("SELECT COUNT(*) FROM "+r.Table).Scan(new(int)))
		require.True(t, billing.do("k"))
		fresh, _ := r.Mark(billing.ctx, tx, "k") // A server may also refuse the transaction.
		require.False(t, fresh)
	})
}

func TestOpenEffectBlocksNoOtherKey(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		billing := r.with(ctx).as("billing")
		_, err := r.Do(billing.ctx, "5", func(context.Context, *sql.Tx) error {
			for _, key := range []string{"1", "2", "3", "4", "6", "7", "8", "9"} {
				require.True(t, billing.do(key))
				billing.forget(key)
			}
			return nil
		})
		require.NoError(t, err)
	})
}
