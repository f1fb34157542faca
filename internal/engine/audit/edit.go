package audit

import (
	"bytes"
	"errors"
	"iter"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// editBytes is about how much an Editor reads or writes at a time.
const editBytes = 1 << 20

// Editor changes a store that nobody else uses, for a repair. Its reads see its changes, and it copies what it is given.
// It keeps the first error for Flush, and does nothing after that.
type Editor struct {
	Store storage.Store
	batch storage.Batch
	err   error
}

// Set gives a key a value.
func (e *Editor) Set(key, value []byte) {
	e.batch.Set(bytes.Clone(key), bytes.Clone(value))
	e.limit()
}

// Delete removes a key.
func (e *Editor) Delete(key []byte) {
	e.batch.Delete(bytes.Clone(key))
	e.limit()
}

// DeleteRange removes the keys from start up to end.
func (e *Editor) DeleteRange(start, end []byte) {
	e.batch.DeleteRange(bytes.Clone(start), bytes.Clone(end))
	e.limit()
}

// DeleteAll removes the keys under a prefix.
func (e *Editor) DeleteAll(prefix keys.Key) {
	if e.First(prefix, prefix.End()) != nil { // Needless range deletes would slow every read.
		e.DeleteRange(prefix, prefix.End())
	}
}

func (e *Editor) limit() {
	if e.batch.Size() >= editBytes {
		_ = e.Flush() // It is kept.
	}
}

// Err returns the first error.
func (e *Editor) Err() error { return e.err }

// Flush applies the changes so far, and returns the first error.
func (e *Editor) Flush() error {
	if e.err == nil && len(e.batch.Ops()) > 0 {
		e.err = e.Store.Apply(&e.batch, storage.Buffered)
	}
	e.batch.Reset()
	return e.err
}

// Get returns a key's value.
func (e *Editor) Get(key []byte) (value []byte, ok bool) {
	if e.Flush() != nil {
		return nil, false
	}
	value, err := e.Store.Get(key)
	if !errors.Is(err, storage.ErrNotFound) {
		e.err = err
	}
	return value, err == nil
}

// First returns the first key from start up to end, or nil.
func (e *Editor) First(start, end []byte) (first keys.Key) {
	if e.Flush() == nil {
		e.err = e.Store.Scan(storage.Range{Start: start, End: end}, func(key, _ []byte) bool {
			first = bytes.Clone(key)
			return false
		})
	}
	return first
}

// All yields the keys under a prefix with their values, which the caller may keep. It may change those that it has seen.
func (e *Editor) All(prefix keys.Key) iter.Seq2[keys.Key, []byte] {
	return func(yield func(keys.Key, []byte) bool) {
		for from, size := prefix, editBytes; size >= editBytes && e.Flush() == nil; {
			var page []storage.Op
			size = 0
			e.err = e.Store.Scan(storage.Range{Start: from, End: prefix.End()}, func(key, value []byte) bool {
				page = append(page, storage.Op{Key: bytes.Clone(key), Value: bytes.Clone(value)})
				size += len(key) + len(value)
				return size < editBytes
			})
			for _, op := range page {
				if !yield(op.Key, op.Value) {
					return
				}
				from = keys.Key(op.Key).Next()
			}
		}
	}
}
