package pebbledb

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/storage"
)

// Store is a directory with the DB that is open in it. Reopen replaces a DB that has failed, under the same lock.
type Store struct {
	db atomic.Pointer[DB] // It is a closed one after Reopen has failed.

	mu  sync.Mutex // guards dir
	dir *Dir
}

// OpenStore opens the store, which then owns the directory. If it fails, it closes the directory.
func (dir *Dir) OpenStore() (*Store, error) {
	d, err := dir.Open()
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s := &Store{dir: dir}
	s.db.Store(d)
	return s, nil
}

func (s *Store) Reopen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.db.Load()
	_ = old.Close() // Opening finds out whether anything is missing.
	s.dir.confirmed = old.confirmed.Load()
	d, err := s.dir.Open()
	if err != nil {
		return err
	}
	s.db.Store(d)
	return nil
}

func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.db.Load().Close(), s.dir.Close())
}

func (s *Store) Get(key []byte) ([]byte, error) { return s.db.Load().Get(key) }

func (s *Store) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return s.db.Load().Scan(r, visit)
}

func (s *Store) Apply(b *storage.Batch, d storage.Durability) error { return s.db.Load().Apply(b, d) }

func (s *Store) Sync() error { return s.db.Load().Sync() }

func (s *Store) Compact(ctx context.Context, start, end []byte) error {
	return s.db.Load().Compact(ctx, start, end)
}

func (s *Store) FreeBytes() (int64, error) { return s.db.Load().FreeBytes() }

func (s *Store) Snapshot() (storage.Store, error) { return s.db.Load().Snapshot() }
