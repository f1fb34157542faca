package pebbledb

import (
	"io"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// walFS separates writing Pebble's log from syncing it. Pebble hands a commit to the operating
// system only when asked to sync, so every commit asks, walFS ignores the sync itself, and the
// store calls sync when it wants a real one.
//
// It lies on a latchFS, so writes and syncs return no errors.
type walFS struct {
	vfs.FS
	closed   func() // called when a log file has been synced and closed
	creating func() // called before any other file is created

	// The log file tornName reads as if it ended at tornAt. See checkHistory.
	tornName string
	tornAt   int64

	mu      sync.Mutex
	current vfs.File
}

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

// sync puts everything written to the log so far on the disk.
func (w *walFS) sync() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil {
		_ = w.current.SyncData()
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
	f, err := w.FS.ReuseForWrite(from, to, c)
	return w.adopt(to, f), err
}

func (w *walFS) adopt(name string, f vfs.File) vfs.File {
	if !isLog(name) {
		return f
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = f
	return walFile{f, w}
}

func (w *walFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := w.FS.Open(name, opts...)
	if err == nil && name == w.tornName {
		return shortFile{f, io.LimitReader(f, w.tornAt)}, nil
	}
	return f, err
}

func (w *walFS) Unwrap() vfs.FS { return w.FS }

type walFile struct {
	vfs.File
	fs *walFS
}

func (walFile) Sync() error     { return nil }
func (walFile) SyncData() error { return nil }

// Close really syncs. Pebble closes a log before it starts the next, so only the newest can be torn.
func (f walFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	_ = f.File.SyncData()
	f.fs.current = nil
	f.fs.closed()
	return f.File.Close()
}

type shortFile struct {
	vfs.File
	head io.Reader
}

func (f shortFile) Read(p []byte) (int, error) { return f.head.Read(p) }
