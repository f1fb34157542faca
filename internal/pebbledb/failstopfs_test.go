package pebbledb_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

func TestFailedStoreDoesNotRetryItsBackgroundWorkWithoutAPause(t *testing.T) {
	const tooMany = 1000
	for n := range int64(32) {
		// Either no table can be opened, or the new ones stay empty.
		lastTable, failsToOpen := n/2, n%2 == 0
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New()
			disk.MemoryBytes = 512 << 10
			store, err := disk.Open()
			require.NoError(t, err)
			defer store.Close()

			var created, attempts atomic.Int64
			disk.Intercept(func(op simdisk.Op) error {
				if !strings.HasSuffix(op.Path, ".sst") {
					return nil
				}
				if op.Opens() && op.Changes() {
					created.Add(1)
				}
				if created.Load() <= lastTable {
					return nil
				}
				if attempts.Add(1) > tooMany {
					time.Sleep(time.Second) // or else virtual time would never move
				}
				if failsToOpen && op.Opens() || !op.Opens() && op.Changes() {
					return op.Failure(syscall.EIO)
				}
				return nil
			})
			for i := 0; err == nil; i++ {
				var b storage.Batch
				b.Set(fmt.Append(nil, i%7), make([]byte, 8<<10))
				err = store.Apply(&b, storage.Written)
			}
			require.ErrorIs(t, err, syscall.EIO)
			time.Sleep(3 * time.Second)
			require.Less(t, attempts.Load(), int64(tooMany), "after %d tables", lastTable)
		})
	}
}
