package pebbledb

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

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
	c.stalled.Store(awaitsCompaction(info))
}

func (c *compactionFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !isCompaction(category) {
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
	fs        *compactionFS
	name      string
	unchecked int64 // what may be written before the next look
	stopped   bool
}

func (f *compactionFile) Write(p []byte) (int, error) {
	f.unchecked -= int64(len(p))
	if f.unchecked < 0 && !f.stopped {
		if f.fs.take(roomCheckBytes - f.unchecked) {
			f.unchecked = roomCheckBytes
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
	_ = f.File.Close() // failStopFS keeps any error
	_ = f.fs.Remove(f.name)
	f.File = vfs.NewMemFile(nil)
}
