package topiclog_test

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const topicID keys.ID = 7

// rig is a log on a running journal, whose lock it holds except while it commits. It is also the
// log's one subscriber.
type rig struct {
	*topiclog.Log
	t          require.TestingT
	mu         sync.Mutex
	store      *memstore.Store
	journal    *journal.Journal
	epoch      record.Epoch
	cache      *topiclog.Cache
	cacheBytes int64

	cursor     uint64
	unfinished []uint64
}

func newRig(t require.TestingT, cacheBytes int64) *rig {
	r := &rig{t: t, cacheBytes: cacheBytes}
	r.open(memstore.New())
	return r
}

func (r *rig) open(store *memstore.Store) {
	r.mu.Lock()
	r.epoch++
	r.store = store
	r.journal = journal.New(store, &r.mu, journal.Config{Confirm: storage.Synced, SyncInterval: time.Hour})
	r.cache = topiclog.NewCache(r.cacheBytes)
	r.Log = topiclog.New(r.journal, r.cache, topicID, r.epoch, r)
	r.Load()
	r.journal.Start()
}

func (r *rig) close() {
	r.journal.EndSection()
	r.mu.Unlock()
	require.NoError(r.t, r.journal.Close())
}

// commit stores and publishes all that has been done.
func (r *rig) commit(cache bool) {
	r.Seal()
	ticket, c := r.journal.Ticket(), r.journal.Confirm()
	r.mu.Unlock()
	err := c.Wait(context.Background())
	r.mu.Lock()
	require.NoError(r.t, err)
	require.False(r.t, r.Publish(ticket, cache))
}

// reopen starts again from what has been committed.
func (r *rig) reopen() {
	image := r.store.Clone()
	r.close()
	r.open(image)
}

// keysIn counts the keys of one of the topic's tables.
func (r *rig) keysIn(table keys.Table) (n int) {
	r.journal.ScanPrefix(keys.In(topicID, table), func(_, _ []byte) bool {
		n++
		return true
	})
	return n
}

func (r *rig) Cursor() uint64 { return r.cursor }

func (r *rig) FirstUnfinished(from uint64) uint64 {
	i, _ := slices.BinarySearch(r.unfinished, from)
	return slices.Concat(r.unfinished, []uint64{topiclog.Never})[i]
}

func (r *rig) Needed(ms []topiclog.Message) (needed []bool) {
	for _, m := range ms {
		needed = append(needed, slices.Contains(r.unfinished, m.Seq))
	}
	return needed
}

func (r *rig) Committed() (uint64, []int64) { return r.End().Seq, nil }

// loadMissed does what the engine does between two steps.
func (r *rig) loadMissed() {
	unlock := func() {
		r.journal.EndSection()
		r.cache.Shrink()
		r.mu.Unlock()
	}
	r.journal.Load(context.Background(), nil, r.mu.Lock, unlock)
}

// trimTo moves the start by way of retention. It keeps some messages, and all that were kept before.
func (r *rig) trimTo(to uint64, keep []uint64) {
	r.cursor, r.unfinished = to, keep
	for r.Retain(0, t0, new(clock.History)) <= t0 {
		r.loadMissed()
	}
}

func seqsOf(messages []topiclog.Message) (seqs []uint64) {
	for _, m := range messages {
		seqs = append(seqs, m.Seq)
	}
	return seqs
}

// held returns the sequence numbers of the readable messages.
func (r *rig) held() []uint64 { return seqsOf(slices.Collect(r.Between(0, topiclog.Never))) }
