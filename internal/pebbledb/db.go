// Package pebbledb makes Pebble keep the storage contract, on any of Pebble's filesystems. It is
// the inside of package pebblestore, kept apart so that tests can run it on a simulated disk
// without a Pebble type in a public signature.
//
// Left alone, Pebble exits or hangs on a write error (see failstopfs.go), keeps unsynced commits in
// the process's memory (walfs.go), may take damage for the end of its history (history.go, progress.go),
// panics on a damaged blob file (blobfs.go), cannot open on a full disk (reservefs.go), fills one with
// compactions (compactionfs.go), and keeps deleted data while it is idle (reclaim.go).
//
// Invariants:
//   - Batches are numbered from 1 and commit in that order. A store opens only with an unbroken run of them, which
//     reaches at least as far as its marker and progress files promise.
//   - Those two files promise a batch only after the fact.
//   - After the first error of the disk nothing more is written, and every call returns that error.
//   - A store that is refused as damaged is left unchanged.
//   - Only internals.go relies on what Pebble does not document.
package pebbledb

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/storage"
)

// userPrefix starts each of the caller's keys, which leaves room for historyKey.
const userPrefix = 'u'

// database is one run of Pebble in the directory of a Store.
type database struct {
	dir           string
	id            storeID
	mount         uint64 // see mountID
	memtableBytes int64

	// Each of these filesystems lies on the next, and Pebble on the first.
	compactions *compactionFS
	wal         *walFS
	blobs       *blobFS
	failStop    *failStopFS
	reserve     *reserveFS

	progress  progressFile
	reclaimer reclaimer
	life      context.Context //nolint:containedctx // It ends the work in the background when Close begins.
	end       context.CancelFunc

	// inUse is held shared by every call, because Pebble panics when it is used after Close.
	inUse sync.RWMutex
	db    *pebble.DB // nil once closed

	commit   sync.Mutex    // makes batches commit in the order of their numbers
	applied  uint64        // number of the last batch, under commit
	buffered bool          // a batch may not have left the process, under commit
	large    bool          // a batch has been larger than a memtable, under commit
	written  atomic.Uint64 // number of the last batch known to be in a file
	synced   atomic.Uint64 // number of a batch known to be on the disk
	logged   atomic.Uint64 // number of a batch in a log file that has been closed
	// confirmed is the number of a batch that Apply has reported as written or synced. The next database must have it.
	confirmed atomic.Uint64

	marking sync.Mutex
	marked  uint64 // what the marker file promises, under marking
}

// use runs op unless the store is closed or has failed. The error that has stopped the store takes precedence over
// op's own: after it, Pebble believes in writes that never happened, and what it reports is noise.
func (d *database) use(op func() error) error {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	if d.db == nil {
		return storage.ErrClosed
	}
	if err := d.failStop.Err(); err != nil {
		return classify(err)
	}
	err := op()
	if failure := d.failStop.Err(); failure != nil {
		return classify(failure)
	}
	return classify(err)
}

// classify makes damage match storage.ErrCorrupt, and adds the way out.
func classify(err error) error {
	const wayOut = "restore a backup, or copy what is left with 'pocketmq salvage'"
	switch {
	case errors.Is(err, storage.ErrCorrupt):
		return fmt.Errorf("%w; %s", err, wayOut)
	case pebble.IsCorruptionError(err):
		return fmt.Errorf("%w: %w; %s", storage.ErrCorrupt, err, wayOut)
	}
	return err
}

func (d *database) path(name string) string { return d.failStop.PathJoin(d.dir, name) }

func userKey(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), userPrefix), key...)
}

func (d *database) Apply(b *storage.Batch, durability storage.Durability) error {
	var written uint64
	err := d.use(func() error {
		err := d.write(b, durability)
		written = d.written.Load()
		switch {
		case err != nil:
		case durability == storage.Synced:
			d.sync()
		case durability == storage.Written:
			d.noteProgress()
		}
		return err
	})
	if err == nil {
		d.confirmed.Store(written) // A racing call may lower it, which only promises less.
	}
	return err
}

func (d *database) sync() {
	upTo := d.written.Load()
	d.wal.sync()
	d.synced.Store(upTo) // a racing sync may lower it, which only promises less
	d.noteProgress()
}

func (d *database) write(b *storage.Batch, durability storage.Durability) error {
	d.commit.Lock()
	defer d.commit.Unlock()
	if len(b.Ops()) == 0 && !d.buffered {
		return nil
	}
	if err := d.admit(int64(b.Size())); err != nil {
		return err
	}
	if err := d.awaitFlush(int64(b.Size())); err != nil {
		return err
	}
	// Growing by steps would leave as much garbage again.
	size := b.Size() + maxOpOverhead*len(b.Ops()) + 2*stampSize
	batch := d.db.NewBatch(pebble.WithInitialSizeBytes(size), pebble.WithMaxRetainedSizeBytes(4<<20))
	defer batch.Close()
	deletes := false
	for _, op := range b.Ops() {
		deletes = deletes || op.Kind != storage.OpSet
		if err := add(batch, op); err != nil {
			return err
		}
	}
	d.applied++
	var buf [stampSize]byte
	stamp := stamp{id: d.id, batch: d.applied, count: 1, synced: d.synced.Load()}
	if err := batch.Merge(historyKey, stamp.appendTo(buf[:0]), nil); err != nil {
		return err
	}
	if deletes {
		defer d.noteDelete()
	}
	d.buffered = durability == storage.Buffered
	if d.buffered {
		return batch.Commit(pebble.NoSync)
	}
	err := batch.Commit(pebble.Sync) // walFS turns this into a plain write
	d.written.Store(d.applied)
	return err
}

// awaitFlush keeps Pebble from holding two batches that are larger than a memtable. It holds each until it is flushed, and
// by itself would wait for that only when it has copied the next.
func (d *database) awaitFlush(size int64) error {
	switch {
	case size <= d.memtableBytes:
		return nil
	case d.large:
		return d.flush(context.Background())
	}
	d.large = true
	return nil
}

// maxOpOverhead is what a change takes in Pebble's batch beside its key and value: a kind, two lengths and two prefixes.
const maxOpOverhead = 1 + 2*binary.MaxVarintLen32 + 2

// add copies op straight into the batch, prefixing its keys on the way.
func add(batch *pebble.Batch, op storage.Op) error {
	var slot *pebble.DeferredBatchOp
	switch op.Kind {
	case storage.OpSet:
		slot = batch.SetDeferred(1+len(op.Key), len(op.Value))
		copy(slot.Value, op.Value)
	case storage.OpDelete:
		slot = batch.DeleteDeferred(1 + len(op.Key))
	default:
		return batch.DeleteRange(userKey(op.Key), userKey(op.Value), nil)
	}
	slot.Key[0] = userPrefix
	copy(slot.Key[1:], op.Key)
	return slot.Finish()
}

// Close reports a failure only if no earlier call could have.
func (d *database) Close() error {
	d.end()
	d.cancelReclaim()
	d.inUse.Lock()
	defer d.inUse.Unlock()
	if d.db == nil {
		return nil
	}
	failed := d.failStop.Err() != nil
	if failed {
		d.wal.syncAfterFailure()
	}
	err := errors.Join(d.write(&storage.Batch{}, storage.Written), d.db.Close())
	d.sync()
	err = errors.Join(err, d.updateMarker(), d.progress.file.Close(), d.failStop.Err())
	d.failStop.retryRemovals()
	d.refillReserve()
	d.db = nil
	if failed {
		return nil
	}
	return err
}
