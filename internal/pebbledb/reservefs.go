package pebbledb

import (
	"errors"
	"math"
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
	f, err := r.FS.OpenReadWrite(r.PathJoin(r.dir, name), vfs.WriteCategoryUnspecified)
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
	_ = r.FS.Remove(r.PathJoin(r.dir, name))
	part.Store(false)
}

// withRoom runs op, and once more if it has found the disk full and there was a reserve to give up.
func (r *reserveFS) withRoom(op func() error) error {
	held := r.writing.Load()
	err := op()
	if !held || !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	r.release(writingReserve, &r.writing)
	return op()
}

func (r *reserveFS) Create(name string, c vfs.DiskWriteCategory) (f vfs.File, err error) {
	err = r.withRoom(func() error {
		f, err = r.FS.Create(name, c)
		return err
	})
	return r.wrap(f, err)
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

func (f reserveFile) Write(p []byte) (written int, err error) {
	err = f.fs.withRoom(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (f reserveFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.fs.withRoom(func() error {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}

// Preallocate only makes a log faster, so it does nothing when space is short.
func (f reserveFile) Preallocate(offset, length int64) error {
	if f.fs.below(length + 2*f.fs.size) {
		return nil
	}
	return f.File.Preallocate(offset, length)
}
