package mq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const (
	backupMemoryBytes = 32 << 20
	backupBatchBytes  = 1 << 20
	// backupClaim is the store's lock file. Creating it first decides which of two backups into one
	// place may write there, and clean up.
	backupClaim = "LOCK"
)

// Backup copies a snapshot of the broker, which goes on working meanwhile, into dir. The snapshot holds all
// that was confirmed before the call. To restore it, [Open] dir: the broker starts as it would after a crash.
//
// Dir must be missing or empty; anything else is an [ErrInvalid], and is left alone. A backup that fails, or
// is ended by ctx or [Broker.Close], removes what it has written. If the process dies instead, Open refuses
// the part that was copied.
func (b *Broker) Backup(ctx context.Context, dir string) error {
	if err := cmp.Or(ctx.Err(), b.Err()); err != nil {
		return during("back up", err)
	}
	undo, err := claimDir(dir)
	if err == nil {
		err = b.copyTo(ctx, dir)
	}
	if err != nil {
		return during("back up", errors.Join(err, undo()))
	}
	return nil
}

func (b *Broker) copyTo(ctx context.Context, dir string) (err error) {
	store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: backupMemoryBytes, Logger: b.log})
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
	for op, err := range b.backend.Export(ctx) {
		if err != nil {
			return err
		}
		if bytes.Equal(op.Key, keys.Format) {
			format = bytes.Clone(op.Value)
			continue
		}
		if batch.Set(bytes.Clone(op.Key), bytes.Clone(op.Value)); batch.Size() >= backupBatchBytes {
			if err := store.Apply(&batch, storage.Buffered); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	if format == nil {
		return fmt.Errorf("%w: the format version is missing", ErrCorrupt)
	}
	batch.Set(keys.Format, format)
	return store.Apply(&batch, storage.Synced)
}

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
		return undo, invalid("the directory's name is empty")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return undo, invalid("%q is a file; choose an empty or new directory", dir)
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
		return undo, invalid("%q holds files, such as %q; choose an empty or new directory", dir, entries[0].Name())
	}
	claim, err := os.OpenFile(filepath.Join(dir, backupClaim), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return undo, invalid("%q is in use; choose an empty or new directory", dir)
	} else if err != nil {
		return undo, err
	}
	claimed = true
	return undo, claim.Close()
}

// emptyDir removes a store's files, the claim last.
func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != backupClaim && entry.Type().IsRegular() {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(filepath.Join(dir, backupClaim)))
}
