package pebbledb_test

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

func TestCompactionWaitsForRoom(t *testing.T) {
	// Small values are rewritten with their tables, and large ones with their blob files.
	for name, c := range map[string]struct{ values, size, room int }{"tables": {20_000, 200, 1 << 20}, "blob files": {4000, 1024, 200 << 10}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := simdisk.New()
				disk.MemoryBytes = 8 << 20
				s, err := disk.Open()
				require.NoError(t, err)
				defer s.Close()
				load(t, s, 0, c.values, c.size)
				require.NoError(t, s.Compact(t.Context(), key(0), key(c.values)))
				before := stored(disk)
				disk.SetCapacity(disk.Size("") + int64(c.room))

				var b storage.Batch
				for i := 0; i < c.values; i += 100 {
					b.DeleteRange(key(i), key(i+40))
				}
				require.NoError(t, s.Apply(&b, storage.Synced))
				require.NoError(t, s.Compact(t.Context(), key(0), key(c.values)))
				time.Sleep(time.Minute)
				require.Zero(t, disk.Overflows())
				put(t, s, c.values, storage.Synced)
				require.Greater(t, stored(disk), before*9/10, "there was room after all")

				disk.SetCapacity(0)
				time.Sleep(time.Minute)
				require.Less(t, stored(disk), before*7/10)
			})
		})
	}
}

func TestLargeBatchIsRefusedUnlessItCanAlsoBeFlushed(t *testing.T) {
	disk := simdisk.New()
	disk.MemoryBytes = 1 << 20
	disk.SetCapacity(6 << 20)
	s, err := disk.Open()
	require.NoError(t, err)
	defer s.Close()
	var b storage.Batch
	b.Set(key(0), make([]byte, 4<<20))
	require.ErrorIs(t, s.Apply(&b, storage.Synced), syscall.ENOSPC)
	require.NoError(t, s.Reopen())
	put(t, s, 0, storage.Synced)
}
