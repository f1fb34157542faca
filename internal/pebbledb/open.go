package pebbledb

import (
	"errors"
	"fmt"
	"io/fs"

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
	opts := dir.opts
	d := &DB{dir: dir.path, id: dir.id, latch: &latchFS{FS: dir.disk}}
	d.confirmed.Store(dir.confirmed)
	d.blobs = &blobFS{latchFS: d.latch}
	d.wal = &walFS{FS: d.blobs, padBytes: opts.memtableBytes() / 32, closed: d.logClosed, creating: func() { d.latch.trip(d.updateMarker()) }}
	if err := d.open(opts); err != nil {
		for _, f := range d.wal.files() {
			f.release()
		}
		if latched := d.latch.Err(); latched != nil {
			err = latched
		}
		return nil, classify(err)
	}
	return d, nil
}

func (d *DB) open(opts Options) error {
	m, err := d.loadMarker()
	if err != nil {
		return err
	}
	d.id, d.marked = m.id, m.batches
	if d.applied, err = d.checkHistory(m, opts); err != nil {
		return err
	}
	if confirmed := d.confirmed.Load(); d.applied < confirmed {
		return fmt.Errorf("%w: the disk has lost the last %d commits in %q, which were written but not synced; opening it anew goes on without them",
			storage.ErrCorrupt, confirmed-d.applied, d.dir)
	}
	if err := d.dropBeyondCut(); err != nil {
		return err
	}
	d.written.Store(d.applied)

	if d.db, err = pebble.Open(d.dir, d.pebbleOptions(opts)); err != nil {
		return err
	}
	// Pebble has moved what it replayed into synced tables.
	d.synced.Store(d.applied)
	d.logClosed()
	if err := errors.Join(d.updateMarker(), d.latch.Err()); err != nil {
		return errors.Join(err, d.db.Close())
	}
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
