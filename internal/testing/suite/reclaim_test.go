package suite_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestRetentionBesideALaggingQueueCountsFromTheLastAck(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		r.declareTopic(mq.TopicConfig{Queues: 4, Retention: time.Hour})
		r.sendMessages(incompressible(2000, 2<<10)...)
		c := r.puller(mq.Subscription{Topic: topic})
		other := r.simpleIn("other", everything)
		ds := other.receive(mq.ReceiveOptions{Max: 4096, Wait: -1, Invisible: 2 * time.Hour})
		require.Len(t, ds, 2000)
		c.commit(slices.DeleteFunc(c.poll(4096), func(r *mq.Record) bool { return r.QueueID == 0 })...)
		pass(59 * time.Minute)
		other.ack(ds...)
		pass(5 * time.Minute)
		require.EqualValues(t, 2000, r.topicCounts().Messages, "finished 5 minutes ago, retention 1h")
	})
}

func TestLateAcksBesideALaggingQueueFreeTheirSpace(t *testing.T) {
	t.Run("by retention", func(t *testing.T) { checkLateAcks(t, false) })
	t.Run("for a send", func(t *testing.T) { checkLateAcks(t, true) })
}

func checkLateAcks(t *testing.T, full bool) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		r.declareTopic(mq.TopicConfig{Queues: 4, Retention: time.Hour, MaxBytes: 5 << 20})
		r.sendMessages(incompressible(2000, 2<<10)...)
		c := r.puller(mq.Subscription{Topic: topic})
		other := r.simpleIn("other", everything)
		ds := other.receive(mq.ReceiveOptions{Max: 4096, Wait: -1, Invisible: 3 * time.Hour})
		c.commit(slices.DeleteFunc(c.poll(4096), func(r *mq.Record) bool { return r.QueueID == 0 })...)
		pass(2 * time.Hour)
		other.ack(ds...)
		pass(50 * time.Minute)
		require.EqualValues(t, 2000, r.topicCounts().Messages)
		if full {
			must(r.NewProducer(nil).SendBatch(t.Context(), incompressible(1000, 2<<10)))
			return
		}
		pass(20 * time.Minute)
		require.EqualValues(t, 500, r.topicCounts().Messages)
	})
}

func TestRepeatedPurgesLeaveNothingBehind(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newMemorySite(t)
		r := newRig(t, s, mq.Options{})
		r.send("stays")
		for range 1000 {
			m := msg("x")
			m.Tag = "junk"
			r.sendMessages(m)
			must(r.Purge(t.Context(), topic, &mq.PurgeOptions{Filter: mq.Tags("junk")}))
		}
		pass(100 * time.Hour)
		n := 0
		err := s.(memorySite).store.Scan(storage.Range{}, func(k, _ []byte) bool {
			if _, table, _, ok := keys.Split(k); ok && table == keys.Chunks {
				n++
			}
			return true
		})
		require.NoError(t, err)
		require.Less(t, n, 10)
	})
}

func TestPurgeLeavesRoomOnAFullDisk(t *testing.T) {
	bubble(t, func(t *testing.T) {
		disk := tightDisk{keptOpen{memstore.New()}, new(atomic.Int64), new(atomic.Int64)}
		disk.free.Store(tightDiskBytes)
		disk.least.Store(tightDiskBytes)
		r := newRig(t, disk, mq.Options{MinFreeDiskBytes: 6 << 20})
		for {
			ms := incompressible(16, 2<<10)
			for i := range ms {
				if i%4 == 0 {
					ms[i].Tag = "junk"
				}
			}
			if _, err := r.NewProducer(nil).SendBatch(t.Context(), ms); err != nil {
				break
			}
		}
		r.opts.MinFreeDiskBytes = 0 // the default
		r.restart()
		must(r.Purge(t.Context(), topic, &mq.PurgeOptions{Filter: mq.Tags("none")}))
		pass(200 * time.Millisecond)
		require.Positive(t, must(r.Purge(t.Context(), topic, &mq.PurgeOptions{Filter: mq.Tags("junk")})))
		require.Positive(t, disk.least.Load())
	})
}
