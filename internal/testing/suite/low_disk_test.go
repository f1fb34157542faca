package suite_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// smallDisk is a store whose keys and values share a capacity.
type smallDisk struct {
	keptOpen
	capacity *atomic.Int64 // negative if the store cannot tell
}

func (s smallDisk) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }

func (s smallDisk) image(*testing.T) site {
	return smallDisk{keptOpen{s.Store.(*memstore.Store).Clone()}, s.capacity}
}

func (s smallDisk) FreeBytes() (int64, error) {
	free := s.capacity.Load()
	if free < 0 {
		return 0, errBoom
	}
	err := s.Scan(storage.Range{}, func(key, value []byte) bool {
		free -= int64(len(key) + len(value))
		return true
	})
	return max(free, 0), err
}

// newSmallDiskRig returns a rig on a disk of 200,000 bytes, and that capacity.
func newSmallDiskRig(t *testing.T, minFree int64) (*rig, *atomic.Int64) {
	disk := smallDisk{keptOpen{memstore.New()}, new(atomic.Int64)}
	disk.capacity.Store(200_000)
	return newRig(t, disk, mq.Options{MinFreeDiskBytes: minFree}), disk.capacity
}

// fillDisk sends until the disk refuses, and returns the number of messages.
func (r *rig) fillDisk() int {
	r.t.Helper()
	for n := range 1000 {
		if err := r.offer(bulky("filler")); err != nil {
			require.ErrorIs(r.t, err, mq.ErrFull)
			require.ErrorContains(r.t, err, "MinFreeDiskBytes")
			return n
		}
	}
	require.Fail(r.t, "the disk never fills")
	return 0
}

func TestLowDiskRejectsUnderEveryPolicyAndRecoversOnceDrained(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]mq.FullPolicy{"reject": mq.RejectWhenFull, "block": mq.BlockWhenFull, "drop": mq.DropOldestWhenFull} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, _ := newSmallDiskRig(t, 100_000)
				r.declareTopic(mq.TopicConfig{MaxBytes: 1 << 30, WhenFull: policy})
				for range 3 {
					n := r.fillDisk()
					require.InDelta(t, 90, n, 10)
					require.InDelta(t, 100_000, r.brokerStats().FreeDiskBytes, 2000)
					r.crash()
					require.Len(t, r.simple().drain(), n)
				}
				require.Zero(t, r.topicCounts().Dropped)
			})
		})
	}
}

func TestLowDiskRefusesOnlyNewMessages(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, capacity := newSmallDiskRig(t, 100_000)
		r.sendMessages(msg("dead"), dueInAMinute(msg("delayed")))
		tx, err := r.offerHalf(msg("half"))
		require.NoError(t, err)
		capacity.Store(50_000) // another program has taken the space
		pass(time.Second)
		require.ErrorIs(t, r.offer(msg("x")), mq.ErrFull)
		require.ErrorIs(t, r.offer(dueInAMinute(msg("x"))), mq.ErrFull)
		require.ErrorIs(t, errorOf(r.offerHalf(msg("x"))), mq.ErrFull)

		c := r.simple()
		c.giveUp(c.next())
		require.NoError(t, tx.Commit(t.Context()))
		pass(time.Minute)
		require.Equal(t, []string{"half", "delayed"}, bodies(c.drain()))
		require.Equal(t, []string{"dead"}, bodies(r.deadLetters()))
		require.ErrorIs(t, r.offer(msg("x")), mq.ErrFull)
		require.NoError(t, r.Err())

		capacity.Store(200_000)
		r.send("again")
	})
}

func TestLowDiskTakesConsumedMessagesFromAnyTopic(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, _ := newSmallDiskRig(t, 100_000)
		r.fillDisk()
		c := r.simple()
		unfinished := c.next()
		c.drain()
		r.sendTo("refunds", strings.Repeat("x", 50_000))
		require.EqualValues(t, 1, r.topicCounts().Messages)
		c.ack(unfinished)
	})
}

func TestLowDiskGuardCanBeOffOrBlind(t *testing.T) {
	bubble(t, func(t *testing.T) {
		off, capacity := newSmallDiskRig(t, -1)
		capacity.Store(0)
		off.send("a")

		guarded, capacity := newSmallDiskRig(t, 0)
		require.ErrorIs(t, guarded.offer(msg("a")), mq.ErrFull, "the default is far above this disk's size")
		capacity.Store(-1)
		guarded.send("a")
		require.EqualValues(t, -1, guarded.brokerStats().FreeDiskBytes)
	})
}

func TestLowDiskIsLogged(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, _ := newSmallDiskRig(t, 100_000)
		log := r.captureLog()
		r.fillDisk()
		r.simpleIn(group, everything).drain()
		require.NoError(t, r.offer(bulky("next")))
		pass(time.Second)
		require.Contains(t, log.String(), "sends are refused")
		require.Contains(t, log.String(), "consumed messages are deleted before their retention has passed")
	})
}
