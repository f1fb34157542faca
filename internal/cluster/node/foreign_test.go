package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (l *lab) member(asked *machine, id string) mq.MemberStats {
	for _, m := range l.cluster(asked).Members {
		if m.ID == id {
			return m
		}
	}
	return mq.MemberStats{}
}

func (l *lab) replaceDisks(ms ...*machine) {
	for _, m := range ms {
		l.kill(m)
		l.wipe(m)
	}
}

func TestEmptyNodesFoundNothingInPlaceOfASilentMembersCluster(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, survivor := l.found()
		l.send(a, "old")
		pass(time.Second)
		survivor.unplug()
		l.replaceDisks(a, b)
		l.start(a, b)
		_, err := a.NewProducer(nil).Send(t.Context(), order("new"))
		require.ErrorIs(t, err, mq.ErrUnavailable)
		require.ErrorContains(t, err, "waits for "+survivor.id+" to answer")

		l.plugIn(survivor)
		_, err = a.NewProducer(nil).Send(t.Context(), order("new"))
		require.ErrorContains(t, err, "waits for the cluster of "+survivor.id)
		require.Equal(t, []string{"old"}, l.stored(survivor.ownCopy()))
	})
}

func TestNodeWithAnotherClustersDataHelpsToConfirmNothing(t *testing.T) {
	for name, stop := range map[string]func(*lab, *machine){"killed": (*lab).kill, "without power": func(l *lab, m *machine) { l.cutPower(m) }} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, b, c := l.found()
				l.send(a, "old")
				pass(time.Second)
				stop(l, c)
				state, log, snapshots := c.state, c.log, c.snapshots

				// The new cluster goes through the same terms and indexes, so Raft cannot tell the logs apart.
				l.wipe(c)
				l.replaceDisks(a, b)
				l.found()
				l.send(a, "new")
				l.kill(c)
				c.state, c.log, c.snapshots = state, log, snapshots
				l.start(c)
				pass(5 * time.Second)

				seen := l.member(a, c.id)
				require.False(t, seen.Reachable)
				require.Contains(t, seen.Problem, "another cluster")
				well, note := c.node.Health()
				require.False(t, well)
				require.Contains(t, note, "another cluster than a, b")
				require.NotEmpty(t, c.said.linesWith("another cluster than a, b"))
				_, err := c.Topics(t.Context())
				require.ErrorContains(t, err, "another cluster")
				well, _ = a.node.Health()
				require.True(t, well)

				l.kill(b)
				_, err = a.NewProducer(nil).Send(t.Context(), order("on its vote"))
				require.Error(t, err)
				require.Empty(t, a.node.Leader())
				require.Equal(t, []string{"old"}, l.stored(c.ownCopy()))
			})
		})
	}
}

func TestNewNodeJoinsAtTheOldAddressOfOneThatHasMoved(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.found()
		l.send(a, "first")
		l.kill(c)
		d := l.add("d")
		peers := map[string]string{"a": a.addr, "b": b.addr, "c": addressOf("e")}
		c.addr, d.addr, c.peers, d.peers = peers["c"], addressOf("c"), peers, peers
		l.start(c, d)

		// The others have yet to be told of the move, and take d for c.
		_, err := d.Topics(t.Context())
		require.ErrorContains(t, err, `as the address of member "c"`)
		require.NotEmpty(t, d.said.linesWith("as the address of member"))
		seen := l.member(a, "c")
		require.False(t, seen.Reachable)
		require.Equal(t, `node "d" answers at its address`, seen.Problem)
		require.Zero(t, d.entries())

		for _, m := range []*machine{a, b} {
			l.kill(m)
			m.peers = peers
			l.start(m)
		}
		pass(10 * time.Second)
		for _, m := range []*machine{c, d} {
			require.Equal(t, mq.MemberStats{ID: m.id, Addr: m.addr, Voter: true, Reachable: true}, l.member(d, m.id))
		}
		require.Equal(t, []string{"first"}, l.stored(d.ownCopy()))
	})
}

func TestLeaderDoesNotHandOverOnTheStrengthOfAWipedNode(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, wiped := l.found()
		l.send(leader, "a")
		l.replaceDisks(wiped)
		wiped.cannotCall.Store(true) // it answers the leader, but cannot learn that it has caught up
		l.start(wiped)
		pass(5 * time.Second)
		began := time.Now()
		require.NoError(t, leader.Close())
		require.Zero(t, time.Since(began))
		own := l.cluster(&machine{Broker: b.ownCopy()})
		require.Equal(t, leader.id, own.Leader)
	})
}

func TestLeaderHandsOverToAVoterThatHasCaughtUp(t *testing.T) {
	inLabOf(t, []string{"a", "b", "c", "d", "e"}, func(t *testing.T, l *lab) {
		l.start(l.machines["d"], l.machines["e"])
		leader, wiped, c := l.found()
		l.send(leader, "a")
		l.replaceDisks(wiped)
		wiped.cannotCall.Store(true)
		l.start(wiped)
		pass(5 * time.Second)
		began := time.Now()
		require.NoError(t, leader.Close())
		l.send(c, "b")
		require.Less(t, time.Since(began), 250*time.Millisecond)
	})
}

func TestRestartedNodeWithoutQuorumReportsAllThatItHas(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, behind := l.found()
		l.send(leader, "1", "2")
		pass(time.Second)
		l.cutPower(behind)
		l.send(leader, "3", "4")
		l.cutPower(leader, b)

		indexes := map[*machine]uint64{}
		for m, want := range map[*machine][]string{leader: {"1", "2", "3", "4"}, b: {"1", "2", "3", "4"}, behind: {"1", "2"}} {
			l.start(m)
			require.Equal(t, want, l.stored(m.ownCopy()))
			stats, err := m.ownCopy().Stats(t.Context())
			require.NoError(t, err)
			require.EqualValues(t, len(want), stats.Topics[0].Stored)
			_, err = m.ownCopy().Verify(t.Context())
			require.NoError(t, err)
			indexes[m] = stats.Cluster.LogIndex
			l.cutPower(m)
		}
		require.Less(t, indexes[behind], indexes[b])
	})
}
