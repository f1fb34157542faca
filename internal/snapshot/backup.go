// Package snapshot works on the whole of a broker's store, as a sequence of keys and values. It writes a backup,
// verifies that a snapshot agrees with itself, and salvages what is left of a damaged store.
//
// It never changes its source. A store that it writes gets its format version last, and so cannot be opened until it is
// whole.
package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const memoryBytes = 32 << 20

// Backup stores a snapshot in dir, which must be missing or empty. If it fails, it removes what it has written.
func Backup(dir string, snapshot iter.Seq2[storage.Op, error], log *slog.Logger) error {
	shards, stop := split(snapshot)
	defer stop()
	return createStore(dir, log, func(store storage.Store) ([]byte, error) {
		format, err := copyShard(store, shards.next)
		for n := 1; err == nil && shards.more; n++ {
			err = fillStore(layout.Shard(dir, n), log, func(store storage.Store) ([]byte, error) { return copyShard(store, shards.next) })
		}
		return format, err
	})
}

func copyShard(store storage.Store, entries iter.Seq2[storage.Op, error]) (format []byte, _ error) {
	e := audit.Editor{Store: store}
	for op, err := range entries {
		if err := cmp.Or(err, e.Err()); err != nil {
			return nil, err
		}
		if bytes.Equal(op.Key, keys.Format) {
			format = bytes.Clone(op.Value)
		} else {
			e.Set(op.Key, op.Value)
		}
	}
	if format == nil {
		return nil, fmt.Errorf("%w: the format version is missing", errs.ErrCorrupt)
	}
	return format, e.Flush()
}

// splitter divides a snapshot into its shards.
type splitter struct {
	pull func() (storage.Op, error, bool)
	more bool // another shard follows the one that has been read
}

func split(snapshot iter.Seq2[storage.Op, error]) (s *splitter, stop func()) {
	s = new(splitter)
	s.pull, stop = iter.Pull2(snapshot)
	return s, stop
}

// next yields the entries of one.
func (s *splitter) next(yield func(storage.Op, error) bool) {
	s.more = false
	for op, err, ok := s.pull(); ok; op, err, ok = s.pull() {
		s.more = err == nil && bytes.Equal(op.Key, keys.NextShard)
		if s.more || !yield(op, err) {
			return
		}
	}
}

// createStore is Backup for a function that fills the store with all but the format version, which it returns.
func createStore(dir string, log *slog.Logger, fill func(storage.Store) (format []byte, err error)) error {
	undo, err := claimDir(dir)
	if err == nil {
		err = fillStore(dir, log, fill)
	}
	if err != nil {
		return errors.Join(err, undo())
	}
	return nil
}

func fillStore(dir string, log *slog.Logger, fill func(storage.Store) ([]byte, error)) (err error) {
	store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: memoryBytes, Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	// Open takes a store without any key for a new broker's, so the first key is synced at once. The
	// format comes last: Open refuses a store that has keys, but not that one.
	var batch storage.Batch
	batch.Set(keys.Broker, nil)
	if err := store.Apply(&batch, storage.Synced); err != nil {
		return err
	}
	format, err := fill(store)
	if err != nil {
		return err
	}
	batch.Reset()
	batch.Set(keys.Format, format)
	return store.Apply(&batch, storage.Synced)
}

// claimFile is the store's lock file. Creating it first decides which of two backups into one place may write
// there, and clean up.
const claimFile = "LOCK"

// claimDir makes dir an empty directory of the caller's. Undo, which is never nil, puts back what was there.
func claimDir(dir string) (undo func() error, err error) {
	var made []string // innermost first
	claimed := false
	undo = func() (err error) {
		if claimed {
			err = emptyDir(dir)
		}
		for _, path := range made {
			_ = os.Remove(path) // fails if it was never made, or somebody else has put something there
		}
		return err
	}
	if dir == "" {
		return undo, errs.Invalid("the directory's name is empty")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return undo, errs.Invalid("%q is a file; choose an empty or new directory", dir)
	}
	for path := filepath.Clean(dir); !slices.Contains(made, path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return undo, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return undo, err
	}
	if len(entries) > 0 {
		return undo, errs.Invalid("%q holds files, such as %q; choose an empty or new directory", dir, entries[0].Name())
	}
	claim, err := os.OpenFile(filepath.Join(dir, claimFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return undo, errs.Invalid("%q is in use; choose an empty or new directory", dir)
	} else if err != nil {
		return undo, err
	}
	claimed = true
	return undo, claim.Close()
}

// emptyDir removes a store's files, the claim last.
func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	err = errors.Join(err, os.RemoveAll(layout.Parent(dir)))
	for _, entry := range entries {
		if entry.Name() != claimFile && entry.Type().IsRegular() {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(filepath.Join(dir, claimFile)))
}
