package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// buildReleases returns the programs of the last release, from the repository's history, and of this source.
func buildReleases(t *testing.T) (old, present string) {
	const root = "../.."
	commit, err := os.ReadFile(root + "/.ci/release/commit")
	require.NoError(t, err)
	lastRelease := strings.TrimSpace(string(commit))
	if exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", lastRelease).Run() != nil {
		t.Skip("it needs git, and a clone that has the last release")
	}
	run := func(args ...string) {
		out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	source, bin := t.TempDir(), t.TempDir()
	archive := filepath.Join(bin, "source.tar")
	old = filepath.Join(bin, "old")
	present = filepath.Join(bin, "present")
	run("git", "-C", root, "archive", "-o", archive, lastRelease)
	run("tar", "-xf", archive, "-C", source)
	// Without paths, the build cache serves every temporary directory.
	run("go", "build", "-C", source, "-trimpath", "-ldflags=-w", "-o", old, "./cmd/pocketmq")
	run("go", "build", "-C", root, "-ldflags=-w", "-o", present, "./cmd/pocketmq")
	return old, present
}

// server is a node that runs as 'pocketmq serve'.
type server struct {
	t             *testing.T
	id, dir, addr string
	cmd           *exec.Cmd
}

func (s *server) start(program, peers string) {
	cmd := exec.Command(program, "serve", "--listen", "127.0.0.1:0", "--dir", s.dir, "--node", s.id, "--peers", peers)
	cmd.Stderr = s.t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	s.cmd = cmd
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have been stopped
		_ = cmd.Wait()
	})
}

func (s *server) stop(signal syscall.Signal) {
	require.NoError(s.t, s.cmd.Process.Signal(signal))
	if err := s.cmd.Wait(); signal != syscall.SIGKILL {
		require.NoError(s.t, err, "stopping node %s", s.id)
	}
}

func bodiesAt(ctx context.Context, addr string) (bodies []string, err error) {
	b, err := remote.Dial(ctx, addr, &remote.Options{Stale: true})
	if err != nil {
		return nil, err
	}
	for r, err := range b.Browse(ctx, topic, nil) {
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		bodies = append(bodies, string(r.Body))
	}
	return bodies, b.Close()
}

func TestRollingUpgradeFromTheLastReleaseFailsNoSend(t *testing.T) {
	old, present := buildReleases(t)
	var servers []*server
	var addrs, list []string
	var reserved []net.Listener
	for _, id := range []string{"a", "b", "c"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		s := &server{t: t, id: id, dir: t.TempDir(), addr: listener.Addr().String()}
		servers = append(servers, s)
		addrs = append(addrs, s.addr)
		list = append(list, id+"="+s.addr)
		reserved = append(reserved, listener)
	}
	peers := strings.Join(list, ",")
	for i, s := range servers {
		require.NoError(t, reserved[i].Close())
		s.start(old, peers)
	}
	b, err := remote.Dial(t.Context(), strings.Join(addrs, ","), &remote.Options{WaitForServer: true, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer b.Close()
	leader := awaitHealth(t, b)

	var confirmed []string
	sending, stopSending := context.WithCancel(t.Context())
	defer stopSending()
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && sending.Err() == nil {
			confirmed = append(confirmed, fmt.Sprint(len(confirmed)))
			_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: topic, Body: []byte(confirmed[len(confirmed)-1])})
			time.Sleep(5 * time.Millisecond)
		}
		ended <- err
	}()

	// One follower is killed, so that its state is behind its log. The other comes back empty, and joins the old leader.
	last := servers[slices.IndexFunc(servers, func(s *server) bool { return s.id == leader })]
	followers := slices.DeleteFunc(slices.Clone(servers), func(s *server) bool { return s == last })
	awaitLevel := func(s *server) {
		await(t, "node "+s.id+" has caught up", func() error {
			stats, err := b.Stats(t.Context())
			level := func(m mq.MemberStats) bool { return m.ID == s.id && m.Voter && m.Reachable && m.Lag >= 0 && m.Lag < 5 }
			if err == nil && !slices.ContainsFunc(stats.Cluster.Members, level) {
				return fmt.Errorf("%+v", stats.Cluster)
			}
			return err
		})
	}
	for i, s := range followers {
		s.stop([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[i])
		if i == 1 {
			require.NoError(t, os.RemoveAll(s.dir))
		}
		s.start(present, peers)
		awaitLevel(s)
	}
	last.stop(syscall.SIGTERM)
	last.start(present, peers)
	awaitLevel(last)

	stopSending()
	require.NoError(t, <-ended)
	for _, s := range servers {
		await(t, "node "+s.id+" has each message once", func() error {
			bodies, err := bodiesAt(t.Context(), s.addr)
			if err == nil && !slices.Equal(bodies, confirmed) {
				return fmt.Errorf("it has %d, and %d were confirmed", len(bodies), len(confirmed))
			}
			return err
		})
	}
}
