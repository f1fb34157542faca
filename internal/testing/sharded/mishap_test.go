package sharded_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
)

// faultyDisk is that of a machine.
type faultyDisk struct {
	*nodedisk.Memory
	beforeOpen func(shard int) error
	full       bool
}

type fullState struct{ replica.State }

func (fullState) FreeBytes() (int64, error) { return 1, nil }

func (d faultyDisk) Open(shard int, cacheBytes int64) (replica.Stores, error) {
	if d.beforeOpen != nil {
		if err := d.beforeOpen(shard); err != nil {
			return replica.Stores{}, err
		}
	}
	s, err := d.Memory.Open(shard, cacheBytes)
	if d.full {
		s.State = fullState{s.State}
	}
	return s, err
}

func TestANonVoterThatIsRecoveredKeepsItsData(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		l.declare(l.machines["a"].Broker, "orders", 2)
		l.send(l.machines["a"].Broker, "orders", series("%d", 8)...)
		d := l.machine("d")
		d.nonVoter = true
		l.start("d")
		l.settle()
		pass(5 * timeout)
		l.kill("a", "b", "c", "d")
		for shard := range 2 {
			l.recoverShard("d", shard)
		}
		d.nonVoter = false
		l.start("d")
		pass(10 * timeout)
		require.Equal(t, []int{0, 1}, must(d.disk.Shards()))
		require.ElementsMatch(t, series("%d", 8), l.stored(d.Broker, "orders"))
		for _, id := range []string{"a", "b", "c"} {
			ctx, cancel := context.WithTimeout(l.ctx, time.Minute)
			require.NoError(t, cluster.Remove(ctx, d.Broker, id))
			cancel()
		}
	})
}

func TestANonVoterBecomesAVoter(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		l.machine("d").nonVoter = true
		l.start("d")
		l.settle()
		l.stop("d")
		l.machine("d").nonVoter = false
		l.start("d")
		l.settle()
		l.requireCopies()
		l.stop("d")
		l.machine("d").nonVoter = true
		l.start("d")
		l.settle()
		l.requireCopies()
	})
}

func TestAMoveIsTakenBackIfItsTargetsDiskHangs(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		mended, opens := make(chan struct{}), 0
		defer close(mended)
		l.machine("d").beforeOpen = func(int) error {
			if opens++; opens > 1 {
				<-mended
			}
			return nil
		}
		l.start("d")
		pass(60 * timeout)
		for _, s := range l.cluster().Shards {
			require.Empty(t, s.Joining, "shard %d", s.ID)
		}
		healthy, _ := l.machines["d"].node.Health()
		require.False(t, healthy)
	})
}

func TestANodeThatCannotOpenShardsCausesFewMoves(t *testing.T) {
	inLab(t, "abc", 6, func(t *testing.T, l *lab) {
		seen := map[int]bool{}
		l.machine("d").beforeOpen = func(shard int) error {
			if !seen[shard] && len(seen) >= 2 {
				return errors.New("no space left on device")
			}
			seen[shard] = true
			return nil
		}
		l.start("d")
		pass(30 * timeout)
		before := l.said.String()
		pass(30 * timeout)
		since := strings.TrimPrefix(l.said.String(), before)
		moves, leaders := strings.Count(since, "a shard moves"), strings.Count(since, "the cluster has a leader")/3
		require.Less(t, moves+leaders, 10, "%d moves and %d new leaders", moves, leaders)
	})
}

func TestLeadersComeToRestWhileANodeIsDown(t *testing.T) {
	inLab(t, "abc", 8, func(t *testing.T, l *lab) {
		l.kill("b")
		pass(60 * timeout)
		before := l.said.String()
		pass(90 * timeout)
		require.Zero(t, strings.Count(strings.TrimPrefix(l.said.String(), before), "the cluster has a leader"))
	})
}

func TestAMoveIsTakenBackIfItsTargetIsFull(t *testing.T) {
	inLab(t, "abcd", 4, func(t *testing.T, l *lab) {
		l.declare(l.machines["a"].Broker, "orders", 4)
		l.send(l.machines["a"].Broker, "orders", series("%d"+strings.Repeat(".", 20_000), 80)...)
		l.machine("e").full = true
		l.start("e")
		pass(5 * timeout)
		l.kill("d")
		pass(5 * timeout)
		ctx, cancel := context.WithTimeout(l.ctx, 100*timeout)
		defer cancel()
		require.NoError(t, cluster.Remove(ctx, l.machines["a"].Broker, "d"), "%+v", l.cluster())
	})
}

