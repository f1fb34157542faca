package pebbledb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Open locks dir, which must exist, and opens the store there until it is closed. It creates one if dir is empty.
func Open(disk vfs.FS, dir string, opts Options) (*Store, error) {
	locked, err := lockDir(disk, dir, opts)
	if err != nil {
		return nil, err
	}
	return locked.OpenStore()
}

func open(dir *Dir) (*DB, error) {
	d := newDB(dir)
	if err := d.open(dir.opts); err != nil {
		d.end()
		d.cancelPass()
		for _, f := range d.wal.files() {
			f.release()
		}
		if d.witness.file != nil {
			_ = d.witness.file.Close() // errors go to the latch
		}
		return nil, classify(cmp.Or(d.latch.Err(), err))
	}
	return d, nil
}

// newDB stacks the filesystems. It changes nothing on the disk.
func newDB(dir *Dir) *DB {
	d := &DB{dir: dir.path, id: dir.id, mount: dir.mount, memtableBytes: dir.opts.memtableBytes()}
	d.confirmed.Store(dir.confirmed)
	d.alive, d.end = context.WithCancel(context.Background())
	d.reclaimer = reclaimer{rewritten: make(chan struct{}, 1), turn: make(chan struct{}, 1), budget: reclaimBurst, budgetAt: time.Now()}
	d.reserve = &reserveFS{FS: dir.disk, dir: d.dir}
	if usage, err := dir.disk.GetDiskUsage(d.dir); err == nil && usage.TotalBytes > 0 {
		// Logs and reserve take some eight memtables, which must leave most of a small disk.
		d.memtableBytes = min(d.memtableBytes, max(int64(usage.TotalBytes/48), minMemtableBytes))
		d.reserve.size = 2*d.memtableBytes + d.memtableBytes/8
	}
	d.latch = &latchFS{FS: d.reserve, removed: d.refillReserve, leftOver: d.reclaimSoon, closing: d.alive.Done()}
	d.blobs = &blobFS{latchFS: d.latch}
	d.wal = &walFS{FS: d.blobs, padBytes: d.memtableBytes / 32, closed: d.logClosed, creating: func() { d.latch.trip(d.updateMarker()) }}
	d.compactions = &compactionFS{FS: d.wal, reserve: d.reserve, closing: d.alive.Done()}
	return d
}

func (d *DB) open(opts Options) error {
	d.reclaimer.turn <- struct{}{} // A pass must not begin yet.
	defer func() { <-d.reclaimer.turn }()
	m, err := d.loadMarker()
	if err != nil {
		return err
	}
	d.id, d.marked = m.id, m.batches
	last, err := readExtent(d.latch, d.dir, d.id)
	if err != nil {
		return err
	}
	found, err := d.checkHistory(m, last, opts)
	if err != nil {
		return err
	}
	d.applied = found.batch
	if confirmed := d.confirmed.Load(); d.applied < confirmed {
		return fmt.Errorf("%w: the disk has lost the last %d commits in %q, which were written but not synced",
			storage.ErrCorrupt, confirmed-d.applied, d.dir)
	}
	d.written.Store(d.applied)
	d.makeRoomToOpen(found.files)
	d.startWitness(last)
	if err := d.dropBeyondCut(); err != nil {
		return err
	}

	db, err := pebble.Open(d.dir, d.pebbleOptions(opts))
	if err != nil {
		return err
	}
	// Pebble has moved what it replayed into synced tables.
	d.synced.Store(d.applied)
	d.logClosed()
	if err := errors.Join(d.updateMarker(), d.latch.Err()); err != nil {
		return errors.Join(err, db.Close())
	}
	d.db = db
	d.latch.serving.Store(true)
	d.reclaimSoon()
	return nil
}

// loadMarker reads the marker file. A new store gets one before any other file.
func (d *DB) loadMarker() (marker, error) {
	m, err := readMarker(d.latch, d.dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if d.id != (storeID{}) && (missing || err == nil && m.id != d.id) {
		return m, fmt.Errorf("%w: the store in %q has been removed or replaced while it was in use", storage.ErrCorrupt, d.dir)
	}
	if !missing {
		return m, err
	}
	m = newMarker()
	// The directory may be new too. An unreadable parent cannot be synced, and was not made by us.
	if parent, err := d.latch.FS.OpenDir(d.latch.PathDir(d.dir)); err == nil {
		if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
			return m, err
		}
	}
	return m, errors.Join(writeMarker(d.latch, d.dir, m), d.latch.Err())
}

func (d *DB) logClosed() { d.logged.Store(d.written.Load()) }

// updateMarker makes the marker promise the synced batches of the closed log files. Pebble discards such a
// file, stamps and all, once it has flushed it, and a flush starts by creating a table. That is when
// this runs, away from the path of a commit.
func (d *DB) updateMarker() error {
	d.marking.Lock()
	defer d.marking.Unlock()
	logged := min(d.logged.Load(), d.synced.Load())
	if logged <= d.marked {
		return nil
	}
	d.marked = logged
	return writeMarker(d.latch, d.dir, marker{d.id, logged})
}
