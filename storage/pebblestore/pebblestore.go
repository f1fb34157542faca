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
	db, err := pebbledb.OpenDir(dir, o.WaitForLock, pebbledb.Options{MemoryBytes: o.MemoryBytes, Logger: cmp.Or(o.Logger, slog.Default())})
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
}

// Get returns a copy of the value of key, or [storage.ErrNotFound].
func (s *Store) Get(key []byte) ([]byte, error) { return s.db.Get(key) }

// Scan visits the keys of r in order, until visit returns false. The slices are valid only during each call.
func (s *Store) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return s.db.Scan(r, visit)
}

// Apply makes all the changes of b or none, and returns once they are as durable as d asks.
func (s *Store) Apply(b *storage.Batch, d storage.Durability) error { return s.db.Apply(b, d) }

// Sync puts all that has been applied on the disk.
func (s *Store) Sync() error { return s.db.Sync() }

// Compact gives back the space of the deleted keys from start up to end, as far as the disk has room for the work.
func (s *Store) Compact(ctx context.Context, start, end []byte) error {
	return s.db.Compact(ctx, start, end)
}

// FreeBytes returns the free space of the disk, less what the reserve lacks.
func (s *Store) FreeBytes() (int64, error) { return s.db.FreeBytes() }

// Snapshot returns a read-only view of the store as it is now, which the caller closes.
func (s *Store) Snapshot() (storage.Store, error) { return s.db.Snapshot() }

// Reopen replaces a store that has failed with what its files hold. The directory stays locked meanwhile.
func (s *Store) Reopen() error { return s.db.Reopen() }

// Close syncs the store and unlocks the directory. Repeating it is harmless.
func (s *Store) Close() error { return s.db.Close() }