func TestANodeIsFoundAtItsNewAddress(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		l.start("d")
		l.settle()
		l.declare(l.machines["a"].Broker, "orders", 4)
		first := l.cluster().Leader
		l.kill("a", "b", "c", "d")
		l.machines["d"].addr = "127.0.0.1:999"
		l.start(slices.DeleteFunc([]string{"a", "b", "c", "d"}, func(id string) bool { return id == first && id != "d" })...)
		pass(20 * timeout)
		for _, m := range l.running() {
			for _, s := range must(m.Stats(l.ctx)).Cluster.Shards {
				require.NotEmpty(t, s.Leader, "shard %d, seen from %s", s.ID, m.id)
			}
		}
	})
}

func TestARecoveredCopyIsKeptAlthoughItHadMovedAway(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		l.declare(l.machines["a"].Broker, "orders", 2)
		l.send(l.machines["a"].Broker, "orders", series("%d", 8)...)
		pass(timeout)
		before := map[string]*nodedisk.Memory{}
		for _, m := range l.running() {
			before[m.id] = m.disk.Clone()
		}
		l.start("d")
		l.settle()
		moved := l.cluster().Shards[slices.IndexFunc(l.cluster().Shards, func(s mq.ShardStats) bool { return slices.Contains(s.Members, "d") })]
		left := slices.DeleteFunc([]string{"a", "b", "c"}, func(id string) bool { return slices.Contains(moved.Members, id) })[0]
		l.kill(left)
		l.machines[left].disk = before[left]
		l.recoverShard(left, moved.ID)
		l.start(left)
		pass(10 * timeout)
		require.Contains(t, must(before[left].Shards()), moved.ID)
	})
}

// recoverShard does that on a node that is down.
func (l *lab) recoverShard(id string, shard int) {
	cfg := replica.Config{ID: id, Addr: addressOf(id), Timeout: timeout, TrimBytes: 1 << 20, Logger: l.logger()}
	require.NoError(l.t, replica.Recover(must(l.machines[id].disk.Open(shard, 1<<20)), cfg))
}

// requireOneHistory sends to both shards through each node, and checks that each node shows all of that.
func (l *lab) requireOneHistory(want []string) {
	for _, m := range l.running() {
		bodies := series("%d:through "+m.id, 6)
		l.send(m.Broker, "orders", bodies...)
		want = append(want, bodies...)
	}
	for _, m := range l.running() {
		require.ElementsMatch(l.t, want, l.stored(m.Broker, "orders"), m.id)
	}
}

func TestRecoveringAShardThatHasALeaderSplitsNothing(t *testing.T) {
	for shard := range 2 {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			inLab(t, "abc", 2, func(t *testing.T, l *lab) {
				l.declare(l.machines["a"].Broker, "orders", 2)
				l.stop("c")
				pass(timeout)
				l.recoverShard("c", shard)
				l.start("c")
				l.requireOneHistory(nil)
				pass(5 * timeout)
				l.requireOneHistory(l.stored(l.machines["a"].Broker, "orders"))
				healthy, _ := l.machines["c"].node.Health()
				require.False(t, healthy)
				require.Contains(t, l.said.String(), "has been recovered, although")
			})
		})
	}
}

func TestALostMajorityThatComesBackSplitsNothing(t *testing.T) {
	inLab(t, "abc", 2, func(t *testing.T, l *lab) {
		l.declare(l.machines["a"].Broker, "orders", 2)
		pass(timeout)
		l.kill("a", "b", "c")
		l.recoverShard("c", 0)
		l.recoverShard("c", 1)
		l.start("c")
		since := series("%d:since", 6)
		l.send(l.machines["c"].Broker, "orders", since...)
		pass(50 * timeout)
		l.start("a", "b")
		l.requireOneHistory(since)
		healthy, _ := l.machines["a"].node.Health()
		require.False(t, healthy)
	})
}
