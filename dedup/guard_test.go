package dedup_test

import (
	"context"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup"
)

func TestKeyRunsOncePerWindow(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		require.False(t, r.seen("a"))
		require.True(t, r.runs("a"))
		require.True(t, r.runs("a\x00"))
		time.Sleep(window - 1)
		require.True(t, r.seen("a"))
		require.False(t, r.runs("a"))
		time.Sleep(time.Nanosecond)
		require.False(t, r.seen("a"), "a duplicate does not extend the window")
		require.True(t, r.runs("a"))
		require.False(t, r.runs("a"))
	})
}

func TestWindowStartsAtSuccessAndOutlastsARestart(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		_, err := r.Do(t.Context(), "slow", func(context.Context) error {
			time.Sleep(2 * window)
			return nil
		})
		require.NoError(t, err)
		r.opts.Window = math.MaxInt64
		r.restart()
		require.False(t, r.runs("slow"))
		require.True(t, r.runs("for good"))
		time.Sleep(window)
		require.False(t, r.seen("slow"))
		require.True(t, r.seen("for good"))
	})
}

func TestConcurrentCallWaitsForTheOutcome(t *testing.T) {
	for name, result := range map[string]error{"success": nil, "failure": errBroken} {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *fixture) {
				finish, first := r.hold("k")
				second := r.launch(t.Context(), "k", succeed)
				require.Empty(t, second)
				require.False(t, r.seen("k"))
				require.True(t, r.runs("another"))
				finish <- result
				require.Equal(t, outcome{true, result}, <-first)
				require.Equal(t, outcome{result != nil, nil}, <-second)
				require.True(t, r.seen("k"))
			})
		})
	}
}

func TestFunctionThatDoesNotReturnReleasesWaiters(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		for key, exit := range map[string]func(){"panic": func() { panic(errBroken) }, "goexit": runtime.Goexit} {
			proceed, recovered := make(chan struct{}), make(chan bool)
			go func() {
				defer func() { recovered <- recover() != nil }()
				_, _ = r.Do(t.Context(), key, func(context.Context) error {
					<-proceed
					exit()
					return nil
				})
			}()
			synctest.Wait()
			waiter := r.launch(t.Context(), key, succeed)
			close(proceed)
			require.Equal(t, key == "panic", <-recovered)
			require.Equal(t, outcome{true, nil}, <-waiter)
		}
		require.EqualValues(t, 2, r.Stats().Failed)
	})
}

func TestContextEndsAWaitButDoesNotCostAMark(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		finish := make(chan error)
		first := r.launch(ctx, "k", func(context.Context) error { return <-finish })
		second := r.launch(ctx, "k", succeed)
		cancel()
		for _, done := range []chan outcome{second, r.launch(ctx, "new", succeed)} {
			got := <-done
			require.False(t, got.ran)
			require.ErrorIs(t, got.err, context.Canceled)
		}
		finish <- nil
		require.Equal(t, outcome{true, nil}, <-first)
		require.True(t, r.seen("k"))
	})
}

func TestForgetWaitsForTheRunningCallAndLasts(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		require.NoError(t, r.Forget(t.Context(), "unknown"))
		finish, _ := r.hold("k")
		forgotten := make(chan error, 1)
		go func() { forgotten <- r.Forget(t.Context(), "k") }()
		synctest.Wait()
		require.Empty(t, forgotten)
		finish <- nil
		require.NoError(t, <-forgotten)
		r.restart()
		require.True(t, r.runs("k"))
	})
}

func TestRacingCallersRunEachKeyOnceAndKeysAreClearedAway(t *testing.T) {
	const keys, callers = 3000, 64
	suite(t, func(t *testing.T, r *fixture) {
		var runs [keys]atomic.Int32
		race := func() {
			var wg sync.WaitGroup
			for c := range callers {
				wg.Go(func() {
					for n := c / 2; n < keys; n += callers / 2 {
						_, err := r.Do(t.Context(), strconv.Itoa(n), func(context.Context) error {
							runs[n].Add(1)
							return nil
						})
						assert.NoError(t, err)
					}
				})
			}
			wg.Wait()
			synctest.Wait()
		}
		race()
		r.restart()
		race()
		for n := range runs {
			require.EqualValues(t, 1, runs[n].Load(), "key %d", n)
		}
		s := r.Stats()
		require.Positive(t, s.FilterBytes)
		require.Equal(t, dedup.Stats{Duplicates: 2 * keys, Lookups: 2 * keys, Keys: keys, FilterBytes: s.FilterBytes}, s)

		time.Sleep(window)
		synctest.Wait()
		require.Zero(t, r.Stats().Keys)
		require.Zero(t, r.Stats().FilterBytes)

		require.True(t, r.runs("wakes the sleeping guard"))
		time.Sleep(window)
		synctest.Wait()
		require.Zero(t, r.Stats().Keys)
	})
}

func TestBadKeysAreRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		longest := strings.Repeat("\xff", dedup.MaxKeyBytes)
		require.True(t, r.runs(longest))
		require.False(t, r.runs(longest))
		r.requireRefusal("", mq.ErrInvalid)
		r.as("").requireRefusal("k", mq.ErrInvalid)
		r.as(strings.Repeat("g", 256)).requireRefusal("k", mq.ErrInvalid)
		r.requireRefusal(longest+"x", mq.ErrTooLarge)
		_, err := r.Do(t.Context(), "k", nil)
		require.ErrorIs(t, err, mq.ErrInvalid)
	})
}

func (r *fixture) requireRefusal(key string, want error) {
	r.t.Helper()
	ran, err := r.Do(r.ctx, key, succeed)
	require.False(r.t, ran)
	require.ErrorIs(r.t, err, want)
	_, err = r.Seen(r.ctx, key)
	require.ErrorIs(r.t, err, want)
	require.ErrorIs(r.t, r.Forget(r.ctx, key), want)
}

func TestCloseLetsRunningCallsMarkTheirKeys(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		finish, running := r.as("billing").hold("k")
		closed := make(chan error)
		go func() { closed <- r.Close() }()
		time.Sleep(9 * time.Second)
		r.requireRefusal("other", mq.ErrClosed)
		finish <- nil
		require.Equal(t, outcome{true, nil}, <-running)
		require.NoError(t, <-closed)
		r.start()
		require.False(t, r.as("billing").runs("k"))
	})
}

func TestCloseEndsWaitsAndTellsARunningCall(t *testing.T) {
	suite(t, func(t *testing.T, r *fixture) {
		finish, running := r.hold("k")
		waiting := r.launch(t.Context(), "k", succeed)
		require.NoError(t, r.Close())
		got := <-waiting
		require.False(t, got.ran)
		require.ErrorIs(t, got.err, mq.ErrClosed)
		r.requireRefusal("k", mq.ErrClosed)

		finish <- nil
		got = <-running
		require.True(t, got.ran)
		require.ErrorIs(t, got.err, mq.ErrClosed)
		require.ErrorIs(t, got.err, mq.ErrOutcomeUnknown)
	})
}
