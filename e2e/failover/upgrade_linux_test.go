package failover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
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
	log           string // the file that has the output of all its runs
	cmd           *exec.Cmd
}

func (s *server) start(program, peers string, flags ...string) {
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(s.t, err)
	cmd := exec.Command(program, append([]string{"serve", "--listen", "127.0.0.1:0", "--dir", s.dir, "--node", s.id, "--peers", peers}, flags...)...)
	cmd.Stderr = io.MultiWriter(s.t.Output(), log)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	s.cmd = cmd
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have been stopped
		_ = cmd.Wait()
		_ = log.Close()
	})
}

// awaitLog returns once one of the servers has logged a text.
func awaitLog(t *testing.T, text string, servers ...*server) {
	await(t, "a node says: "+text, func() error {
		for _, s := range servers {
			if log, err := os.ReadFile(s.log); err != nil || strings.Contains(string(log), text) {
				return err
			}
		}
		return errors.New("none has")
	})
}

func (s *server) stop(signal syscall.Signal) {
	require.NoError(s.t, s.cmd.Process.Signal(signal))
	if err := s.cmd.Wait(); signal != syscall.SIGKILL {
		require.NoError(s.t, err, "stopping node %s", s.id)
	}
}

// numbersAt returns the bodies in a node's own copies, sorted. It returns an error if a shard has them out of order.
func numbersAt(ctx context.Context, addr string) (numbers []int, err error) {
	b, err := remote.Dial(ctx, addr, &remote.Options{Stale: true})
	if err != nil {
		return nil, err
	}
	defer b.Close()
	described, err := b.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	next := map[int]int{}
	for r, err := range b.Browse(ctx, topic, nil) {
		if err != nil {
			return nil, err
		} else if r.QueueID >= len(described.Queues) {
			return nil, errors.New("the copy has grown meanwhile")
		}
		shard := described.Queues[r.QueueID].Shard
		number, err := strconv.Atoi(string(r.Body))
		if err != nil || number < next[shard] {
			return nil, fmt.Errorf("shard %d has %q behind %d", shard, r.Body, next[shard]-1)
		}
		next[shard] = number + 1
		numbers = append(numbers, number)
	}
	slices.Sort(numbers)
	return numbers, nil
}

// awaitShards returns once the cluster has so many, each with a leader.
func awaitShards(t *testing.T, b *mq.Broker, count int) {
	await(t, fmt.Sprintf("the cluster has %d shards", count), func() error {
		stats, err := b.Stats(t.Context())
		if shards := stats.Cluster.Shards; err == nil && (len(shards) != count || slices.ContainsFunc(shards, leaderless)) {
			return fmt.Errorf("%+v", stats.Cluster)
		}
		return err
	})
}

func TestRollingUpgradeFromTheLastReleaseFailsNoSend(t *testing.T) {
	old, present := buildReleases(t)
	t.Run("ShardsAfterwards", func(t *testing.T) { upgrade(t, old, present, false) })
	t.Run("ShardsAskedForTooEarly", func(t *testing.T) { upgrade(t, old, present, true) })
}

// upgrade replaces the nodes one by one under load, and has one of them ask for three shards: in the end, or early, as the first.
func upgrade(t *testing.T, old, present string, early bool) {
	t.Parallel()
	wantShards := []string{"--shards", "3"}
	var servers []*server
	var addrs, list []string
	var reserved []net.Listener
	for _, id := range []string{"a", "b", "c"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		s := &server{t: t, id: id, dir: t.TempDir(), addr: listener.Addr().String(), log: filepath.Join(t.TempDir(), "log")}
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

	var confirmed []int
	sending, stopSending := context.WithCancel(t.Context())
	defer stopSending()
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && sending.Err() == nil {
			confirmed = append(confirmed, len(confirmed))
			_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: topic, Body: fmt.Append(nil, len(confirmed)-1)})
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
		if i == 0 && early {
			s.start(present, peers, wantShards...)
		} else {
			s.start(present, peers)
		}
		awaitLevel(s)
	}
	if early {
		awaitLog(t, "it runs a release without shards; upgrade it", followers[0])
		awaitLevel(followers[0])
	}
	last.stop(syscall.SIGTERM)
	if early { // A leader of this release waits for the old member too.
		awaitLog(t, "the cluster cannot get more shards yet", followers...)
		awaitShards(t, b, 1)
	}
	last.start(present, peers)
	awaitLevel(last)
	if !early {
		awaitShards(t, b, 1)
		followers[0].stop(syscall.SIGTERM)
		followers[0].start(present, peers, wantShards...)
	}
	awaitShards(t, b, 3)
	await(t, "the topic has grown", func() error { return declare(t.Context(), b, topic, 3) })
	await(t, "each shard has messages of it", func() error {
		stats, err := b.Stats(t.Context())
		if slices.ContainsFunc(stats.Cluster.Shards, func(s mq.ShardStats) bool { return s.Bytes == 0 }) {
			return fmt.Errorf("%+v", stats.Cluster)
		}
		return err
	})

	stopSending()
	require.NoError(t, <-ended)
	for _, s := range servers {
		await(t, "node "+s.id+" has each message once", func() error {
			numbers, err := numbersAt(t.Context(), s.addr)
			if err == nil && !slices.Equal(numbers, confirmed) {
				return fmt.Errorf("it has %d, and %d were confirmed", len(numbers), len(confirmed))
			}
			return err
		})
	}
}
