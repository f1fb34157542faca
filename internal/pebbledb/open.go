package pebbledb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/storage"
)

// openDatabase makes a newly opened database the current one. It changes nothing in s if it fails.
func (s *Store) openDatabase() error {
	d := newDatabase(s)
	if err := d.open(s.opts); err != nil {
		d.end()
		d.cancelReclaim()
		for _, f := range d.wal.files() {
			f.release()
		}
		if d.progress.file != nil {
			_ = d.progress.file.Close() // failStopFS keeps any error
		}
		return classify(cmp.Or(d.failStop.Err(), err))
	}
	s.db.Store(d)
	return nil
}

// newDatabase stacks the filesystems. It changes nothing on the disk.
func newDatabase(s *Store) *database {
	d := &database{dir: s.path, mount: s.mount, memtableBytes: s.opts.memtableBytes()}
	if previous := s.db.Load(); previous != nil {
		d.id = previous.id
		d.confirmed.Store(previous.confirmed.Load())
	}
	d.life, d.end = context.WithCancel(context.Background())
	d.reclaimer = reclaimer{rewritten: make(chan struct{}, 1), turn: make(chan struct{}, 1), budget: reclaimBurst, budgetAt: time.Now()}
	var reserveBytes int64
	if usage, err := s.disk.GetDiskUsage(d.dir); err == nil && usage.TotalBytes > 0 {
		// Logs and reserve take some eight memtables, which must leave most of a small disk.
		d.memtableBytes = min(d.memtableBytes, max(int64(usage.TotalBytes/48), minMemtableBytes))
		reserveBytes = 2*d.memtableBytes + d.memtableBytes/8
	}
	d.reserve = newReserveFS(s.disk, d.dir, reserveBytes)
	d.failStop = &failStopFS{FS: d.reserve, removed: d.refillReserve, leftOver: d.scheduleReclaim, closing: d.life.Done()}
	d.blobs = &blobFS{failStopFS: d.failStop}
	d.wal = &walFS{FS: d.blobs, padBytes: d.memtableBytes / 32, closed: d.logClosed, creating: func() { d.failStop.fail(d.updateMarker()) }}
	d.compactions = &compactionFS{FS: d.wal, reserve: d.reserve, closing: d.life.Done()}
	return d
}

func (d *database) open(opts Options) error {
	d.reclaimer.turn <- struct{}{} // A pass must not begin yet.
	defer func() { <-d.reclaimer.turn }()
	m, err := d.loadMarker()
	if err != nil {
		return err
	}
	d.id, d.marked = m.id, m.batches
	last, err := readProgress(d.failStop, d.dir, d.id)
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
	d.startProgress(last)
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
	if err := errors.Join(d.updateMarker(), d.failStop.Err()); err != nil {
		return errors.Join(err, db.Close())
	}
	d.db = db
	d.failStop.serving.Store(true)
	d.scheduleReclaim()
	return nil
}

// loadMarker reads the marker file. A new store gets one before any other file.
func (d *database) loadMarker() (marker, error) {
	m, err := readMarker(d.failStop, d.dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if d.id != (storeID{}) && (missing || err == nil && m.id != d.id) {
		return m, fmt.Errorf("%w: the store in %q has been removed or replaced while it was in use", storage.ErrCorrupt, d.dir)
	}
	if !missing {
		return m, err
	}
	m = newMarker()
	// The directory may be new too. An unreadable parent cannot be synced, and was not made by us.
	if parent, err := d.failStop.FS.OpenDir(d.failStop.PathDir(d.dir)); err == nil {
		if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
			return m, err
		}
	}
	return m, errors.Join(writeMarker(d.failStop, d.dir, m), d.failStop.Err())
}

func (d *database) logClosed() { d.logged.Store(d.written.Load()) }

// updateMarker makes the marker promise the synced batches of the closed log files. Pebble discards such a
// file, stamps and all, once it has flushed it, and a flush starts by creating a table. That is when
// this runs, away from the path of a commit.
func (d *database) updateMarker() error {
	d.marking.Lock()
	defer d.marking.Unlock()
	logged := min(d.logged.Load(), d.synced.Load())
	if logged <= d.marked {
		return nil
	}
	d.marked = logged
	return writeMarker(d.failStop, d.dir, marker{d.id, logged})
}
