package node_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// Each batch takes as long as one of 120 MiB does at 5 MB/s. The larger travels in parts.
func TestLargeBatchCommitsOverSlowLinksUnderOneLeader(t *testing.T) {
	for name, c := range map[string]struct {
		through string
		mib     int
	}{"through the leader": {"a", 6}, "through a follower": {"b", 12}} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				leader, b, _ := l.found()
				for _, m := range l.machines {
					m.linkRate.Store(int64(c.mib) * 5e6 / 120)
				}
				began, done := time.Now(), make(chan error, 1)
				go func() {
					batch := slices.Repeat([]mq.Message{order(strings.Repeat("x", 1<<20))}, c.mib)
					_, err := l.machines[c.through].NewProducer(nil).SendBatch(t.Context(), batch)
					done <- err
				}()
				for len(done) == 0 {
					require.Less(t, time.Since(began), 2*time.Minute)
					pass(time.Second)
					require.Equal(t, leader.id, b.node.Leader())
				}
				require.NoError(t, <-done)
				require.Greater(t, time.Since(began), 24*time.Second)
				l.send(b, "after")
				pass(time.Second)
				require.Len(t, l.stored(b.ownCopy()), c.mib+1)
				require.Len(t, b.said.linesWith("has a leader"), 1)
			})
		})
	}
}

func TestSnapshotArrivesOverASlowLinkWhileSendsGoOn(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, c := l.found()
		l.kill(c)
		l.send(leader, bulk(400)...)
		pass(time.Minute)
		c.linkRate.Store(50_000)
		l.start(c)
		for range 100 {
			l.send(leader, bulk(1)...)
			pass(time.Second)
		}
		require.Len(t, l.stored(c.ownCopy()), 500)
	})
}

// beginSnapshot returns once a follower is in the middle of a snapshot.
func (l *lab) beginSnapshot(leader, follower *machine) {
	l.kill(follower)
	l.send(leader, bulk(400)...)
	pass(time.Minute)
	follower.linkRate.Store(100_000)
	l.start(follower)
	pass(15 * time.Second)
	require.Less(l.t, sizeOf(l.t, follower.state), 1<<20)
}

func TestFrozenReceiverOfASnapshotHoldsUpNoTrim(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, c := l.found()
		l.beginSnapshot(leader, c)
		c.frozen.Store(true)
		for _, body := range bulk(150) {
			l.send(leader, body)
			pass(100 * time.Millisecond)
		}
		require.Less(t, sizeOf(t, leader.log), 3*int(leader.trimBytes))

		c.linkRate.Store(0)
		c.frozen.Store(false)
		pass(15 * time.Second)
		require.Len(t, l.stored(c.ownCopy()), 550)
	})
}

func TestLogStaysBoundedInBytes(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.found()
		const large = 512 << 10
		for range 12 {
			l.send(leader, strings.Repeat("x", large))
			pass(time.Second)
			require.Less(t, sizeOf(t, leader.log), 3*large)
			require.Less(t, sizeOf(t, b.log), 3*large)
		}
		for range 40 { // a restart must not make it forget how much it holds
			l.send(leader, bulk(2)...)
			l.kill(b)
			l.start(b)
			pass(time.Second)
		}
		require.Less(t, sizeOf(t, b.log), 3*int(b.trimBytes))
	})
}
