package pebbledb

import (
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// walFS separates writing Pebble's log from syncing it. Pebble hands a commit to the operating
// system only when asked to sync, so every commit asks, walFS ignores the sync itself, and the
// store calls sync when it wants a real one.
//
// A log file that Pebble has closed stays open until then too. Under load it is flushed and used again
// first, so its bytes never reach the disk. The price is that a power cut may tear any log file.
//
// It lies on a failStopFS, so writes and syncs return no errors.
type walFS struct {
	vfs.FS
	closed   func() // called when Pebble has closed a log file
	creating func() // called before any other file is created
	cut      cut
	padBytes int64 // see walFile.Write

	current atomic.Uint64 // the number of the log file that was written last

	mu   sync.Mutex
	open []*walFile // oldest first
}

// cut is where the log is made to end; see checkHistory.
type cut struct {
	path  string
	at    int64
	later []string // the paths of the files that follow
}

func isLog(name string) bool { return strings.HasSuffix(name, logSuffix) }

// sync puts everything written to the log so far on the disk.
func (w *walFS) sync() {
	for _, f := range w.files() {
		complete := f.complete.Load()
		f.sync()
		if complete {
			f.release()
		}
	}
}

// syncAfterFailure is sync for a store that has failed. What it confirmed before then must not wait for the next store,
// which may be long in coming.
func (w *walFS) syncAfterFailure() {
	for _, f := range w.files() {
		f.mu.Lock()
		if file, ok := f.File.(failStopFile); ok && !f.released {
			_ = file.File.SyncData() // The disk may be what has failed.
		}
		f.mu.Unlock()
	}
}

func (w *walFS) files() []*walFile {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.open // which is never changed in place
}

// discard lets go of a file whose commits are all in synced tables.
func (w *walFS) discard(name string) {
	for _, f := range w.files() {
		if f.name == name {
			f.release()
		}
	}
}

func (w *walFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if !isLog(name) {
		w.creating()
	}
	f, err := w.FS.Create(name, c)
	return w.adopt(name, f), err
}

func (w *walFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	w.discard(from)
	f, err := w.FS.ReuseForWrite(from, to, c)
	return w.adopt(to, f), err
}

func (w *walFS) Remove(name string) error {
	w.discard(name)
	return w.FS.Remove(name)
}

func (w *walFS) adopt(name string, f vfs.File) vfs.File {
	if !isLog(name) {
		return f
	}
	number, _, _ := wal.ParseLogFilename(w.PathBase(name))
	log := &walFile{File: f, fs: w, name: name, number: uint64(number)}
	if info, err := f.Stat(); err == nil { // else it is only padded needlessly
		log.length = info.Size()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(slices.Clip(w.open), log)
	return log
}

func (w *walFS) List(dir string) ([]string, error) {
	names, err := w.FS.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(w.cut.later, w.PathJoin(dir, name)) }), err
}

func (w *walFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := w.FS.Open(name, opts...)
	if err == nil && name == w.cut.path {
		return shortFile{f, io.LimitReader(f, w.cut.at)}, nil
	}
	return f, err
}

func (w *walFS) Unwrap() vfs.FS { return w.FS }

type walFile struct {
	vfs.File
	fs       *walFS
	name     string
	number   uint64
	complete atomic.Bool // Pebble has closed it

	length     int64 // of the file, with its padding or the rest of its previous use
	written    atomic.Int64
	smallSyncs atomic.Bool // the last sync covered little

	mu       sync.Mutex
	synced   int64
	released bool
}

// Write pads the file with zeros while syncs are small and many. One that has to record a longer file
// takes about twice as long.
func (f *walFile) Write(p []byte) (int, error) {
	f.fs.current.Store(f.number)
	end := f.written.Add(int64(len(p)))
	if end > f.length && f.smallSyncs.Load() {
		_, _ = f.File.WriteAt(make([]byte, f.fs.padBytes), end)
		f.length = end + f.fs.padBytes
	}
	return f.File.Write(p)
}

func (*walFile) Sync() error     { return nil }
func (*walFile) SyncData() error { return nil }

func (f *walFile) Close() error {
	f.complete.Store(true)
	f.fs.closed()
	return nil
}

func (f *walFile) sync() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.released {
		written := f.written.Load()
		f.smallSyncs.Store(written-f.synced < f.fs.padBytes/8)
		f.synced = written
		_ = f.File.SyncData()
	}
}

// release really closes the file.
func (f *walFile) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.released {
		return
	}
	f.released = true
	_ = f.File.Close()
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.fs.open = slices.DeleteFunc(slices.Clone(f.fs.open), func(other *walFile) bool { return other == f })
}

type shortFile struct {
	vfs.File
	head io.Reader
}

func (f shortFile) Read(p []byte) (int, error) { return f.head.Read(p) }
