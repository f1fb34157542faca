package marks_test

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/storage"
)

// rig owns an index. It holds the journal's lock except while it commits.
type rig struct {
	*marks.Index
	t       require.TestingT
	mu      sync.Mutex
	store   storage.Store
	journal *journal.Journal
	now     int64
}

// unclosed lets a store outlive its journal.
type unclosed struct{ storage.Store }

func (unclosed) Close() error { return nil }

func newRig(t require.TestingT, store storage.Store, cfg marks.Config) *rig {
	r := &rig{t: t, store: store, now: 1e18}
	r.open(cfg)
	return r
}

func (r *rig) open(cfg marks.Config) {
	r.mu.Lock()
	r.journal = journal.New(unclosed{r.store}, &r.mu, journal.Config{Confirm: storage.Written, SyncInterval: 1 << 60})
	r.journal.Start()
	r.Index = marks.Open(r.journal, new(clock.History), cfg)
}

func (r *rig) close() {
	r.mu.Unlock()
	require.NoError(r.t, r.journal.Close())
}

func (r *rig) reopen(cfg marks.Config) {
	r.close()
	r.open(cfg)
}

func (r *rig) commit() {
	c := r.journal.Confirm()
	r.mu.Unlock()
	defer r.mu.Lock()
	require.NoError(r.t, c.Wait(context.Background()))
}

// settle does all maintenance that is due.
func (r *rig) settle() {
	for r.NextMaintenance(r.now) <= r.now {
		r.Maintain(r.now)
		r.commit()
	}
}

// stored counts the keys in the store.
func (r *rig) stored() (n int) {
	r.commit()
	require.NoError(r.t, r.store.Scan(storage.Range{}, func(_, _ []byte) bool { n++; return true }))
	return n
}

// key returns the nth of a series of keys that come in no order.
func key(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)*0x9e3779b97f4a7c15) }

// fill puts the keys from first up to end under owner 1.
func (r *rig) fill(first, end int, window int64) {
	for n := first; n < end; n++ {
		r.Put(1, key(n), nil, r.now, window)
	}
	r.commit()
}

func (r *rig) has(n int) bool {
	_, ok := r.Get(1, key(n), r.now)
	return ok
}

// alwaysMaybe is a false-positive rate at which the filter has one bit, so that each Get is a look-up.
const alwaysMaybe = 1 - 1e-12
