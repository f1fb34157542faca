// Package backup copies a snapshot of a broker into a new store, which cannot be opened until it is whole.
package backup

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"log/slog"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const (
	memoryBytes = 32 << 20
	batchBytes  = 1 << 20
)

// Write stores a snapshot in dir, which must be missing or empty. If it fails, it removes what it has written.
func Write(dir string, snapshot iter.Seq2[storage.Op, error], log *slog.Logger) error {
	undo, err := claimDir(dir)
	if err == nil {
		err = fill(dir, snapshot, log)
	}
	if err != nil {
		return errors.Join(err, undo())
	}
	return nil
}

func fill(dir string, snapshot iter.Seq2[storage.Op, error], log *slog.Logger) (err error) {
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
	batch.Reset()
	var format []byte
	for op, err := range snapshot {
		if err != nil {
			return err
		}
		if bytes.Equal(op.Key, keys.Format) {
			format = bytes.Clone(op.Value)
			continue
		}
		if batch.Set(bytes.Clone(op.Key), bytes.Clone(op.Value)); batch.Size() >= batchBytes {
			if err := store.Apply(&batch, storage.Buffered); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	if format == nil {
		return fmt.Errorf("%w: the format version is missing", errs.ErrCorrupt)
	}
	batch.Set(keys.Format, format)
	return store.Apply(&batch, storage.Synced)
}
