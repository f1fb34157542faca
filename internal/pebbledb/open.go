package pebbledb

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Open opens the store in dir, which must exist, and creates it there if dir is empty.
func Open(disk vfs.FS, dir string, opts Options) (*DB, error) {
	if err := refuseForeign(disk, dir); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, disk)
	if errors.As(err, new(*fs.PathError)) { // the lock file could not even be created
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %q is already open, in this process or another (%w)", storage.ErrLocked, dir, err)
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	d := &DB{dir: dir, lock: lock, latch: &latchFS{FS: disk}}
	d.blobs = &blobFS{latchFS: d.latch}
	d.wal = &walFS{FS: d.blobs, padBytes: opts.memtableBytes() / 32, closed: d.logClosed, creating: func() { d.latch.trip(d.updateMarker()) }}
	if err := d.open(opts); err != nil {
		for _, f := range d.wal.files() {
			f.release()
		}
		if latched := d.latch.Err(); latched != nil {
			err = latched
		}
		return nil, errors.Join(classify(err), lock.Close())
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
	if !errors.Is(err, fs.ErrNotExist) {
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
