package pebbledb_test

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

func key(i int) []byte { return fmt.Appendf(nil, "%07d", i) }

// load stores values of a size under the keys from one number up to another.
func load(t *testing.T, s storage.Store, from, to, size int) {
	t.Helper()
	var b storage.Batch
	for i := from; i < to; i++ {
		b.Set(key(i), value(i)[:size])
		if b.Size() > 16<<10 || i == to-1 {
			require.NoError(t, s.Apply(&b, storage.Written))
			b.Reset()
		}
	}
}

// stored returns the size of the tables and blob files.
func stored(disk *simdisk.Disk) int64 {
	synctest.Wait()
	return disk.Size(".sst") + disk.Size(".blob")
}

func TestDeletedDataGivesItsSpaceBack(t *testing.T) {
	// Most values stay, and each blob file of the others keeps a few.
	const kept, all, step = 6000, 9000, 100
	deletes := map[string]func(b *storage.Batch, from, to int){
		"ranges": func(b *storage.Batch, from, to int) { b.DeleteRange(key(from), key(to)) },
		"points": func(b *storage.Batch, from, to int) {
			for i := from; i < to; i++ {
				b.Delete(key(i))
			}
		},
	}
	for how, remove := range deletes {
		for _, size := range []int{200, 1024} {
			chosen := sample.Every(2, fmt.Sprint(t.Name(), how, size))
			for i, then := range []string{"compact", "idle", "restart", "snapshot"} {
				if !chosen(i) {
					continue
				}
				t.Run(fmt.Sprint(how, " ", size, " ", then), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						disk := simdisk.New()
						disk.MemoryBytes = 8 << 20
						s, err := disk.Open()
						require.NoError(t, err)
						defer func() { require.NoError(t, s.Close()) }()
						load(t, s, 0, all, size)
						require.NoError(t, s.Compact(t.Context(), key(0), key(all)))
						time.Sleep(time.Hour)
						before := stored(disk)
						snapshot, err := s.Snapshot()
						require.NoError(t, err)
						if then == "snapshot" {
							defer snapshot.Close()
						} else {
							require.NoError(t, snapshot.Close())
						}
						var b storage.Batch
						for i := kept; i < all; i += step {
							remove(&b, i+1, i+step)
						}
						require.NoError(t, s.Apply(&b, storage.Synced))

						switch then {
						case "compact":
							require.NoError(t, s.Compact(t.Context(), key(kept), key(all)))
						case "restart":
							disk = disk.CutPower()
							require.NoError(t, s.Close())
							s, err = disk.Open()
							require.NoError(t, err)
						case "snapshot":
							time.Sleep(time.Hour)
							require.NoError(t, snapshot.Close())
						}
						if then != "compact" {
							time.Sleep(45 * time.Second)
						}
						require.Less(t, stored(disk), before*73/100)
						got, err := s.Get(key(all - step))
						require.NoError(t, err)
						require.Equal(t, value(all - step)[:size], got)

						time.Sleep(time.Minute)
						disk.Intercept(func(op simdisk.Op) error {
							t.Errorf("an idle store has touched %s", op.Path)
							return nil
						})
						time.Sleep(time.Hour)
						disk.Intercept(nil)
					})
				})
			}
		}
	}
}

func TestFailedRemovalIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		s, err := disk.Open()
		require.NoError(t, err)
		defer s.Close()
		load(t, s, 0, 1000, 1024)
		require.NoError(t, s.Compact(t.Context(), key(0), key(1000)))
		var failures atomic.Int64
		disk.Intercept(func(op simdisk.Op) error {
			if op.Removes() {
				failures.Add(1)
				return op.Failure(syscall.EIO)
			}
			return nil
		})
		var b storage.Batch
		b.DeleteRange(key(0), key(1000))
		require.NoError(t, s.Apply(&b, storage.Synced))
		time.Sleep(time.Hour)
		require.Positive(t, failures.Load())
		require.NotEmpty(t, disk.Files(".blob"))
		require.NoError(t, s.Sync())

		disk.Intercept(nil)
		time.Sleep(time.Minute)
		require.Empty(t, disk.Files(".blob"))
	})
}
