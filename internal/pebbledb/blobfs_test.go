package pebbledb_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

// Pebble rewrites a blob file that is mostly garbage, on a goroutine of its own.
func TestBlobFileIsRewrittenUnlessItIsDamaged(t *testing.T) {
	for name, want := range map[string]error{"intact": nil, "damaged": storage.ErrCorrupt} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := simdisk.New()
				s, err := disk.Open()
				require.NoError(t, err)
				_, err = fill(s, 500)
				require.NoError(t, err)
				require.NoError(t, s.Compact(t.Context(), []byte("0"), []byte("1")))
				require.NoError(t, s.Close())
				blobs := disk.Files(".blob")
				require.Len(t, blobs, 1)
				if want != nil {
					require.NoError(t, disk.Edit(blobs[0], func(data []byte) []byte { data[500] ^= 1; return data }))
				}

				s, err = disk.Open()
				require.NoError(t, err)
				defer s.Close()
				time.Sleep(time.Hour)
				var b storage.Batch
				for i := 10; i < 500; i++ {
					b.Delete(fmt.Appendf(nil, "%07d", i))
				}
				require.NoError(t, s.Apply(&b, storage.Synced))
				_ = s.Compact(t.Context(), []byte("0"), []byte("1")) // may end before the rewrite does
				time.Sleep(time.Hour)

				require.ErrorIs(t, s.Sync(), want)
				if want == nil {
					require.NotContains(t, disk.Files(".blob"), blobs[0])
					got, err := s.Get([]byte("0000009"))
					require.NoError(t, err)
					require.Equal(t, value(9), got)
				}
			})
		})
	}
}
