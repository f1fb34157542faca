package pebbledb

import (
	"os"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// latchFS hides write errors from Pebble, which would exit, panic or retry for ever. It keeps the
// first one, and from then on pretends that every change succeeds without making it, so the
// directory stays as a crash would have left it. Whoever commits must ask Err afterwards.
type latchFS struct {
	vfs.FS
	err atomic.Pointer[error]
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
	return l.create(func() (vfs.File, error) { return l.FS.Create(name, c) })
}

func (l *latchFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return l.create(func() (vfs.File, error) { return l.FS.ReuseForWrite(from, to, c) })
}

func (l *latchFS) OpenDir(name string) (vfs.File, error) {
	f, err := l.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return latchFile{f, l}, nil
}

func (l *latchFS) Rename(from, to string) error {
	return l.change(func() error { return l.FS.Rename(from, to) })
}

func (l *latchFS) Remove(name string) error {
	return l.change(func() error {
		if err := l.FS.Remove(name); !os.IsNotExist(err) {
			return err
		}
		return nil
	})
}

func (l *latchFS) Unwrap() vfs.FS { return l.FS }

type latchFile struct {
	vfs.File
	latch *latchFS
}

func (f latchFile) Write(p []byte) (int, error) {
	return len(p), f.latch.change(func() error { _, err := f.File.Write(p); return err })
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
