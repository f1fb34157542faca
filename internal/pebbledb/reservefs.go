package pebbledb

import (
	"errors"
	"io/fs"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The reserve is two empty files with space allocated to them.
const (
	// openingReserve is given up only to open the store, which flushes the log before it can remove it.
	openingReserve = "RESERVE.open"
	// writingReserve is given up when a write finds the disk full, so that deletes can still be stored.
	writingReserve = "RESERVE.write"
)

// reserveFS keeps some of the disk back. Failures to do so are ignored, since the store works without a reserve.
type reserveFS struct {
	vfs.FS
	disk vfs.FS // for the reserve's own files, since FS holds up every write while a part is released
	dir  string
	size int64 // of each part; zero if the filesystem cannot tell its free space

	mu               sync.Mutex
	opening, writing atomic.Bool // the part is held
}

// available returns the free space of the filesystem. One that cannot tell has no limit.
func (r *reserveFS) available() (int64, error) {
	usage, err := r.GetDiskUsage(r.dir)
	if errors.Is(err, vfs.ErrUnsupported) {
		return math.MaxInt64, nil
	}
	return int64(min(usage.AvailBytes, math.MaxInt64)), err
}

// below reports whether the free space is known to be less than n.
func (r *reserveFS) below(n int64) bool {
	free, err := r.available()
	return err == nil && free < n
}

// held returns the size of a part, if it is there.
func (r *reserveFS) held(part *atomic.Bool) int64 {
	if part.Load() {
		return r.size
	}
	return 0
}

// missing returns how much of the free space is owed to the reserve.
func (r *reserveFS) missing() int64 { return 2*r.size - r.held(&r.opening) - r.held(&r.writing) }

// refill takes the parts that are missing, as far as that leaves room to write.
func (r *reserveFS) refill() {
	if r.missing() == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.opening.Load() && !r.below(r.size+r.size/4) {
		r.opening.Store(r.allocate(openingReserve))
	}
	if r.opening.Load() && !r.writing.Load() && !r.below(2*r.size) {
		r.writing.Store(r.allocate(writingReserve))
	}
}

func (r *reserveFS) allocate(name string) bool {
	f, err := r.disk.OpenReadWrite(r.PathJoin(r.dir, name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return false
	}
	err = f.Preallocate(0, r.size)
	_ = f.Close()
	return err == nil || errors.Is(err, errors.ErrUnsupported)
}

func (r *reserveFS) release(name string, part *atomic.Bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.disk.Remove(r.PathJoin(r.dir, name))
	part.Store(false)
}

// newReserveFS returns a filesystem that gives up the reserve for writing when a write finds the disk full, and then
// repeats the write.
func newReserveFS(disk vfs.FS, dir string, size int64) *reserveFS {
	r := &reserveFS{FS: disk, disk: disk, dir: dir, size: size}
	if size > 0 {
		r.FS = vfs.OnDiskFull(disk, func() { r.release(writingReserve, &r.writing) })
	}
	return r
}

func (r *reserveFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return r.wrap(r.FS.Create(name, c))
}

func (r *reserveFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return r.wrap(r.FS.ReuseForWrite(from, to, c))
}

func (r *reserveFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return r.wrap(r.FS.OpenReadWrite(name, c, opts...))
}

func (r *reserveFS) wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return reserveFile{f, r}, nil
}

func (r *reserveFS) Unwrap() vfs.FS { return r.FS }

type reserveFile struct {
	vfs.File
	fs *reserveFS
}

// Preallocate only makes a log faster, so it does nothing when space is short.
func (f reserveFile) Preallocate(offset, length int64) error {
	if f.fs.below(length + 2*f.fs.size) {
		return nil
	}
	return f.File.Preallocate(offset, length)
}

// refillReserve takes back what the reserve has given up, unless the store has failed.
func (d *database) refillReserve() {
	if d.failStop.Err() == nil {
		d.reserve.refill()
	}
}

// FreeBytes leaves out what is owed to the reserve.
func (d *database) FreeBytes() (int64, error) {
	free, err := d.reserve.available()
	return max(free-d.reserve.missing(), 0), err
}

// admit refuses a batch that the reserve for opening would not cover, unless it fits into both the log and a table.
func (d *database) admit(size int64) error {
	if size > d.memtableBytes/2 && d.reserve.below(2*size-d.reserve.held(&d.reserve.writing)) {
		return &fs.PathError{Op: "write", Path: d.dir, Err: syscall.ENOSPC}
	}
	return nil
}

// makeRoomToOpen gives up the reserve if the disk is nearly full, and removes the tables and blob files that are not in
// use, such as those of the flush that filled it. Pebble would remove them only after a flush of its own.
func (d *database) makeRoomToOpen(inUse map[string]bool) {
	if !d.reserve.below(2 * d.reserve.size) {
		d.reserve.refill()
		return
	}
	d.reserve.release(openingReserve, &d.reserve.opening)
	d.reserve.release(writingReserve, &d.reserve.writing)
	names, _ := d.failStop.List(d.dir) // failStopFS keeps any error
	for _, name := range names {
		if strings.HasPrefix(name, manifestPrefix) { // A power cut must not bring back a version that uses those files.
			f, _ := d.failStop.OpenReadWrite(d.path(name), vfs.WriteCategoryUnspecified)
			_ = f.Sync()
			_ = f.Close()
		}
	}
	_ = syncDir(d.failStop, d.dir)
	for _, name := range names {
		if (strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, blobSuffix)) && !inUse[name] {
			_ = d.failStop.Remove(d.path(name))
		}
	}
}
