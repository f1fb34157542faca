package node_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/storage"
)

func bulk(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strings.Repeat(string(rune('a'+i%26)), 8<<10))
	}
	return bodies
}

func sizeOf(t *testing.T, s storage.Store) (size int) {
	require.NoError(t, s.Scan(storage.Range{}, func(_, value []byte) bool {
		size += len(value)
		return true
	}))
	return size
}

func TestFoundingWaitsForAllPeersAndSaysForWhom(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b, c := l.machines["a"], l.machines["b"], l.machines["c"]
		l.start(a, b)
		for _, m := range []*machine{a, b} {
			_, err := m.Topics(t.Context())
			require.ErrorIs(t, err, mq.ErrUnavailable)
			require.ErrorContains(t, err, "waits for c to answer")
			well, note := m.node.Health()
			require.True(t, well)
			require.Contains(t, note, "waits for c to answer")
			require.Len(t, m.said.linesWith("waits for c to answer"), 1)
		}
		l.start(c)
		l.send(c, "a")
		pass(time.Second)
		require.Equal(t, []string{"a"}, l.stored(a.ownCopy()))
		_, note := a.node.Health()
		require.Empty(t, note)
	})
}

func TestNodeThatIsFarBehindCatchesUpAndTheLogIsTrimmed(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		l.kill(c)
		bodies := bulk(300)
		for _, body := range bodies {
			l.send(b, body)
			pass(0)
		}
		require.Less(t, sizeOf(t, leader.log), sizeOf(t, leader.state)/4)
		pass(2 * time.Second)
		behind := l.cluster(b).Members[c.id[0]-'a']
		require.False(t, behind.Reachable)
		require.GreaterOrEqual(t, behind.Lag, int64(300))

		l.start(c)
		pass(2 * time.Second)
		require.Equal(t, mq.MemberStats{ID: c.id, Addr: addressOf(c.id), Voter: true, Reachable: true}, l.cluster(b).Members[c.id[0]-'a'])
		l.kill(c)
		l.start(c)
		l.kill(leader)
		l.send(c, "last")
		pass(time.Second)
		require.Equal(t, append(bodies, "last"), l.stored(c.ownCopy()))
		_, err := c.ownCopy().Verify(t.Context())
		require.NoError(t, err)
	})
}

func TestLagIsUnknownUntilAMemberHasAnsweredThisLeader(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		first, b, _ := l.found()
		d := l.add("d")
		d.nonVoter = true
		l.start(d)
		l.send(b, "a")
		pass(3 * time.Second)
		own, err := b.ownCopy().Stats(t.Context())
		require.NoError(t, err)
		for _, m := range own.Cluster.Members {
			require.EqualValues(t, -1, m.Lag, "a follower knows no lag, not even its own")
		}

		l.kill(d)
		l.send(b, "b")
		require.Positive(t, l.cluster(b).Members[3].Lag)
		// What the first leader once knew is out of date when its turn comes again.
		for leader, turns := first, 0; turns == 0 || leader != first; turns++ {
			require.Less(t, turns, 50)
			leader.unplug()
			pass(5 * time.Second)
			l.plugIn(leader)
			pass(5 * time.Second)
			leader = l.leader(b)
			require.Equal(t, mq.MemberStats{ID: "d", Addr: addressOf("d"), Lag: -1}, l.cluster(b).Members[3])
		}

		l.start(d)
		pass(3 * time.Second)
		require.Equal(t, mq.MemberStats{ID: "d", Addr: addressOf("d"), Reachable: true}, l.cluster(b).Members[3])
	})
}

func TestClusterThatShowsThreeVotersCanLoseItsLeader(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, late := l.found()
		l.kill(late)
		l.wipe(late)
		late.cannotCall.Store(true) // it gets the whole log, but cannot ask how much of it is enough
		l.start(late)
		pass(3 * time.Second)
		require.Equal(t, mq.MemberStats{ID: "c", Addr: addressOf("c"), Reachable: true}, l.cluster(leader).Members[2])

		late.cannotCall.Store(false)
		unready := func(m mq.MemberStats) bool { return !m.Voter || !m.Reachable || m.Lag != 0 }
		for began := time.Now(); slices.ContainsFunc(l.cluster(leader).Members, unready); pass(time.Millisecond) {
			require.Less(t, time.Since(began), 3*time.Second)
		}
		l.kill(leader)
		l.send(late, "after")
		require.Equal(t, []string{"after"}, l.stored(late.Broker))
	})
}

