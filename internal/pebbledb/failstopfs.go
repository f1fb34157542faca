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

// failStopFS hides write errors from Pebble, which would exit, panic or retry for ever. It keeps the
// first one, and from then on pretends that every change succeeds without making it, so the
// directory stays as a crash would have left it. Whoever commits must ask Err afterwards.
//
// A read error fails the store too, lest Pebble take one for the end of a file, or for damage.
type failStopFS struct {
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
func (s *failStopFS) Err() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *failStopFS) fail(err error) {
	if err != nil {
		first := err // keeps err off the heap on the path without an error
		s.err.CompareAndSwap(nil, &first)
	}
}

// change runs op unless the store has failed, and always reports success.
func (s *failStopFS) change(op func() error) error {
	if s.Err() == nil {
		s.fail(op())
	}
	return nil
}

func (s *failStopFS) create(op func() (vfs.File, error)) (vfs.File, error) {
	if s.Err() == nil {
		f, err := op()
		if err == nil {
			return failStopFile{f, s}, nil
		}
		s.fail(err)
	}
	return failStopFile{vfs.NewMemFile(nil), s}, nil
}

func (s *failStopFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(s.PathBase(name), pointerPrefix) {
		// Pebble creates such a file to point at a new manifest, removes the one before, and only then syncs
		// the directory. A power cut must keep none of these changes without those that came earlier.
		syncParent := func() { _ = syncDir(s, s.PathDir(name)) } // failStopFS keeps any error
		syncParent()
		defer syncParent()
	}
	return s.create(func() (vfs.File, error) { return s.FS.Create(name, c) })
}

func (s *failStopFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return s.create(func() (vfs.File, error) { return s.FS.ReuseForWrite(from, to, c) })
}

func (s *failStopFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return s.create(func() (vfs.File, error) { return s.FS.OpenReadWrite(name, c, opts...) })
}

func (s *failStopFS) OpenDir(name string) (vfs.File, error) {
	return s.create(func() (vfs.File, error) { return s.FS.OpenDir(name) })
}

// List hides its error as well. If pebble.Open fails late, it leaves goroutines behind that then panic.
func (s *failStopFS) List(dir string) ([]string, error) {
	names, err := s.FS.List(dir)
	s.fail(err)
	return names, nil
}

func (s *failStopFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, tableSuffix) {
		s.pauseIfFailed()
	}
	f, err := s.FS.Open(name, opts...)
	if err != nil {
		return nil, s.read(err)
	}
	return failStopFile{f, s}, nil
}

// failedPause slows the work that Pebble does in the background of a store that has failed.
const failedPause = 100 * time.Millisecond

// pauseIfFailed keeps Pebble from taking a whole core. Its compactions and table statistics fail on a table that failStopFS
// has kept from the disk, or that the disk will not read, and it tries them again at once until it is closed.
func (s *failStopFS) pauseIfFailed() {
	if s.Err() != nil && s.serving.Load() {
		select {
		case <-time.After(failedPause):
		case <-s.closing:
		}
	}
}

// read passes on the result of a read, and fails the store if the disk is at fault.
func (s *failStopFS) read(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrNotExist) {
		s.fail(err)
	}
	return err
}

func (s *failStopFS) Rename(from, to string) error {
	return s.change(func() error { return s.FS.Rename(from, to) })
}

// Remove leaves a failure to retryRemovals. A file that Pebble is done with only takes space.
func (s *failStopFS) Remove(name string) error {
	if s.Err() != nil {
		return nil
	}
	if err := s.FS.Remove(name); err == nil || errors.Is(err, os.ErrNotExist) {
		s.removed()
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.garbage = append(s.garbage, name)
	s.leftOver()
	return nil
}

func (s *failStopFS) retryRemovals() {
	s.mu.Lock()
	names := s.garbage
	s.garbage = nil
	s.mu.Unlock()
	for _, name := range names {
		_ = s.Remove(name)
	}
}

// Lock does nothing, since the Store has the lock.
func (*failStopFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (s *failStopFS) Unwrap() vfs.FS { return s.FS }

type failStopFile struct {
	vfs.File
	failStop *failStopFS
}

func (f failStopFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	return n, f.failStop.read(err)
}

func (f failStopFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil {
		f.failStop.pauseIfFailed()
	}
	return n, f.failStop.read(err)
}

func (f failStopFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.failStop.read(err)
}

func (f failStopFile) Write(p []byte) (int, error) {
	return len(p), f.failStop.change(func() error { _, err := f.File.Write(p); return err })
}

func (f failStopFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.failStop.change(func() error { _, err := f.File.WriteAt(p, offset); return err })
}

func (f failStopFile) Sync() error     { return f.failStop.change(f.File.Sync) }
func (f failStopFile) SyncData() error { return f.failStop.change(f.File.SyncData) }

func (f failStopFile) SyncTo(length int64) (full bool, _ error) {
	err := f.failStop.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

// Preallocate is only a hint, so its failure stops nothing.
func (f failStopFile) Preallocate(offset, length int64) error {
	if f.failStop.Err() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f failStopFile) Close() error {
	f.failStop.fail(f.File.Close())
	return nil
}
