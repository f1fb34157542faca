// Package journal stands between in-memory state and a store. Its owner changes that state and
// records the change here in one critical section; the journal commits what has gathered as one
// batch while the next one fills. Reads see the changes that are still on their way.
//
// A failed read or write fails the journal for good, and nothing recorded since the last commit
// reaches the store. Memory therefore never has to be rolled back, and code that reads through the
// journal need not pass errors up: it sees a missing key, and its caller checks Err at the end.
package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq/storage"
)

// Ticket numbers a batch. Batches commit in order.
type Ticket uint64

// Config connects a journal to its owner. The callbacks are optional, and run with the lock held. They cannot be return
// values: the journal's own goroutine decides when a batch closes, and the owner has to act on each event within that
// critical section, before any caller who waits for the batch goes on.
type Config struct {
	// Confirm is the durability that counts as confirmed: Written or Synced.
	Confirm storage.Durability
	// SyncInterval bounds how long a batch stays written but not synced.
	SyncInterval time.Duration
	// Unstored keeps all changes in memory, and calls them confirmed. Such a journal is never started.
	Unstored bool
	// KeepStore leaves closing the store to the owner.
	KeepStore bool
	// Seal records what the owner has put off until the open batch closes.
	Seal func()
	// Confirmed reports that all batches up to this one are confirmed.
	Confirmed func(Ticket)
	// Failed reports the error that failed the journal. It runs outside any call from the owner.
	Failed func(error)
}

// Journal is guarded by its owner's lock: hold it for every method but Close.
type Journal struct {
	mu    *sync.Mutex
	store storage.Store
	cfg   Config

	open, inFlight *Commit // inFlight is nil unless a batch is being applied
	spare          storage.Batch
	reached        [storage.Synced + 1]Ticket
	pending        overlay
	recorded       int64 // the size of the batches before the open one
	probes         probes
	windows        windows
	held           []*window      // for this critical section
	scans          sync.WaitGroup // in the background
	reads          chan func()    // to the goroutine that stays for them
	gathering

	wake      chan struct{}
	stopped   chan struct{}
	syncTimer *time.Timer // set while a sync is scheduled
	started   bool
	closing   bool
	err       error
	closeErr  error // set before stopped is closed
}

// Commit is a batch that somebody may wait for.
type Commit struct {
	ticket Ticket
	batch  storage.Batch
	level  storage.Durability // Buffered until somebody demands it
	callers
	done chan struct{}
	err  error
}

// New returns a journal on store.
func New(store storage.Store, mu *sync.Mutex, cfg Config) *Journal {
	j := &Journal{mu: mu, store: store, cfg: cfg, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	j.resumed = make(chan struct{}, 1)
	j.open = j.newCommit(1)
	j.windows.points = map[string]*window{}
	return j
}

func (j *Journal) newCommit(t Ticket) *Commit {
	return &Commit{ticket: t, batch: j.spare, callers: callers{resumed: j.resumed}, done: make(chan struct{})}
}

// Start begins committing, and takes over the store. Until then the journal only reads,
// and its owner may just drop it.
func (j *Journal) Start() {
	j.started = true
	j.reads = make(chan func())
	j.scans.Go(func() {
		for read := range j.reads {
			read()
		}
	})
	go j.run()
}

// inBackground runs a read of the store on another goroutine. One stays for that, since growing a new stack to the
// depth of the store's calls costs more than most reads. The journal must not be closing or have failed.
func (j *Journal) inBackground(read func()) {
	select {
	case j.reads <- read:
	default:
		j.scans.Go(read)
	}
}

// Set records a write. The slices must not change afterwards; nor must those of the deletes.
func (j *Journal) Set(key, value []byte) { j.open.batch.Set(key, value) }

// Delete records the removal of a key.
func (j *Journal) Delete(key []byte) { j.open.batch.Delete(key) }

// DeleteRange records the removal of the keys from start up to end.
func (j *Journal) DeleteRange(start, end []byte) { j.open.batch.DeleteRange(start, end) }

// Ticket returns the number of the batch that takes what is recorded now.
func (j *Journal) Ticket() Ticket { return j.open.ticket }

// Size returns the bytes in that batch.
func (j *Journal) Size() int { return j.open.batch.Size() }

// Len returns the number of changes in that batch.
func (j *Journal) Len() int { return len(j.open.batch.Ops()) }

// Recorded returns the size of all batches so far.
func (j *Journal) Recorded() int64 { return j.recorded + int64(j.Size()) }

// Busy reports whether a commit has been demanded and is not over.
func (j *Journal) Busy() bool { return j.inFlight != nil || j.open.level != storage.Buffered }

// Demand asks that all batches up to t reach a durability. It returns the commit that will see to
// it, or nil if they already have.
func (j *Journal) Demand(t Ticket, level storage.Durability) *Commit {
	if j.reached[level] >= t || j.cfg.Unstored {
		return nil
	}
	if f := j.inFlight; f != nil && f.ticket >= t && f.level >= level {
		return f
	}
	c := j.open
	if c.level == storage.Buffered {
		j.signal()
	}
	c.level = max(c.level, level)
	return c
}

// Confirm demands that everything recorded so far be confirmed.
func (j *Journal) Confirm() *Commit { return j.Demand(j.open.ticket, j.cfg.Confirm) }

// Wait blocks until the commit is over or ctx ends. Call it without the lock. A nil commit is over.
func (c *Commit) Wait(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.block()
	defer c.resume()
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *Journal) signal() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Err returns what failed the journal, or nil.
func (j *Journal) Err() error { return j.err }

// Fail fails the journal, unless err is nil or it has failed already.
func (j *Journal) Fail(err error) {
	if j.err == nil && err != nil {
		j.err = err
		j.signal()
	}
}

// Corrupt fails the journal because the value under key makes no sense.
func (j *Journal) Corrupt(key []byte) {
	if j.probes.lenient || j.probes.misses > 0 {
		return
	}
	j.Fail(fmt.Errorf("%w: the entry at key %.24x is missing or malformed", storage.ErrCorrupt, key))
}

// Close commits and syncs what is recorded, and closes the store. It reports only its own errors.
func (j *Journal) Close() error {
	if j.cfg.Unstored {
		return j.store.Close()
	}
	j.mu.Lock()
	failed := j.err != nil
	j.closing = true
	last := j.Demand(j.open.ticket, storage.Synced)
	j.mu.Unlock()
	<-j.stopped
	if failed {
		return nil
	}
	return errors.Join(last.err, j.closeErr)
}