func TestRemovalDoesNotCountOnANodeThatWouldNotVote(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, wiped := l.found()
		l.send(leader, "a")
		l.kill(wiped)
		l.wipe(wiped)
		wiped.cannotCall.Store(true) // it answers the leader, but cannot learn that it has caught up
		l.start(wiped)
		pass(time.Minute)
		require.ErrorIs(t, cluster.Remove(t.Context(), leader.Broker, b.id), mq.ErrConflict)

		wiped.cannotCall.Store(false)
		pass(time.Minute)
		require.NoError(t, cluster.Remove(t.Context(), leader.Broker, b.id))
		l.kill(leader)
		l.start(leader)
		require.Equal(t, []string{"a"}, l.stored(wiped.Broker))
	})
}

func TestWipedNodeHelpsNoStaleOneToLead(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, stale, wiped := l.found()
		l.kill(stale)
		l.send(leader, "confirmed")
		l.kill(wiped)
		l.kill(leader)
		l.wipe(wiped)
		l.start(stale, wiped)
		_, err := stale.Topics(t.Context())
		require.ErrorIs(t, err, mq.ErrUnavailable)

		l.start(leader)
		require.Equal(t, []string{"confirmed"}, l.stored(wiped.Broker))
		pass(3 * time.Second)
		l.kill(leader)
		l.send(wiped, "with its vote")
	})
}

func TestNodesJoinAndLeave(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		l.send(b, "a")
		d := l.add("d")
		l.start(d)
		pass(3 * time.Second)
		require.Equal(t, mq.MemberStats{ID: "d", Addr: addressOf("d"), Voter: true, Reachable: true}, l.cluster(d).Members[3])

		require.ErrorIs(t, cluster.Remove(t.Context(), d.Broker, "e"), mq.ErrNotFound)
		require.NoError(t, cluster.Remove(t.Context(), d.Broker, leader.id))
		l.kill(leader)
		require.Len(t, l.cluster(d).Members, 3)
		l.kill(c)
		pass(3 * time.Second)
		require.ErrorIs(t, cluster.Remove(t.Context(), d.Broker, b.id), mq.ErrConflict)
		l.send(d, "b")
		require.Equal(t, []string{"a", "b"}, l.stored(b.Broker))
	})
}

func TestNodeThatWasRemovedWhileDownFindsOut(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, gone := l.found()
		l.send(leader, "a")
		pass(time.Second)
		l.kill(gone)
		require.NoError(t, cluster.Remove(t.Context(), leader.Broker, gone.id))
		pass(2 * time.Minute) // until Raft has given up telling it
		l.start(gone)
		pass(10 * time.Second)
		require.Len(t, gone.said.linesWith("has been removed"), 1)
		members := l.cluster(&machine{Broker: gone.ownCopy()}).Members
		require.Len(t, members, 2)
		require.NotContains(t, []string{members[0].ID, members[1].ID}, gone.id)
	})
}

func TestReplicaWithoutAVoteServesItsOwnCopy(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		d := l.add("d")
		d.nonVoter = true
		l.start(d)
		sent, err := d.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders", Keys: []string{"17"}})
		require.NoError(t, err)
		pass(3 * time.Second)
		require.False(t, l.cluster(d).Members[3].Voter)

		l.kill(b)
		l.kill(c)
		_, err = leader.NewProducer(nil).Send(t.Context(), order("no quorum"))
		require.Error(t, err)
		own := d.ownCopy()
		found, err := own.FindByID(t.Context(), "orders", sent.ID)
		require.NoError(t, err)
		require.True(t, found.Stale)
		require.Len(t, l.stored(own), 1)
		stats, err := own.Stats(t.Context())
		require.NoError(t, err)
		require.True(t, stats.Stale)
		require.Equal(t, []string{"d", ""}, []string{stats.Cluster.Node, stats.Cluster.Leader})
		require.ErrorIs(t, own.DeleteTopic(t.Context(), "orders"), mq.ErrDenied)
	})
}
