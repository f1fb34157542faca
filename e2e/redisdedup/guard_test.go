package redisdedup_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup/redisdedup"
	"github.com/pocketmq/mq/mqtest"
)

var errDeclined = errors.New("declined")

func TestEachExactKeyRunsOnceUntilForgotten(t *testing.T) {
	s := startServer(t)
	r := newRig(t, s.Client, nil)
	keys := []string{"a", "A", "a ", "a\x00", "\xff", "{a}", "a\r\n", strings.Repeat("k", redisdedup.MaxKeyBytes)}
	for _, key := range keys {
		require.False(t, r.seen(key), "%q", key)
		require.True(t, r.do(key), "%q", key)
		require.True(t, r.seen(key), "%q", key)
	}
	require.NoError(t, r.Forget(r.ctx, "a"))
	require.NoError(t, r.Forget(r.ctx, "never marked"))
	for _, key := range keys {
		require.Equal(t, key == "a", r.do(key), "%q", key)
	}
	require.EqualValues(t, len(keys), s.DBSize(r.ctx).Val())
	require.True(t, newRig(t, s.Client, &redisdedup.Options{Prefix: "other:"}).do("a"))
}

func TestFailureLeavesNothing(t *testing.T) {
	s := startServer(t)
	r := newRig(t, s.Client, nil)
	require.Equal(t, errDeclined, r.begin("failed").end(errDeclined))
	require.PanicsWithValue(t, "bug", func() { _, _ = r.Do(r.ctx, "panicked", func(context.Context) error { panic("bug") }) })
	ctx, cancel := context.WithCancel(r.ctx)
	_, err := r.Do(ctx, "cancelled", func(ctx context.Context) error {
		cancel()
		return ctx.Err()
	})
	require.Equal(t, context.Canceled, err)
	require.Zero(t, s.DBSize(r.ctx).Val())
}

func TestOneWaiterTakesOverFromFailedCalls(t *testing.T) {
	r := newRig(t, startServer(t).Client, nil)
	for round := range 20 {
		var calls, running atomic.Int32
		var wg sync.WaitGroup
		for range 6 {
			wg.Go(func() {
				_, err := r.Do(r.ctx, fmt.Sprint(round), func(ctx context.Context) error {
					defer running.Add(-1)
					assert.EqualValues(t, 1, running.Add(1))
					if _, err := r.Seen(ctx, "a round trip"); err != nil || calls.Add(1) > 2 {
						return err
					}
					return errDeclined
				})
				if !errors.Is(err, errDeclined) {
					assert.NoError(t, err)
					assert.EqualValues(t, 3, calls.Load(), "nobody is told of a success before it")
				}
			})
		}
		wg.Wait()
	}
}

func TestMarksAndClaimsBelongToGroups(t *testing.T) {
	all := newRig(t, startServer(t).Client, nil)
	billing, shipping := all.as("billing"), all.as("shipping")

	running := billing.begin("k")
	all.requireClaimed("k", 50*time.Millisecond)
	require.True(t, shipping.do("k"))
	require.NoError(t, running.end(nil))
	require.False(t, all.do("k"))

	require.NoError(t, billing.Forget(billing.ctx, "k"))
	require.False(t, billing.seen("k"))
	require.True(t, shipping.seen("k"))
	require.NoError(t, all.Forget(all.ctx, "k"))

	running = all.begin("k")
	billing.requireClaimed("k", 50*time.Millisecond)
	ctx, cancel := context.WithTimeout(billing.ctx, 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, billing.Forget(ctx, "k"), context.DeadlineExceeded)
	require.NoError(t, running.end(nil))
	require.False(t, shipping.do("k"))
	require.NoError(t, billing.Forget(billing.ctx, "k"))
	require.True(t, shipping.do("k"))
}

func TestHandlersOfEachGroupRunOnce(t *testing.T) {
	b, r := mqtest.New(t, &mqtest.Options{Chaos: 1}), newRig(t, startServer(t).Client, nil)
	_, err := b.NewProducer(nil).Send(r.ctx, mq.Message{Topic: "orders", Body: []byte("order-17")})
	require.NoError(t, err)
	for _, group := range []string{"billing", "shipping"} {
		effects := 0
		require.Equal(t, 2, b.Drain(group, "orders", func(ctx context.Context, d *mq.Delivery) error {
			_, err := r.Do(ctx, string(d.Body), func(context.Context) error { effects++; return nil })
			return err
		}))
		require.Equal(t, 1, effects, group)
	}
}

