package pebbledb

import (
	"bytes"
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/storage"
)

func (d *database) Get(key []byte) (value []byte, err error) {
	err = d.use(func() (err error) {
		value, err = get(d.db, key)
		return err
	})
	return value, err
}

func (d *database) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return d.use(func() error { return scan(d.db, r, visit) })
}

func get(from pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := from.Get(userKey(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, storage.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

func scan(from pebble.Reader, r storage.Range, visit func(key, value []byte) bool) (err error) {
	bounds := pebble.IterOptions{LowerBound: userKey(r.Start), UpperBound: []byte{userPrefix + 1}}
	if r.End != nil {
		bounds.UpperBound = userKey(r.End)
	}
	if bytes.Compare(bounds.LowerBound, bounds.UpperBound) >= 0 {
		return nil
	}
	it, err := from.NewIter(&bounds)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := it.Close(); err == nil {
			err = closeErr
		}
	}()
	first, next := it.First, it.Next
	if r.Reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		value, err := it.ValueAndErr()
		if err != nil || !visit(it.Key()[1:], value) {
			return err
		}
	}
	return nil
}

func (d *database) Snapshot() (storage.Store, error) {
	s := &snapshot{db: d}
	return s, d.use(func() error {
		s.at = d.db.NewSnapshot()
		return nil
	})
}

type snapshot struct {
	db    *database
	inUse sync.RWMutex
	at    *pebble.Snapshot // nil once closed
}

func (s *snapshot) use(op func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.at == nil {
		return storage.ErrClosed
	}
	return s.db.use(op)
}

func (s *snapshot) Get(key []byte) (value []byte, err error) {
	err = s.use(func() (err error) {
		value, err = get(s.at, key)
		return err
	})
	return value, err
}

func (s *snapshot) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	return s.use(func() error { return scan(s.at, r, visit) })
}

func (*snapshot) Apply(*storage.Batch, storage.Durability) error { return errors.ErrUnsupported }
func (*snapshot) Sync() error                                    { return nil }

func (s *snapshot) Close() (err error) {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	s.db.inUse.RLock()
	defer s.db.inUse.RUnlock()
	if s.at != nil && s.db.db != nil {
		err = s.at.Close()
	}
	s.at = nil
	return err
}
