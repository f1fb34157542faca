package quota_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend/quota"
)

const (
	mib = 1 << 20
	// pool is what a budget of three times as much has for requests, and free what each of them has beside.
	pool, free = 32 * mib, 128 << 10
)

// Requests arrive in pieces, and some outgrow their claims or the whole pool, or give up. A deadlock fails the bubble.
func TestRandomRequestsAllEndAndStayWithinTheBudget(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	synctest.Test(t, func(t *testing.T) {
		const clients, largest = 40, 2 * pool
		budget := quota.New(3 * pool)
		var total atomic.Int64
		var all sync.WaitGroup
		for client := range uint64(clients) {
			all.Go(func() {
				random, account := rand.New(rand.NewPCG(seed, client)), budget.Open(1)
				for range 50 {
					size, held := 1+random.Int64N(largest>>random.IntN(10)), int64(0)
					account.Expect(size>>random.IntN(2), size/3)
					maxWait := time.Duration(random.IntN(2)) * time.Second
					for piece := size/4 + 1; held < size && account.Charge(t.Context(), piece, maxWait) == nil; {
						held += piece
						assert.LessOrEqual(t, total.Add(piece), int64(pool+pool/8+largest+clients*free))
						time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
					}
					total.Add(-held)
					account.Release()
				}
			})
		}
		all.Wait()
		for range 2 { // Nothing has leaked.
			require.NoError(t, budget.Open(1).Charge(t.Context(), pool/2+free, time.Second))
		}
		require.ErrorIs(t, budget.Open(1).Charge(t.Context(), pool/4, time.Second), quota.ErrBusy)
	})
}

func TestALargeRequestIsNotStarvedByAStreamOfSmallerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := quota.New(3 * pool)
		ctx, stop := context.WithCancel(t.Context())
		var all sync.WaitGroup
		for i := range 20 {
			all.Go(func() {
				for account := budget.Open(1); account.Charge(ctx, 5*mib, 0) == nil && ctx.Err() == nil; account.Release() {
					time.Sleep(time.Duration(90+i) * time.Millisecond)
				}
			})
		}
		time.Sleep(time.Second)
		assert.NoError(t, budget.Open(1).Charge(ctx, 4*pool, time.Second))
		stop()
		all.Wait()
	})
}

func TestRequestsThatArriveInPiecesAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, served := quota.New(3*pool), make(chan int, 100)
		first := budget.Open(1)
		require.NoError(t, first.Charge(t.Context(), 4*pool, 0))
		for i := range cap(served) {
			go func() {
				account := budget.Open(1)
				defer account.Release()
				account.Expect(12*mib, 4*mib)
				for range 16 {
					assert.NoError(t, account.Charge(t.Context(), mib/4, 0))
					time.Sleep(time.Millisecond)
				}
				assert.NoError(t, account.Charge(t.Context(), 8*mib, 0))
				served <- i
			}()
			synctest.Wait()
		}
		first.Release()
		for place := range cap(served) {
			assert.InDelta(t, place, <-served, 8)
		}
	})
}

func TestALengthThatIsOnlyDeclaredTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := quota.New(3 * pool)
		for range 100 {
			account := budget.Open(1)
			account.Expect(4*pool, pool)
			require.NoError(t, account.Charge(t.Context(), free+1, time.Second))
		}
		require.NoError(t, budget.Open(1).Charge(t.Context(), pool/2, time.Second))
	})
}

func TestModestRequestsPassWhileThePoolIsOverdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := quota.New(3 * pool)
		require.NoError(t, budget.Open(1).Charge(t.Context(), 4*pool, time.Second))
		require.ErrorIs(t, budget.Open(1).Charge(t.Context(), pool/4, time.Second), quota.ErrBusy)
		require.NoError(t, budget.Open(1).Charge(t.Context(), pool/8+free, time.Second))
		require.NoError(t, budget.Open(1).Charge(t.Context(), free, time.Second))
		require.ErrorIs(t, budget.Open(1).Charge(t.Context(), free+1, time.Second), quota.ErrBusy)
	})
}
