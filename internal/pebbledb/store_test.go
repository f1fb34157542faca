package pebbledb_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

func write(s storage.Store, key string) error {
	var b storage.Batch
	b.Set([]byte(key), value(0))
	return s.Apply(&b, storage.Written)
}

// failAfterAnUnsyncedWrite returns a store that has confirmed the key "unsynced", and has then found the disk full.
func failAfterAnUnsyncedWrite(t *testing.T, disk *simdisk.Disk) *pebbledb.Store {
	s, err := disk.Open()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, write(s, "unsynced"))
	disk.Intercept(func(op simdisk.Op) error {
		if op.Changes() && !op.Syncs() {
			return op.Failure(syscall.ENOSPC)
		}
		return nil
	})
	require.ErrorIs(t, write(s, "refused"), syscall.ENOSPC)
	return s
}

func TestReopenMakesAFailedStoreWorkAgain(t *testing.T) {
	disk := simdisk.New()
	s := failAfterAnUnsyncedWrite(t, disk)
	require.ErrorIs(t, s.Reopen(), syscall.ENOSPC)
	disk.Intercept(nil)
	_, err := disk.Open()
	require.ErrorIs(t, err, storage.ErrLocked)

	require.NoError(t, s.Reopen())
	_, err = s.Get([]byte("unsynced"))
	require.NoError(t, err)
	require.NoError(t, write(s, "accepted"))
	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Reopen(), storage.ErrClosed)
}

func TestAStoreThatCannotBeReopenedSyncsWhatItHasConfirmed(t *testing.T) {
	disk := simdisk.New()
	s := failAfterAnUnsyncedWrite(t, disk)
	require.Error(t, s.Reopen())

	after, err := disk.CutPower().Open()
	require.NoError(t, err)
	_, err = after.Get([]byte("unsynced"))
	require.NoError(t, err)
	require.NoError(t, after.Close())
}

// An operating system may drop the pages that it has failed to write.
func TestReopenReportsUnsyncedWritesThatHaveVanished(t *testing.T) {
	disk := simdisk.New()
	s := failAfterAnUnsyncedWrite(t, disk)
	disk.Intercept(nil)
	for _, name := range disk.Files(".log") {
		require.NoError(t, disk.Edit(name, func(data []byte) []byte { return data[:max(len(data)-100, 0)] }))
	}
	require.ErrorIs(t, s.Reopen(), storage.ErrCorrupt)
}
