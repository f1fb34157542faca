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
	"iter"
	"log/slog"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const memoryBytes = 32 << 20

// Backup stores a snapshot in dir, which must be missing or empty. If it fails, it removes what it has written.
func Backup(dir string, snapshot iter.Seq2[storage.Op, error], log *slog.Logger) error {
	return createStore(dir, log, func(store storage.Store) (format []byte, _ error) {
		e := audit.Editor{Store: store}
		for op, err := range snapshot {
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
	})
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
