// Package storage is the contract between PocketMQ and the place where it keeps its state.
//
// A store knows bytes, not messages. Package pebblestore is the default, package memstore keeps
// everything in memory, and package storagetest checks an implementation of your own.
package storage

import (
	"context"
	"errors"
)

// Errors that a store reports. Match them with [errors.Is].
var (
	// ErrNotFound is Get's answer for a key without a value.
	ErrNotFound = errors.New("key not found")
	// ErrClosed is the answer to any call after Close.
	ErrClosed = errors.New("closed")
	// ErrLocked means that another store has the same files open.
	ErrLocked = errors.New("locked")
	// ErrCorrupt means that stored data is damaged or missing.
	ErrCorrupt = errors.New("corrupt data")
	// ErrForeign means that the place holds something other than a store this release can read.
	ErrForeign = errors.New("not a PocketMQ store")
)

// Durability says what a batch has survived by the time Apply returns.
type Durability int

const (
	// Buffered batches can be read, but may be lost with the process.
	Buffered Durability = iota
	// Written batches survive the death of the process.
	Written
	// Synced batches survive a power cut.
	Synced
)

// Range selects the keys from Start up to, but not including, End. A nil bound is open.
type Range struct {
	Start, End []byte
	// Reverse visits the highest key first.
	Reverse bool
}

// Store is an ordered byte map with atomic batches. A crash keeps a prefix of the batches, which
// includes the last one whose durability covers that kind of crash.
//
// Keys are never empty. All methods are safe for concurrent use. The interface never gains a
// method: extras arrive as optional interfaces, such as [Compacter] and [SpaceReporter].
type Store interface {
	// Get returns a copy of key's value, or ErrNotFound.
	Get(key []byte) ([]byte, error)

	// Scan calls visit for each key in r, in order, until it returns false. It sees the store
	// as it was when it began, and holds up no writer. The slices are valid only during the
	// visit, which must neither change them nor call the store.
	Scan(r Range, visit func(key, value []byte) bool) error

	// Apply commits all of b or none of it, and keeps no reference to its slices. After an error
	// other than ErrClosed it is unknown which, and the store may refuse all further calls. One that
	// goes on must have settled it: the batch may neither appear nor vanish later.
	Apply(b *Batch, d Durability) error

	// Sync makes every batch applied so far survive a power cut.
	Sync() error

	// Close waits for running calls, syncs, and releases the store. Repeating it is harmless.
	Close() error
}

// Compacter is a [Store] that has to be told to give the space of deleted keys back.
type Compacter interface {
	// Compact frees what the deleted keys from start up to end still occupy. It may take long.
	Compact(ctx context.Context, start, end []byte) error
}

// Reopener is a [Store] that refuses calls after an error until it is told to recover. A broker or guard does that by
// itself. With any other store, it only reads its state again.
type Reopener interface {
	// Reopen makes the store usable again, with every batch that Apply has confirmed as Written or Synced. If some are
	// gone, it returns ErrCorrupt. Until it has succeeded, the other calls but Close may fail.
	Reopen() error
}

// SpaceReporter is a [Store] that knows how much room it has left.
type SpaceReporter interface {
	// FreeBytes returns the number of bytes that can still be written.
	FreeBytes() (int64, error)
}

// Snapshotter is a [Store] that can keep what it holds at one moment readable. A broker or guard does not need it.
type Snapshotter interface {
	// Snapshot returns a store that later batches do not change. Only read it, and close it before this one.
	Snapshot() (Store, error)
}
