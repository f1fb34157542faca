package sharded_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
)

// requireCopies checks that each node has the shards of which it is a member, and no others, within its memory.
func (l *lab) requireCopies() {
	l.t.Helper()
	pass(timeout)
	c := l.cluster()
	for _, m := range l.running() {
		var want []int
		for _, s := range c.Shards {
			if m.nonVoter || slices.Contains(s.Members, m.id) {
				want = append(want, s.ID)
			}
		}
		require.Equal(l.t, want, must(m.disk.Shards()), m.id)
		require.LessOrEqual(l.t, m.disk.CacheBytes(), must(bridge.Get[mq.Broker, mq.Options]().Configure(nil)).CacheBytes, m.id)
	}
}

// requireOneMoveAtATime goes by the log of shard 0's leaders.
func (l *lab) requireOneMoveAtATime() {
	moving, moves := 0, 0
	for line := range strings.Lines(l.said.String()) {
		if strings.Contains(line, "a shard moves") {
			moving++
			moves++
		} else if strings.Contains(line, "a shard has moved") {
			moving--
		}
		require.LessOrEqual(l.t, moving, 1, line)
	}
	require.Positive(l.t, moves)
}

func TestShardsLieOnSomeOfTheFounders(t *testing.T) {
	inLab(t, "abcdef", 6, func(t *testing.T, l *lab) {
		held, led := spread(l.cluster())
		require.Equal(t, map[string]int{"a": 3, "b": 3, "c": 3, "d": 3, "e": 3, "f": 3}, held)
		require.Equal(t, map[string]int{"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1}, led)
		l.requireCopies()

		var homes []int
		for _, topic := range series("topic-%d", 6) {
			homes = append(homes, l.declare(l.machines["f"].Broker, topic, 0)...)
			l.send(l.machines["a"].Broker, topic, "hello")
		}
		require.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5}, homes)
		for _, s := range l.cluster().Shards {
			require.Equal(t, 1, s.Topics)
			require.Positive(t, s.Bytes)
		}
	})
}

func TestShardsMoveUnderLoadAsNodesComeAndGo(t *testing.T) {
	inLab(t, "abc", 4, func(t *testing.T, l *lab) {
		client, _ := l.dial("a", "b")
		l.declare(client, "orders", 4)
		finish := l.load(client, "orders")
		pass(30 * time.Second)
		l.shards = 0 // A new node need not be told.
		l.start("d")
		l.shards = 4
		l.settle()
		l.requireCopies()

		leader := l.cluster().Leader
		require.NoError(t, cluster.Remove(l.ctx, client, leader))
		require.NoError(t, cluster.Remove(l.ctx, client, leader), "an answer may have been lost")
		require.ErrorIs(t, cluster.Remove(l.ctx, client, "z"), mq.ErrNotFound)
		l.await("the node to hear of it", func() bool {
			_, note := l.machines[leader].node.Health()
			return strings.Contains(note, "removed")
		})
		l.stop(leader)
		l.settle()
		l.requireCopies()
		finish()
		l.requireOneMoveAtATime()
	})
}

func TestAClusterWithDataGetsShardsFromOneNode(t *testing.T) {
	inLab(t, "abc", 1, func(t *testing.T, l *lab) {
		require.Equal(t, []string{"a", "b", "c"}, l.cluster().Shards[0].Members)
		client, _ := l.dial("a", "b")
		require.Equal(t, []int{0}, l.declare(client, "orders", 5), "it gets more once the cluster has them")
		finish := l.load(client, "orders")
		for _, l.shards = range []int{3, 5} {
			pass(time.Second)
			l.stop("c")
			l.start("c")
			l.settle()
			l.requireCopies()
			l.await("the topic to grow", func() bool { return len(l.declare(client, "orders", 0)) == l.shards })
		}
		finish()

		l.kill("a", "b", "c")
		l.shards = 1
		l.start("a", "b", "c")
		require.Len(t, l.cluster().Shards, 5)
	})
}

