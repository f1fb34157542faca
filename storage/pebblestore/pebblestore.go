// Package pebblestore is the default [storage.Store], on CockroachDB's Pebble.
//
// It never exits, panics or hangs on a disk error: the first failed write makes every later call
// return that error until Reopen, and the files stay as a crash would have left them. Damage that
// would shorten the stored history is reported as [storage.ErrCorrupt], and so is a missing file.
//
// It gives the space of deleted keys back by itself. On Linux it keeps a reserve, so that it can be
// opened, and can delete, on a disk that is full.
package pebblestore

import (
	"cmp"
	"context"
	"log/slog"
	"time"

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
type Store struct{ db *pebbledb.Store }

var (
	_ storage.Store         = (*Store)(nil)
	_ storage.Compacter     = (*Store)(nil)
	_ storage.SpaceReporter = (*Store)(nil)
	_ storage.Reopener      = (*Store)(nil)
	_ storage.Snapshotter   = (*Store)(nil)
)

// Open opens the store in dir, creating it if dir is missing or empty. It returns
// [storage.ErrLocked] if the store is still open elsewhere after WaitForLock, and [storage.ErrForeign]
// if dir holds other files, which it leaves alone.
func Open(dir string, opts *Options) (*Store, error) {
	o := *cmp.Or(opts, &Options{})
	locked, err := pebbledb.LockDir(dir, o.WaitForLock, pebbledb.Options{MemoryBytes: o.MemoryBytes, Logger: cmp.Or(o.Logger, slog.Default())})
	if err != nil {
		return nil, err
	}
	db, err := locked.OpenStore()
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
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

// Reopen implements [storage.Reopener]. The directory stays locked meanwhile.
func (s *Store) Reopen() error { return s.db.Reopen() }

// Close implements [storage.Store].
func (s *Store) Close() error { return s.db.Close() }
