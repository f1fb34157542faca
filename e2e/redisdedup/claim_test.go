package redisdedup_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/redisdedup"
)

var shortClaims = &redisdedup.Options{ClaimTTL: 2 * time.Second}

func TestHangingEffectKeepsItsClaim(t *testing.T) {
	t.Parallel()
	r := newRig(t, startServer(t).Client, shortClaims)
	timedOut := r
	ctx, cancel := context.WithCancel(r.ctx)
	timedOut.ctx = ctx
	hanging := timedOut.begin("k")
	cancel()
	r.requireClaimed("k", 3*shortClaims.ClaimTTL/2)
	require.NoError(t, hanging.end(nil))
	require.False(t, r.do("k"))
}

func TestRenewedClaimKeepsTheContextAlive(t *testing.T) {
	t.Parallel()
	r := newRig(t, startServer(t).Client, shortClaims)
	slow := r.begin("k")
	r.requireClaimed("k", shortClaims.ClaimTTL)
	require.NoError(t, slow.ctx.Err())
	require.NoError(t, slow.end(nil))
}

func TestStaleOwnerCannotTouchANewerClaim(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for _, result := range []error{nil, errDeclined} {
		stale := newRig(t, s.Client, shortClaims).begin("k")
		require.NoError(t, s.FlushAll(t.Context()).Err())
		r := newRig(t, s.Client, &redisdedup.Options{ClaimTTL: time.Hour})
		newer := r.begin("k")
		claim := s.HGetAll(r.ctx, "pocketmq:dedup:k").Val()
		require.Len(t, claim, 1)

		require.Equal(t, redisdedup.ErrClaimLost, stale.awaitEndOfContext())
		err := stale.end(result)
		require.ErrorIs(t, err, redisdedup.ErrClaimLost)
		if result == nil {
			require.ErrorIs(t, err, redisdedup.ErrOutcomeUnknown)
		} else {
			require.ErrorIs(t, err, result)
		}
		require.Equal(t, claim, s.HGetAll(r.ctx, "pocketmq:dedup:k").Val())
		require.Equal(t, errDeclined, newer.end(errDeclined))
	}
}

func TestRestartWithPersistenceKeepsMarksAndClaims(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--appendonly", "yes", "--appendfsync", "always")
	r := newRig(t, s.Client, nil)
	require.True(t, r.do("marked"))
	running, ended := r.begin("running"), r.begin("ended")

	s.kill()
	ended.result <- nil
	ran, err := r.Do(r.ctx, "new", succeed)
	require.False(t, ran)
	require.ErrorIs(t, err, redisdedup.ErrUnavailable)
	err = r.Forget(r.ctx, "marked")
	require.ErrorIs(t, err, redisdedup.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, redisdedup.ErrUnavailable)

	s.start()
	require.NoError(t, <-ended.done)
	r.requireClaimed("running", 50*time.Millisecond)
	require.NoError(t, running.end(nil))
	for _, key := range []string{"marked", "running", "ended"} {
		require.False(t, r.do(key), key)
	}
}

func TestRestartWithoutPersistenceLosesMarksAndClaims(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	r := newRig(t, s.Client, shortClaims)
	require.True(t, r.do("marked"))
	running := r.begin("running")
	s.kill()
	s.start()
	require.Equal(t, redisdedup.ErrClaimLost, running.awaitEndOfContext())
	require.ErrorIs(t, running.end(nil), redisdedup.ErrClaimLost)
	require.False(t, r.do("running"), "a success is marked if nobody has taken the key")
	require.True(t, r.do("marked"))
}

func TestSilentServerEndsTheContext(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	patient := redis.NewClient(&redis.Options{Addr: s.Options().Addr, ReadTimeout: -1})
	defer patient.Close()
	running := newRig(t, patient, shortClaims).begin("k")
	require.NoError(t, s.ClientPause(t.Context(), time.Hour).Err())
	require.Equal(t, redisdedup.ErrClaimLost, running.awaitEndOfContext())

	s.kill()
	err := running.end(nil)
	require.ErrorIs(t, err, redisdedup.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, redisdedup.ErrUnavailable)
}

func TestLateClaimRunsNothing(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	r := newRig(t, s.Client, &redisdedup.Options{ClaimTTL: 100 * time.Millisecond})
	require.NoError(t, s.ClientPause(r.ctx, 2*time.Second).Err())
	ran, err := r.Do(r.ctx, "k", succeed)
	require.False(t, ran)
	require.ErrorIs(t, err, redisdedup.ErrUnavailable)
}

// twice sends each command twice, as a client does that has missed the first answer.
type twice struct{}

func (twice) DialHook(next redis.DialHook) redis.DialHook { return next }

func (twice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (twice) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		_ = next(ctx, cmd)
		return next(ctx, cmd)
	}
}

func TestRepeatedStepsGetTheSameAnswers(t *testing.T) {
	s := startServer(t)
	s.AddHook(twice{})
	r := newRig(t, s.Client, nil)
	require.True(t, r.do("k"))
	require.False(t, r.do("k"))
	running := r.begin("lost")
	require.NoError(t, s.FlushAll(r.ctx).Err())
	require.ErrorIs(t, running.end(nil), redisdedup.ErrClaimLost)
}

const ownerVariable = "POCKETMQ_TEST_OWNER"

// With ownerVariable set to a server's address, this program claims a key and runs until its input ends.
func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	g, err := redisdedup.New(redis.NewClient(&redis.Options{Addr: os.Getenv(ownerVariable)}), shortClaims)
	if err == nil {
		_, err = g.Do(context.Background(), "k", func(context.Context) error {
			fmt.Println("running")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		})
	}
	fmt.Println(err)
}

func TestKilledProcessLeavesTheKeyToAnother(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"="+s.Options().Addr)
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	out, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "running\n", line)

	r := newRig(t, s.Client, nil)
	r.requireClaimed("k", 50*time.Millisecond)
	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	require.True(t, r.do("k"))
}
