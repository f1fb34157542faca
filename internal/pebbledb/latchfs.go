package pebbledb

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// latchFS hides write errors from Pebble, which would exit, panic or retry for ever. It keeps the
// first one, and from then on pretends that every change succeeds without making it, so the
// directory stays as a crash would have left it. Whoever commits must ask Err afterwards.
//
// A read error trips it too, lest Pebble take one for the end of a file, or for damage.
type latchFS struct {
	vfs.FS
	err atomic.Pointer[error]

	removed  func() // called when a file has been removed
	leftOver func() // called when a removal has to be tried again

	// serving is set once Pebble is open, and closing is closed when that is about to end.
	serving atomic.Bool
	closing <-chan struct{}

	mu      sync.Mutex
	garbage []string // the files that could not be removed
}

// Err returns the error that stopped the writes, if any.
func (l *latchFS) Err() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *latchFS) trip(err error) {
	if err != nil {
		first := err // keeps err off the heap on the path without an error
		l.err.CompareAndSwap(nil, &first)
	}
}

// change runs op unless the latch has tripped, and always reports success.
func (l *latchFS) change(op func() error) error {
	if l.Err() == nil {
		l.trip(op())
	}
	return nil
}

func (l *latchFS) create(op func() (vfs.File, error)) (vfs.File, error) {
	if l.Err() == nil {
		f, err := op()
		if err == nil {
			return latchFile{f, l}, nil
		}
		l.trip(err)
	}
	return latchFile{vfs.NewMemFile(nil), l}, nil
}

func (l *latchFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(l.PathBase(name), "marker.") {
		// Pebble creates such a file to point at a new manifest, removes the one before, and only then syncs
		// the directory. A power cut must keep none of these changes without those that came earlier.
		syncParent := func() { _ = syncDir(l, l.PathDir(name)) } // errors go to the latch
		syncParent()
		defer syncParent()
	}
	return l.create(func() (vfs.File, error) { return l.FS.Create(name, c) })
}

func (l *latchFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return l.create(func() (vfs.File, error) { return l.FS.ReuseForWrite(from, to, c) })
}

func (l *latchFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return l.create(func() (vfs.File, error) { return l.FS.OpenReadWrite(name, c, opts...) })
}

func (l *latchFS) OpenDir(name string) (vfs.File, error) {
	return l.create(func() (vfs.File, error) { return l.FS.OpenDir(name) })
}

// List hides its error as well. If pebble.Open fails late, it leaves goroutines behind that then panic.
func (l *latchFS) List(dir string) ([]string, error) {
	names, err := l.FS.List(dir)
	l.trip(err)
	return names, nil
}

func (l *latchFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, ".sst") {
		l.pauseIfFailed()
	}
	f, err := l.FS.Open(name, opts...)
	if err != nil {
		return nil, l.read(err)
	}
	return latchFile{f, l}, nil
}

// failedPause slows the work that Pebble does in the background of a store that has failed.
const failedPause = 100 * time.Millisecond

// pauseIfFailed keeps Pebble from taking a whole core. Its compactions and table statistics fail on a table that the latch
// has kept from the disk, or that the disk will not read, and it tries them again at once until it is closed.
func (l *latchFS) pauseIfFailed() {
	if l.Err() != nil && l.serving.Load() {
		select {
		case <-time.After(failedPause):
		case <-l.closing:
		}
	}
}

// read passes on the result of a read, and trips the latch if the disk is at fault.
func (l *latchFS) read(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrNotExist) {
		l.trip(err)
	}
	return err
}

func (l *latchFS) Rename(from, to string) error {
	return l.change(func() error { return l.FS.Rename(from, to) })
}

// Remove leaves a failure to retryRemovals. A file that Pebble is done with only takes space.
func (l *latchFS) Remove(name string) error {
	if l.Err() != nil {
		return nil
	}
	if err := l.FS.Remove(name); err == nil || errors.Is(err, os.ErrNotExist) {
		l.removed()
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.garbage = append(l.garbage, name)
	l.leftOver()
	return nil
}

func (l *latchFS) retryRemovals() {
	l.mu.Lock()
	names := l.garbage
	l.garbage = nil
	l.mu.Unlock()
	for _, name := range names {
		_ = l.Remove(name)
	}
}

// Lock does nothing, since the Dir has the lock.
func (*latchFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (l *latchFS) Unwrap() vfs.FS { return l.FS }

type latchFile struct {
	vfs.File
	latch *latchFS
}

func (f latchFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	return n, f.latch.read(err)
}

func (f latchFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil {
		f.latch.pauseIfFailed()
	}
	return n, f.latch.read(err)
}

func (f latchFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.latch.read(err)
}

func (f latchFile) Write(p []byte) (int, error) {
	return len(p), f.latch.change(func() error { _, err := f.File.Write(p); return err })
}

func (f latchFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.latch.change(func() error { _, err := f.File.WriteAt(p, offset); return err })
}

func (f latchFile) Sync() error     { return f.latch.change(f.File.Sync) }
func (f latchFile) SyncData() error { return f.latch.change(f.File.SyncData) }

func (f latchFile) SyncTo(length int64) (full bool, _ error) {
	err := f.latch.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

// Preallocate is only a hint, so its failure trips nothing.
func (f latchFile) Preallocate(offset, length int64) error {
	if f.latch.Err() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f latchFile) Close() error {
	f.latch.trip(f.File.Close())
	return nil
}
