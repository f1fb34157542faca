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

	"github.com/pocketmq/mq/internal/simdisk"
	"github.com/pocketmq/mq/storage"
)

func TestFailedStoreDoesNotRetryCompactionsWithoutAPause(t *testing.T) {
	const tooMany = 1000
	for lastTable := range int64(16) {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New()
			disk.MemoryBytes = 512 << 10
			store, err := disk.Open()
			require.NoError(t, err)
			defer store.Close()

			var created, attempts atomic.Int64
			disk.Intercept(func(op simdisk.Op) error {
				if !op.Opens() || !strings.HasSuffix(op.Path, ".sst") {
					return nil
				}
				if op.Changes() {
					created.Add(1)
				}
				if created.Load() <= lastTable {
					return nil
				}
				if attempts.Add(1) > tooMany {
					time.Sleep(time.Second) // or else virtual time would never move
				}
				return op.Failure(syscall.EMFILE)
			})
			for i := 0; err == nil; i++ {
				var b storage.Batch
				b.Set(fmt.Append(nil, i%7), make([]byte, 8<<10))
				err = store.Apply(&b, storage.Written)
			}
			require.ErrorIs(t, err, syscall.EMFILE)
			time.Sleep(10 * time.Second)
			require.Less(t, attempts.Load(), int64(tooMany), "after %d tables", lastTable)
		})
	}
}