func TestEachMarkKeepsItsWindow(t *testing.T) {
	s := startServer(t)
	lasting, brief := newRig(t, s.Client, nil).as("lasting"), newRig(t, s.Client, &redisdedup.Options{Window: 1}).as("brief")
	require.True(t, lasting.do("shared"))
	require.True(t, brief.do("shared"))
	require.True(t, brief.do("alone"))
	require.Eventually(t, func() bool { return !brief.seen("shared") && s.DBSize(t.Context()).Val() == 1 }, patience, pollInterval)
	require.False(t, lasting.do("shared"))
	require.Equal(t, 7*24*time.Hour, s.PTTL(t.Context(), "pocketmq:dedup:shared").Val().Round(time.Hour))

	endless := newRig(t, s.Client, &redisdedup.Options{Window: math.MaxInt64})
	require.True(t, endless.do("endless"))
	require.False(t, endless.do("endless"))
}

// The clock in a bubble shows the year 2000.
func TestOnlyTheServersClockCounts(t *testing.T) {
	s := startServer(t)
	r := newRig(t, s.Client, nil)
	synctest.Test(t, func(t *testing.T) {
		client := redis.NewClient(&redis.Options{Addr: s.Options().Addr, ReadTimeout: -2, WriteTimeout: -2, DialTimeout: math.MaxInt64})
		defer client.Close()
		require.True(t, newRig(t, client, nil).do("k"))
	})
	require.False(t, r.do("k"))
}

func TestBadArgumentsAreRefused(t *testing.T) {
	s := startServer(t)
	r := newRig(t, s.Client, nil)
	errOf := func(_ any, err error) error { return err }
	for key, want := range map[string]error{"": mq.ErrInvalid, strings.Repeat("k", redisdedup.MaxKeyBytes+1): mq.ErrTooLarge} {
		require.ErrorIs(t, errOf(r.Do(r.ctx, key, succeed)), want)
		require.ErrorIs(t, errOf(r.Seen(r.ctx, key)), want)
		require.ErrorIs(t, r.Forget(r.ctx, key), want)
	}
	for i, err := range []error{
		errOf(redisdedup.New(nil, nil)),
		errOf(redisdedup.New(s.Client, &redisdedup.Options{Window: -1})),
		errOf(redisdedup.New(s.Client, &redisdedup.Options{ClaimTTL: 30})),
		errOf(r.Do(r.ctx, "k", nil)),
		errOf(r.Do(r.as("").ctx, "k", succeed)),
	} {
		require.ErrorIs(t, err, mq.ErrInvalid, "call %d", i)
	}

	require.NoError(t, s.HSet(r.ctx, "pocketmq:dedup:foreign", "name", "value").Err())
	require.ErrorContains(t, errOf(r.Do(r.ctx, "foreign", succeed)), "something other than claims and marks")
	require.NoError(t, s.Close())
	require.ErrorIs(t, errOf(r.Do(r.ctx, "k", succeed)), mq.ErrClosed)
}

func TestCluster(t *testing.T) {
	const slots = 16384
	ctx := t.Context()
	var nodes []*server
	for i := range 2 {
		bus := freePort(t)
		n := startServer(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		nodes = append(nodes, n)
		require.NoError(t, n.ClusterAddSlotsRange(ctx, i*slots/2, (i+1)*slots/2-1).Err())
		require.NoError(t, nodes[0].Do(ctx, "CLUSTER", "MEET", "127.0.0.1", n.port, bus).Err())
	}
	for _, n := range nodes {
		require.Eventually(t, func() bool { return strings.Contains(n.ClusterInfo(ctx).Val(), "cluster_state:ok") }, patience, pollInterval)
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Options().Addr}})
	defer client.Close()
	all := newRig(t, client, nil)
	for i := range 50 {
		key := fmt.Sprint(i)
		require.True(t, all.as("billing").do(key))
		require.True(t, all.as("shipping").do(key))
		require.False(t, all.do(key))
	}
	for _, n := range nodes {
		require.Positive(t, n.DBSize(ctx).Val())
	}
}
