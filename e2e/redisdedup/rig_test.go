package redisdedup_test

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/redisdedup"
	"github.com/pocketmq/mq/e2e/internal/databases"
)

// patience bounds each wait for something that is sure to happen.
const patience, pollInterval = time.Minute, 5 * time.Millisecond

// server is a process of Redis, and a client of it.
type server struct {
	*redis.Client
	t    *testing.T
	port string
	args []string
	cmd  *exec.Cmd
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

// startServer starts a server that keeps nothing on its disk, unless args say so.
func startServer(t *testing.T, args ...string) *server {
	if _, err := exec.LookPath("redis-server"); err != nil {
		databases.Missing(t, "redis-server")
	}
	s := &server{t: t, port: freePort(t)}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", s.port, "--dir", t.TempDir(), "--save", ""}, args...)
	s.Client = redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + s.port})
	t.Cleanup(func() {
		_ = s.Close()
		s.kill()
	})
	s.start()
	return s
}

func (s *server) start() {
	s.cmd = exec.Command("redis-server", s.args...)
	require.NoError(s.t, s.cmd.Start())
	require.Eventually(s.t, func() bool { return s.DBSize(s.t.Context()).Err() == nil }, patience, pollInterval)
}

func (s *server) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// rig is a guard, and the context of its calls.
type rig struct {
	*redisdedup.Guard
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T, client redis.UniversalClient, opts *redisdedup.Options) rig {
	g, err := redisdedup.New(client, opts)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return rig{g, t, ctx}
}

func (r rig) as(group string) rig {
	r.ctx = redisdedup.WithGroup(r.ctx, group)
	return r
}

func succeed(context.Context) error { return nil }

func (r rig) do(key string) bool {
	ran, err := r.Do(r.ctx, key, succeed)
	require.NoError(r.t, err)
	return ran
}

func (r rig) seen(key string) bool {
	seen, err := r.Seen(r.ctx, key)
	require.NoError(r.t, err)
	return seen
}

// requireClaimed requires that a call waits for the key, and is not told that it is done.
func (r rig) requireClaimed(key string, wait time.Duration) {
	ctx, cancel := context.WithTimeout(r.ctx, wait)
	defer cancel()
	ran, err := r.Do(ctx, key, succeed)
	require.False(r.t, ran)
	require.ErrorIs(r.t, err, context.DeadlineExceeded)
	require.False(r.t, r.seen(key))
}

// effect is a call of Do whose function is running.
type effect struct {
	ctx    context.Context // the function's
	result chan error      // what the function is to return
	done   chan error      // what Do has returned
}

func (r rig) begin(key string) *effect {
	e, started := &effect{result: make(chan error, 1), done: make(chan error, 1)}, make(chan struct{})
	go func() {
		_, err := r.Do(r.ctx, key, func(ctx context.Context) error {
			e.ctx = ctx
			close(started)
			return <-e.result
		})
		e.done <- err
	}()
	select {
	case <-started:
	case err := <-e.done:
		require.FailNow(r.t, "the function has not run", "%v", err)
	}
	return e
}

func (e *effect) end(result error) error {
	e.result <- result
	return <-e.done
}

func (e *effect) awaitEndOfContext() (cause error) {
	<-e.ctx.Done()
	return context.Cause(e.ctx)
}
