package pebbledb

import (
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// FreeBytes implements storage.SpaceReporter. It leaves out what is owed to the reserve.
func (d *DB) FreeBytes() (int64, error) {
	free, err := d.reserve.available()
	return max(free-d.reserve.missing(), 0), err
}

// admit refuses a batch that the reserve for opening would not cover, unless it fits into both the log and a table.
func (d *DB) admit(size int64) error {
	if size > d.memtableBytes/2 && d.reserve.below(2*size-d.reserve.held(&d.reserve.writing)) {
		return &fs.PathError{Op: "write", Path: d.dir, Err: syscall.ENOSPC}
	}
	return nil
}

// makeRoomToOpen gives up the reserve if the disk is nearly full, and removes the tables and blob files that are not in
// use, such as those of the flush that filled it. Pebble would remove them only after a flush of its own.
func (d *DB) makeRoomToOpen(inUse map[string]bool) {
	if !d.reserve.below(2 * d.reserve.size) {
		d.reserve.refill()
		return
	}
	d.reserve.release(openingReserve, &d.reserve.opening)
	d.reserve.release(writingReserve, &d.reserve.writing)
	names, _ := d.latch.List(d.dir) // errors go to the latch
	for _, name := range names {
		if strings.HasPrefix(name, manifestPrefix) { // A power cut must not bring back a version that uses those files.
			f, _ := d.latch.OpenReadWrite(d.latch.PathJoin(d.dir, name), vfs.WriteCategoryUnspecified)
			_, _ = f.Sync(), f.Close()
		}
	}
	_ = syncDir(d.latch, d.dir)
	for _, name := range names {
		if (strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, blobSuffix)) && !inUse[name] {
			_ = d.latch.Remove(d.latch.PathJoin(d.dir, name))
		}
	}
}

// errNoRoom ends a compaction that would fill the disk. The store goes on, and Pebble tries again later.
var errNoRoom = errors.New("the disk has too little room for a compaction")

const (
	// noRoomPause keeps Pebble from repeating such a compaction at once.
	noRoomPause = time.Second
	// roomCheckBytes is how much a compaction writes between two looks at the free space.
	roomCheckBytes = 64 << 10
)

// compactionFS stops a compaction before it has used up the disk. A compaction has to leave room for some flushes or,
// since only compactions give space back, at least as much as it has taken. There is one at a time.
type compactionFS struct {
	vfs.FS
	reserve *reserveFS
	closing <-chan struct{}

	taken   atomic.Int64 // by the running compaction
	stopped atomic.Bool  // the last one was
	stalled atomic.Bool  // Commits wait for a compaction, so it is better to fail than to put it off.
}

func (c *compactionFS) begin() { c.taken.Store(0) }

func (c *compactionFS) stallBegins(info pebble.WriteStallBeginInfo) {
	c.stalled.Store(strings.Contains(info.Reason, "L0"))
}

func (c *compactionFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category != "pebble-compaction" && category != "pebble-blob-file-rewrite" {
		return c.FS.Create(name, category)
	}
	if c.stopped.Swap(false) {
		select {
		case <-time.After(noRoomPause):
		case <-c.closing:
		}
	}
	f, err := c.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return &compactionFile{File: f, fs: c, name: name}, nil
}

func (c *compactionFS) Unwrap() vfs.FS { return c.FS }

// take reports whether the running compaction may write n more bytes.
func (c *compactionFS) take(n int64) bool {
	r := c.reserve
	keep := min(c.taken.Add(n), 2*r.size)
	return c.stalled.Load() || !r.below(n+keep-r.held(&r.writing))
}

type compactionFile struct {
	vfs.File
	fs      *compactionFS
	name    string
	credit  int64 // what may be written before the next look
	stopped bool
}

func (f *compactionFile) Write(p []byte) (int, error) {
	f.credit -= int64(len(p))
	if f.credit < 0 && !f.stopped {
		if f.fs.take(roomCheckBytes - f.credit) {
			f.credit = roomCheckBytes
		} else {
			f.stop()
		}
	}
	if f.stopped {
		return 0, errNoRoom
	}
	return f.File.Write(p)
}

// stop gives the file's space back, which Pebble does not do after every failure.
func (f *compactionFile) stop() {
	f.stopped = true
	f.fs.stopped.Store(true)
	_ = f.File.Close() // errors go to the latch
	_ = f.fs.Remove(f.name)
	f.File = vfs.NewMemFile(nil)
}
