package node_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

func (l *lab) foundReopening() (leader, follower, other *machine) {
	for _, m := range l.machines {
		m.reopens = true
	}
	return l.found()
}

func requireWell(t *testing.T, l *lab, m *machine) {
	t.Helper()
	well, note := m.node.Health()
	require.True(t, well, note)
	require.Equal(t, mq.MemberStats{ID: m.id, Addr: m.addr, Voter: true, Reachable: true}, l.member(m, m.id))
}

func TestLeaderWhoseDiskHangsIsReplacedAndComesBack(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, _ := l.foundReopening()
		l.send(leader, "before")
		leader.hangDisk()
		began := time.Now()
		l.send(b, "through another")
		require.Less(t, time.Since(began), 8*time.Second)
		l.send(leader, "through itself")
		require.Less(t, time.Since(began), 10*time.Second)

		well, note := leader.node.Health()
		require.False(t, well)
		require.Equal(t, "its disk does not answer", note)
		pass(time.Second)
		require.Equal(t, note, l.member(b, leader.id).Problem)

		leader.resumeDisk()
		pass(5 * time.Second)
		requireWell(t, l, leader)
		require.Equal(t, []string{"before", "through another", "through itself"}, l.stored(leader.ownCopy()))
	})
}

func TestFollowerWhoseDiskHangsHoldsNothingUpAndIsNotElected(t *testing.T) {
	inLabOf(t, []string{"a", "b", "c", "d", "e"}, func(t *testing.T, l *lab) {
		l.start(l.machines["d"], l.machines["e"])
		leader, hung, c := l.foundReopening()
		hung.hangDisk()
		began := time.Now()
		l.send(leader, "a")
		require.Less(t, time.Since(began), time.Second)
		l.kill(leader)
		l.send(c, "b")
		require.NotEqual(t, hung, l.leader(c))
		pass(6 * time.Second)
		well, _ := hung.node.Health()
		require.False(t, well)
		require.False(t, l.member(c, hung.id).Reachable)
	})
}

func TestSlowDiskIsNotTakenForOneThatHangs(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		for _, m := range l.machines {
			m.syncTime = 3 * time.Second
		}
		leader, b, _ := l.foundReopening()
		l.send(b, "a", "b", "c")
		require.Empty(t, leader.said.linesWith("failed"))
	})
}

func TestNodeRecoversFromAPassingErrorWithTheSameHandles(t *testing.T) {
	for name, founders := range map[string][]string{"alone": {"a"}, "one of three": {"a", "b", "c"}} {
		t.Run(name, func(t *testing.T) {
			inLabOf(t, founders, func(t *testing.T, l *lab) {
				for _, m := range l.machines {
					m.reopens = true
					l.start(m)
				}
				a := l.leader(l.machines["a"])
				producer, handled := a.NewProducer(nil), make(chan string, 10)
				consumer, err := a.NewPushConsumer(t.Context(), "billing", orders, nil)
				require.NoError(t, err)
				go func() {
					_ = consumer.Run(t.Context(), func(_ context.Context, d *mq.Delivery) error { // it ends with the test
						handled <- string(d.Body)
						return nil
					})
				}()
				for range sample.Size(2, 3) {
					pass(5 * time.Second)
					a.diskFails.Store(true)
					_, err = producer.Send(t.Context(), order("meanwhile"))
					require.Equal(t, len(founders) > 1, err == nil, err)
					pass(time.Minute)
					well, note := a.node.Health()
					require.False(t, well)
					require.Equal(t, "its store has failed", note)
					require.NoError(t, a.Err())

					a.diskFails.Store(false)
					pass(15 * time.Second)
					requireWell(t, l, a)
					_, err = producer.Send(t.Context(), order("after"))
					require.NoError(t, err)
					for <-handled != "after" {
					}
				}
			})
		})
	}
}

// fill sends until the disk is full, and returns that error.
func (l *lab) fill(through *machine) (err error) {
	for i := 0; err == nil; i++ {
		require.Less(l.t, i, 100, "nothing stops the sends")
		_, err = through.NewProducer(nil).Send(l.t.Context(), order(strings.Repeat("x", 64<<10)))
		pass(50 * time.Millisecond)
	}
	return err
}

func (m *machine) freeBytes(t *testing.T) int {
	return int(m.capacity.Load()) - sizeOf(t, m.state)
}

func TestVotersLowDiskStopsSendsUntilSpaceIsFreed(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, b, small := l.found()
		c, err := b.NewSimpleConsumer(t.Context(), "billing", orders, nil)
		require.NoError(t, err)
		small.capacity.Store(3 << 20)
		pass(time.Second)
		err = l.fill(b)
		require.ErrorIs(t, err, mq.ErrFull)
		require.GreaterOrEqual(t, small.freeBytes(t), minFreeBytes-16<<10)
		require.ErrorContains(t, err, `node "`+small.id+`"`)

		small.capacity.Store(int64(sizeOf(t, small.state)) + minFreeBytes*3/4)
		pass(time.Second)
		require.Contains(t, l.member(b, small.id).Problem, "nearly full")
		require.NotEmpty(t, leader.said.linesWith("nearly full"))

		ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 100})
		require.NoError(t, err)
		require.NoError(t, c.Ack(t.Context(), ds...))
		l.send(b, "after")
		require.Positive(t, small.compacted.Load())
		pass(time.Second)
		requireWell(t, l, small)
	})
}

func TestMemberWithoutRoomIsLeftOutUntilItHasSome(t *testing.T) {
	for name, nonVoter := range map[string]bool{"a non-voter": true, "a voter whose disk somebody else fills": false} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				leader, _, full := l.found()
				room := int64(minFreeBytes / 4)
				if nonVoter {
					full, room = l.add("d"), 2*minFreeBytes
					full.nonVoter = true
					l.start(full)
				}
				full.capacity.Store(room)
				pass(3 * time.Second)
				bodies := bulk(400)
				for _, body := range bodies {
					l.send(leader, body)
					pass(100 * time.Millisecond)
				}
				require.GreaterOrEqual(t, full.freeBytes(t), int(min(room, minFreeBytes/2))-16<<10)
				require.Contains(t, l.member(leader, full.id).Problem, "too full")
				require.Less(t, sizeOf(t, leader.log), 512<<10)

				full.capacity.Store(1 << 30)
				pass(15 * time.Second)
				require.Empty(t, l.member(leader, full.id).Problem)
				require.Equal(t, bodies, l.stored(full.ownCopy()))
			})
		})
	}
}
