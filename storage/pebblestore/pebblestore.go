// Package pebblestore is the default [storage.Store], on CockroachDB's Pebble.
//
// It never exits, panics or hangs on a disk error: the first failed write makes every later call
// return that error, and the files stay as a crash would have left them. Damage that would shorten
// the stored history is reported as [storage.ErrCorrupt].
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
)

// Options configures a store. Nil and zero mean the default.
type Options struct {
	// MemoryBytes bounds the block cache and the write buffers together. The default is 112 MiB, and
	// less than 512 KiB counts as that.
	MemoryBytes int64
	// Logger receives Pebble's background errors. The default is [slog.Default].
	Logger *slog.Logger
	// WaitForLock is how long Open waits while the store is open elsewhere. By default it does not wait.
	WaitForLock time.Duration
}

// Store is a directory of Pebble files, which one Store at a time may have open.
type Store struct{ db *pebbledb.DB }

var (
	_ storage.Store         = (*Store)(nil)
	_ storage.Compacter     = (*Store)(nil)
	_ storage.SpaceReporter = (*Store)(nil)
	_ storage.Snapshotter   = (*Store)(nil)
)

// Open opens the store in dir, creating it if dir is missing or empty. It returns
// [storage.ErrLocked] if the store is still open elsewhere after WaitForLock, and [storage.ErrForeign]
// if dir holds other files, which it leaves alone.
func Open(dir string, opts *Options) (*Store, error) {
	o := *cmp.Or(opts, &Options{})
	o.Logger = cmp.Or(o.Logger, slog.Default())
	path, err := resolve(dir)
	if err != nil {
		return nil, err
	}
	db, err := openWhenFree(path, o)
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
}

// lockRetry is the pause between two tries at the lock, for which there is no portable way to wait.
const lockRetry = 20 * time.Millisecond

func openWhenFree(path string, o Options) (*pebbledb.DB, error) {
	began := time.Now()
	for tries := 0; ; tries++ {
		db, err := pebbledb.Open(vfs.Default, path, pebbledb.Options{MemoryBytes: o.MemoryBytes, Logger: o.Logger})
		if !errors.Is(err, storage.ErrLocked) {
			return db, err
		}
		left := o.WaitForLock - time.Since(began)
		switch {
		case o.WaitForLock <= 0:
			return nil, err
		case left <= 0:
			return nil, fmt.Errorf("after waiting for %v: %w", o.WaitForLock, err)
		case tries == 0:
			o.Logger.Info("waiting for the directory, which is open elsewhere", "dir", path, "limit", o.WaitForLock)
		}
		time.Sleep(min(left, lockRetry))
	}
}

// resolve creates dir and returns its one true name. A process can take a POSIX file lock twice, so
// Pebble tells the stores of one process apart by their paths.
func resolve(dir string) (string, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%w: %q is a file, not a directory", storage.ErrForeign, dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// Get implements [storage.Store].
func (s *Store) Get(key []byte) ([]byte, error) { return s.db.Get(key) }

// Scan implements [storage.Store].
func (s *Store) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return s.db.Scan(r, visit)
}

// Apply implements [storage.Store].
func (s *Store) Apply(b *storage.Batch, d storage.Durability) error { return s.db.Apply(b, d) }

// Sync implements [storage.Store].
func (s *Store) Sync() error { return s.db.Sync() }

// Compact implements [storage.Compacter].
func (s *Store) Compact(ctx context.Context, start, end []byte) error {
	return s.db.Compact(ctx, start, end)
}

// FreeBytes implements [storage.SpaceReporter].
func (s *Store) FreeBytes() (int64, error) { return s.db.FreeBytes() }

// Snapshot implements [storage.Snapshotter].
func (s *Store) Snapshot() (storage.Store, error) { return s.db.Snapshot() }

// Close implements [storage.Store].
func (s *Store) Close() error { return s.db.Close() }
