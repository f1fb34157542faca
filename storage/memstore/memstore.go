// Package memstore is a [storage.Store] in memory, for tests and for queues that need not outlive
// their process. It uses no file and no goroutine.
package memstore

import (
	"bytes"
	"sync"

	"github.com/google/btree"

	"github.com/pocketmq/mq/storage"
)

// Store is an ordered byte map in memory. Every durability means the same to it.
type Store struct {
	mu   sync.Mutex
	tree *btree.BTreeG[pair] // nil once closed
}

type pair struct{ key, value []byte }

// New returns an empty store.
func New() *Store {
	return &Store{tree: btree.NewG(16, func(a, b pair) bool { return bytes.Compare(a.key, b.key) < 0 })}
}

// Clone returns an independent store with the same contents, in constant time. Opening the clone
// of a store that is in use is like restarting after a crash. The clone of a closed store is closed.
func (s *Store) Clone() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree == nil {
		return &Store{}
	}
	return &Store{tree: s.tree.Clone()}
}

// Snapshot returns a clone, or [storage.ErrClosed].
func (s *Store) Snapshot() (storage.Store, error) {
	if clone := s.Clone(); clone.tree != nil {
		return clone, nil
	}
	return nil, storage.ErrClosed
}

// Get returns a copy of the value of key, or [storage.ErrNotFound].
func (s *Store) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree == nil {
		return nil, storage.ErrClosed
	}
	p, ok := s.tree.Get(pair{key: key})
	if !ok {
		return nil, storage.ErrNotFound
	}
	return bytes.Clone(p.value), nil
}

// Scan visits the keys of r in order, until visit returns false. The slices are valid only during each call.
func (s *Store) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	tree := s.Clone().tree
	if tree == nil {
		return storage.ErrClosed
	}
	belowEnd := func(p pair) bool { return r.End == nil || bytes.Compare(p.key, r.End) < 0 }
	backward := func(p pair) bool {
		return !belowEnd(p) || bytes.Compare(p.key, r.Start) >= 0 && visit(p.key, p.value)
	}
	switch {
	case !r.Reverse:
		tree.AscendGreaterOrEqual(pair{key: r.Start}, func(p pair) bool { return belowEnd(p) && visit(p.key, p.value) })
	case r.End == nil:
		tree.Descend(backward)
	default:
		tree.DescendLessOrEqual(pair{key: r.End}, backward)
	}
	return nil
}

// Apply makes all the changes of b at once. The durability has no effect.
func (s *Store) Apply(b *storage.Batch, _ storage.Durability) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree == nil {
		return storage.ErrClosed
	}
	for _, op := range b.Ops() {
		switch op.Kind {
		case storage.OpSet:
			both := bytes.Join([][]byte{op.Key, op.Value}, nil)
			s.tree.ReplaceOrInsert(pair{both[:len(op.Key):len(op.Key)], both[len(op.Key):]})
		case storage.OpDelete:
			s.tree.Delete(pair{key: op.Key})
		case storage.OpDeleteRange:
			s.deleteRange(op.Key, op.Value)
		}
	}
	return nil
}

func (s *Store) deleteRange(start, end []byte) {
	var doomed []pair
	s.tree.AscendRange(pair{key: start}, pair{key: end}, func(p pair) bool {
		doomed = append(doomed, p)
		return true
	})
	for _, p := range doomed {
		s.tree.Delete(p)
	}
}

// Sync has nothing to write, and only reports whether the store is closed.
func (s *Store) Sync() error { return s.Apply(&storage.Batch{}, storage.Synced) }

// Close discards the contents.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree = nil
	return nil
}
