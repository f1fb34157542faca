package suite_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// lean is a budget with which Pebble's logs and reserve are small beside the data of these tests.
var lean = mq.Options{MemoryBytes: 4 << 20, Flush: mq.FlushAsync}

const spaceBytes = 8 << 20

func TestPurgeInTheMiddleReturnsItsSpace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ size, keepEvery int }{
		"large bodies":       {64 << 10, 100},
		"among small bodies": {1 << 10, 10},
	} {
		t.Run(name, func(t *testing.T) {
			suiteWith(t, lean, func(t *testing.T, r *rig) {
				ms := incompressible(spaceBytes/c.size, c.size)
				var kept []string
				for i := range ms {
					ms[i].Tag = "junk"
					if i%c.keepEvery == 0 {
						ms[i].Tag = "keep"
						kept = append(kept, string(ms[i].Body))
					}
				}
				for batch := range slices.Chunk(ms, len(ms)/16) {
					r.sendMessages(batch...)
				}
				must(r.Purge(t.Context(), topic, &mq.PurgeOptions{Filter: mq.Tags("junk")}))
				r.restart()
				pass(time.Minute)
				require.Less(t, r.footprint(), int64(spaceBytes/2))
				require.EqualValues(t, len(kept), must(r.Verify(t.Context())).Messages)
				require.True(t, slices.Equal(kept, bodies(r.simple().drain())))
			})
		})
	}
}

func TestLaggingPullQueueKeepsOnlyItsOwnMessages(t *testing.T) {
	suiteWith(t, lean, func(t *testing.T, r *rig) {
		const size, queues = 2 << 10, 16
		r.declareTopic(mq.TopicConfig{Queues: queues, Retention: time.Hour})
		for batch := range slices.Chunk(incompressible(spaceBytes/size, size), 256) {
			r.sendMessages(batch...)
		}
		c := r.puller(mq.Subscription{Topic: topic})
		var lagging []string
		for polled := 0; polled < spaceBytes/size; {
			records := c.poll(500)
			polled += len(records)
			c.commit(slices.DeleteFunc(records, func(record *mq.Record) bool {
				if record.QueueID == 0 {
					lagging = append(lagging, string(record.Body))
				}
				return record.QueueID == 0
			})...)
		}
		pass(30 * time.Minute)
		r.restart()
		pass(29 * time.Minute)
		require.EqualValues(t, spaceBytes/size, r.topicCounts().Messages, "The retention has not passed.")
		pass(4 * time.Minute)
		require.EqualValues(t, len(lagging), r.topicCounts().Messages)
		require.Less(t, r.footprint(), int64(spaceBytes/2))
		require.True(t, slices.Equal(lagging, r.puller(mq.Subscription{Topic: topic}).rest()))
	})
}

// tightDisk gives space back only when it is asked to, and notes the least that was ever free.
type tightDisk struct {
	keptOpen
	free, least *atomic.Int64
}

const tightDiskBytes = 32 << 20

func (d tightDisk) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(d, o) }
func (d tightDisk) image(*testing.T) site                  { return d }
func (d tightDisk) FreeBytes() (int64, error)              { return d.free.Load(), nil }

func (d tightDisk) Apply(b *storage.Batch, level storage.Durability) error {
	d.least.Store(min(d.least.Load(), d.free.Add(-int64(b.Size()))))
	return d.Store.Apply(b, level)
}

func (d tightDisk) Compact(context.Context, []byte, []byte) error {
	free := int64(tightDiskBytes)
	err := d.Scan(storage.Range{}, func(key, value []byte) bool {
		free -= int64(len(key) + len(value))
		return true
	})
	d.free.Store(free)
	return err
}

func TestTheBrokersOwnWorkNeverFillsTheDisk(t *testing.T) {
	t.Parallel()
	const minFree = tightDiskBytes / 4
	ctx := context.Background()
	giveUp := func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errBoom) }
	for name, c := range map[string]struct {
		size  int
		delay time.Duration
		work  func(r *rig, sent int)
	}{
		"retrying": {size: 2 << 10, work: func(r *rig, sent int) {
			r.declareTopic(mq.TopicConfig{Retention: time.Second})
			reason := longError(1000)
			p := r.push(mq.PushOptions{}, func(context.Context, *mq.Delivery) error { return mq.RetryAfter(time.Hour, reason) })
			pass(time.Minute)
			require.NoError(r.t, p.stop())
			pass(time.Hour)
			r.push(mq.PushOptions{}, working(0))
			pass(time.Minute)
			require.Zero(r.t, r.backlog())
		}},
		"dead letters and their redrive": {size: 16 << 10, work: func(r *rig, sent int) {
			p := r.push(mq.PushOptions{}, giveUp)
			pass(5 * time.Minute)
			require.NoError(r.t, p.stop())
			require.Equal(r.t, sent, must(r.Redrive(ctx, group, nil)))
			require.Len(r.t, r.simple().drain(), sent)
		}},
		"dead letters that another group keeps": {size: 16 << 10, work: func(r *rig, sent int) {
			other := r.simpleIn("other", mq.Subscription{Topic: topic})
			r.push(mq.PushOptions{}, giveUp)
			pass(time.Minute)
			require.Less(r.t, len(r.deadLetters()), sent/2)
			require.Len(r.t, other.drain(), sent)
			pass(5 * time.Minute)
			require.Len(r.t, r.deadLetters(), sent)
		}},
		"timers": {size: 16 << 10, delay: time.Minute, work: func(r *rig, sent int) {
			pass(5 * time.Minute)
			require.Len(r.t, r.simple().drain(), sent)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				disk := tightDisk{keptOpen{memstore.New()}, new(atomic.Int64), new(atomic.Int64)}
				disk.free.Store(tightDiskBytes)
				disk.least.Store(tightDiskBytes)
				r := newRig(t, disk, mq.Options{MinFreeDiskBytes: minFree})
				sent := 0
				for r.offer(mq.Message{Topic: topic, Body: make([]byte, c.size), Delay: c.delay}) == nil {
					sent++
				}
				require.InDelta(t, minFree, disk.free.Load(), minFree/16)
				c.work(r, sent)
				require.Greater(t, disk.least.Load(), int64(minFree/16))
			})
		})
	}
}

type longError int

func (n longError) Error() string { return string(slices.Repeat([]byte("x"), int(n))) }