func TestFiveVotersStayFive(t *testing.T) {
	inLab(t, "abcde", 1, func(t *testing.T, l *lab) {
		l.kill("a", "b", "c", "d", "e")
		l.shards = 2
		l.start("a", "b", "c", "d", "e")
		l.await("a second shard", func() bool { return len(l.cluster().Shards) == 2 })
		pass(10 * timeout)
		for _, s := range l.cluster().Shards {
			require.Len(t, s.Members, 5)
		}
	})
}

func TestLeadersSpreadAgainAfterANodeHasLostItsDisk(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declare(a, "orders", 3)
		finish := l.load(a, "orders")
		pass(5 * time.Second)
		l.kill("b")
		pass(5 * time.Second)
		l.machines["b"].disk = new(nodedisk.Memory)
		l.start("b")
		l.settle()
		l.kill("c")
		finish()
	})
}

func TestADeadNodeIsReplacedOnceItIsRemoved(t *testing.T) {
	inLab(t, "abcd", 4, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declare(a, "orders", 4)
		finish := l.load(a, "orders")
		l.kill("d")
		pass(10 * timeout)
		require.NoError(t, cluster.Remove(l.ctx, a, "d"))
		l.settle()
		finish()

		l.kill("c")
		pass(15 * timeout)
		require.ErrorIs(t, cluster.Remove(l.ctx, a, "b"), mq.ErrConflict)

		l.start("c", "d")
		l.await("the node to hear of its removal", func() bool {
			_, note := l.machines["d"].node.Health()
			return strings.Contains(note, "removed")
		})
		require.Len(t, must(l.machines["d"].disk.Shards()), 3, "it keeps its files")
		l.stop("d")
		l.machines["d"].disk = new(nodedisk.Memory)
		l.start("d")
		l.settle()
	})
}

func TestAMoveIsTakenBackIfItsTargetDies(t *testing.T) {
	inLabWith(t, 20*time.Millisecond, "abc", 2, func(t *testing.T, l *lab) {
		l.start("d")
		for !strings.Contains(l.said.String(), "a shard moves") {
			pass(time.Millisecond)
		}
		l.kill("d")
		l.await("the move to end", func() bool {
			return !slices.ContainsFunc(l.cluster().Shards, func(s mq.ShardStats) bool { return !slices.Equal(s.Members, []string{"a", "b", "c"}) })
		})
		l.start("d")
		l.settle()
		l.requireCopies()
	})
}

func TestANonVoterHasACopyOfEachShard(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declare(a, "orders", 3)
		l.send(a, "orders", series("%d", 9)...)
		l.machine("d").nonVoter = true
		l.start("d")
		l.settle()
		pass(3 * timeout)
		l.requireCopies()

		l.kill("a", "b", "c")
		hooks := bridge.Get[mq.Broker, mq.Options]()
		parts := hooks.PartsOf(l.machines["d"].Broker)
		parts.Backend = l.machines["d"].node.Stale()
		require.ElementsMatch(t, series("%d", 9), l.stored(hooks.Assemble(parts), "orders"))

		l.start("a", "b", "c")
		pass(5 * timeout)
		require.NoError(t, cluster.Remove(l.ctx, l.machines["a"].Broker, "d"))
		require.Len(t, l.cluster().Members, 3)
	})
}

func TestADialledClientGoesStraightToEachLeader(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		client, reached := l.dial("a")
		l.declare(client, "orders", 3)
		l.send(client, "orders", series("%d", 6)...)
		require.ElementsMatch(t, each([]string{"a", "b", "c"}, addressOf), reached())
	})
}

func TestADialledClientOutlastsTheNodeThatItWasGiven(t *testing.T) {
	inLab(t, "abcd", 4, func(t *testing.T, l *lab) {
		client, _ := l.dial("a")
		l.declare(client, "orders", 4)
		finish := l.load(client, "orders")
		pass(2 * time.Second)
		require.NoError(t, cluster.Remove(l.ctx, client, "a"))
		l.stop("a")
		l.kill("b")
		pass(10 * time.Second)
		finish()
	})
}
