package node_test

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/storage"
)

// outrun kills a follower, and writes until it needs a snapshot, which is then ahead of its index.
func (l *lab) outrun(leader, follower *machine) (bodies []string) {
	l.kill(follower)
	bodies = append(bulk(50), "x", "y", "z")
	for _, body := range bodies {
		l.send(leader, body)
		pass(0)
	}
	return bodies
}

// afterSnapshot runs f before the first entries that follow a snapshot are added to a stopped machine's log. Earlier ones may
// come first, which the leader was trying to send all along.
func (l *lab) afterSnapshot(m *machine, f func()) {
	snapshots := l.stores(m).Snapshots
	var hook func()
	hook = func() {
		if list, err := snapshots.List(); err == nil && len(list) > 0 {
			f()
		} else {
			m.onAppend.Store(&hook)
		}
	}
	m.onAppend.Store(&hook)
}

func TestLogIsTrimmedWhileANodeStaysDown(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, c := l.found()
		bodies := l.outrun(leader, c)
		pass(time.Minute)
		for _, body := range bulk(150) {
			l.send(leader, body)
			bodies = append(bodies, body)
			pass(100 * time.Millisecond)
		}
		require.Less(t, sizeOf(t, leader.log), sizeOf(t, leader.state)/4)
		l.start(c)
		pass(3 * time.Second)
		require.Equal(t, bodies, l.stored(c.ownCopy()))
	})
}

func TestNodeCatchesUpAlthoughItsFirstAnswerAfterASnapshotIsLost(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, c := l.found()
		bodies := l.outrun(leader, c)
		unplug := c.unplug
		l.afterSnapshot(c, func() {
			unplug()
			time.Sleep(time.Millisecond)
		})
		l.start(c)
		pass(3 * time.Second)
		require.Nil(t, c.onAppend.Load())
		l.plugIn(c)
		l.send(leader, "last")
		pass(5 * time.Second)
		require.Equal(t, append(bodies, "last"), l.stored(c.ownCopy()))
	})
}

func TestRecoveredNodeWhoseSnapshotIsAheadOfItsLogKeepsWhatItConfirms(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		bodies := l.outrun(leader, c)
		l.afterSnapshot(c, func() { c.diskFails.Store(true) })
		l.start(c)
		<-c.Done()
		for _, m := range []*machine{leader, b, c} {
			l.kill(m)
		}
		require.NoError(t, replica.Recover(l.stores(c), replica.Config{
			ID: c.id, Addr: addressOf(c.id), Timeout: time.Second, TrimBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
		}))
		l.start(c)
		l.send(c, "last")
		l.kill(c)
		l.start(c)
		require.Equal(t, append(bodies, "last"), l.stored(c.Broker))
	})
}

func TestLeaderThatCannotReadItsLogPassesNothingFalseOn(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, c := l.found()
		resume := make(chan struct{})
		c.onAppend.Store(new(func() { <-resume }))
		var bodies []string
		for range 12 {
			l.send(leader, "a")
			bodies = append(bodies, "a")
		}
		leader.readFails.Store(true)
		close(resume)
		<-leader.Done()
		l.send(c, "last")
		pass(time.Second)
		require.Equal(t, append(bodies, "last"), l.stored(c.ownCopy()))
	})
}

func TestNodeThatHasLostItsSnapshotsIsRefused(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		l.outrun(leader, c)
		l.kill(b)
		b.snapshots = t.TempDir()
		require.ErrorIs(t, l.open(b), storage.ErrCorrupt)
	})
}

func TestLeaderThatWritesDuringAHandoverDoesNotFail(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, c := l.found()
		l.send(leader, "a")
		pass(100 * time.Millisecond)
		b.unplug() // so that the handover takes a while
		c.unplug()
		pass(250 * time.Millisecond)
		var calls sync.WaitGroup
		calls.Go(func() { _ = cluster.Remove(t.Context(), leader.Broker, leader.id) }) // the handover may fail
		pass(10 * time.Millisecond)
		calls.Go(func() { _, _ = leader.NewProducer(nil).Send(t.Context(), order("b")) }) // the leader may be removed first
		pass(50 * time.Millisecond)
		l.plugIn(b)
		l.plugIn(c)
		calls.Wait()
		require.NoError(t, leader.Err())
	})
}

func TestFounderThatDiesBeforeItsFirstEntryFoundsAgain(t *testing.T) {
	inLabOf(t, []string{"a"}, func(t *testing.T, l *lab) {
		a := l.machines["a"]
		a.onAppend.Store(new(func() { a.diskFails.Store(true) }))
		l.start(a)
		<-a.Done()
		l.kill(a)
		l.start(a)
		l.send(a, "a")
	})
}
