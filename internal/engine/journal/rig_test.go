package journal_test

import (
	"context"
	"errors"
	"sync"
	"testing/synctest"
	"time"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const syncInterval = time.Second

var errDisk = errors.New("the disk is broken")

// rig is a running journal, and the store under it. Its lock is the journal's, and guards its fields.
type rig struct {
	sync.Mutex
	journal *journal.Journal
	data    *memstore.Store

	gate    chan struct{} // if set, Apply takes from it before it applies, and again before it returns
	applied []storage.Durability
	syncs   int
	closes  int
	broken  string // the store's method that fails; set only while all is at rest

	confirmed journal.Ticket
	failures  []error
}

func newRig(confirm storage.Durability, seal func(*journal.Journal)) *rig {
	r := &rig{data: memstore.New()}
	cfg := journal.Config{
		Confirm: confirm, SyncInterval: syncInterval,
		Confirmed: func(t journal.Ticket) { r.confirmed = t },
		Failed:    func(err error) { r.failures = append(r.failures, err) },
	}
	if seal != nil {
		cfg.Seal = func() { seal(r.journal) }
	}
	r.journal = journal.New(r, &r.Mutex, cfg)
	r.journal.Start()
	return r
}

// do runs f under the lock, and lets all that it set off come to rest.
func (r *rig) do(f func(j *journal.Journal)) {
	r.locked(func() { f(r.journal) })
	synctest.Wait()
}

func (r *rig) locked(f func()) {
	r.Lock()
	defer r.Unlock()
	f()
}

// set records a key, and demands a durability for it.
func (r *rig) set(key string, level storage.Durability) (c *journal.Commit) {
	r.do(func(j *journal.Journal) {
		j.Set([]byte(key), nil)
		c = j.Demand(j.Ticket(), level)
	})
	return c
}

// stored returns the keys that have reached the store.
func (r *rig) stored() (keys []string) {
	err := r.data.Scan(storage.Range{}, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	})
	if err != nil {
		panic(err)
	}
	return keys
}

func wait(c *journal.Commit) error { return c.Wait(context.Background()) }

func (r *rig) Get(key []byte) ([]byte, error) {
	if r.broken == "Get" {
		return nil, errDisk
	}
	return r.data.Get(key)
}

func (r *rig) Scan(keys storage.Range, visit func(key, value []byte) bool) error {
	if r.broken == "Scan" {
		return errDisk
	}
	return r.data.Scan(keys, visit)
}

func (r *rig) Apply(b *storage.Batch, d storage.Durability) error {
	var gate chan struct{}
	r.locked(func() {
		gate = r.gate
		r.applied = append(r.applied, d)
	})
	if gate != nil {
		<-gate
		defer func() { <-gate }()
	}
	if r.broken == "Apply" {
		return errDisk
	}
	return r.data.Apply(b, d)
}

func (r *rig) Sync() error {
	r.Lock()
	defer r.Unlock()
	r.syncs++
	if r.broken == "Sync" {
		return errDisk
	}
	return nil
}

// Close keeps the data, so that a test can look at it.
func (r *rig) Close() error {
	r.locked(func() { r.closes++ })
	return nil
}
