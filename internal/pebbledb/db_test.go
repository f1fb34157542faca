package pebbledb_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/storagetest"
)

func newRand(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func TestConformanceOnACrashableDisk(t *testing.T) {
	rng := newRand(t)
	chosen := sample.Every(2, t.Name())
	for i, memory := range []int64{1 << 20, 0} {
		if !chosen(i) {
			continue
		}
		disks := map[storage.Store]*simdisk.Disk{}
		open := func(t *testing.T, d *simdisk.Disk) storage.Store {
			d.MemoryBytes = memory
			s, err := d.Open()
			require.NoError(t, err)
			disks[s] = d
			return s
		}
		storagetest.Run(t, storagetest.Driver{
			Open:   func(t *testing.T) storage.Store { return open(t, simdisk.New()) },
			Reopen: func(t *testing.T, s storage.Store) storage.Store { return open(t, disks[s].CutPower()) },
			Kill:   func(t *testing.T, s storage.Store) storage.Store { return open(t, disks[s].Kill()) },
			CutPower: func(t *testing.T, s storage.Store) storage.Store {
				return open(t, disks[s].Tear(rng.IntN(100), rng))
			},
		})
	}
}

func value(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%07d,", i), 128) }

// fill commits up to n synced batches of 1 KiB, and returns how many were confirmed.
func fill(s storage.Store, n int) (int, error) {
	for i := range n {
		var b storage.Batch
		b.Set(fmt.Appendf(nil, "%07d", i), value(i))
		if err := s.Apply(&b, storage.Synced); err != nil {
			return i, err
		}
	}
	return n, nil
}

// intact opens the disk and counts the values of fill, up to the first that is missing or wrong.
func intact(d *simdisk.Disk) (n int, err error) {
	s, err := d.Open()
	if err != nil {
		return 0, err
	}
	err = s.Scan(storage.Range{}, func(_, v []byte) bool {
		if !bytes.Equal(v, value(n)) {
			return false
		}
		n++
		return true
	})
	return n, errors.Join(err, s.Close())
}

func TestWriteErrorFailsTheStoreAndLosesNothing(t *testing.T) {
	for _, file := range []string{".log", ".sst", ".blob", "MANIFEST", "POCKETMQ"} {
		for _, skip := range []int64{0, 1, 2, 3, 7, 20} {
			t.Run(fmt.Sprint(file, skip), func(t *testing.T) {
				disk := simdisk.New()
				disk.MemoryBytes = 1 << 20
				s, err := disk.Open()
				require.NoError(t, err)
				var seen atomic.Int64
				disk.Intercept(func(op simdisk.Op) error {
					if op.Changes() && strings.Contains(op.Path, file) && seen.Add(1) > skip {
						return syscall.ENOSPC
					}
					return nil
				})

				confirmed, err := fill(s, 20_000)
				require.ErrorIs(t, err, syscall.ENOSPC)
				_, err = s.Get([]byte("0000000"))
				require.ErrorIs(t, err, syscall.ENOSPC)
				require.NotErrorIs(t, err, storage.ErrCorrupt)
				require.NoError(t, s.Close())

				for _, after := range []*simdisk.Disk{disk.Kill(), disk.CutPower()} {
					n, err := intact(after)
					require.NoError(t, err)
					require.GreaterOrEqual(t, n, confirmed)
				}
			})
		}
	}
}

func TestDamageNeverShortensHistorySilently(t *testing.T) {
	const batches = 1000
	rng := newRand(t)
	disk := simdisk.New()
	disk.MemoryBytes = 2 << 20
	s, err := disk.Open()
	require.NoError(t, err)
	_, err = fill(s, batches)
	require.NoError(t, err)
	// Damage to the very last synced batch can pass for a torn write, so that one is a spare.
	var spare storage.Batch
	spare.Set([]byte("spare"), nil)
	require.NoError(t, s.Apply(&spare, storage.Synced))
	crashed := disk.CutPower()
	require.NoError(t, s.Close())

	for state, disk := range map[string]*simdisk.Disk{"crashed": crashed, "closed": disk} {
		for _, kind := range []string{".log", "MANIFEST", ".sst", ".blob"} {
			t.Run(state+kind, func(t *testing.T) {
				files, flips, refused := disk.Files(kind), 60, 0
				if kind == ".blob" { // all of which is in use, and slow to fail
					flips = 8
				}
				// A short run stops early, once a flip has hit data in use.
				for i := 0; i < flips && (refused == 0 || i < sample.Size(flips/12, flips)); i++ {
					damaged, name, at := disk.Kill(), files[rng.IntN(len(files))], 0
					require.NoError(t, damaged.Edit(name, func(data []byte) []byte {
						if len(data) > 0 {
							at = rng.IntN(len(data))
							data[at] ^= 1 << rng.IntN(8)
						}
						return data
					}))
					n, err := intact(damaged)
					if err == nil {
						require.Equal(t, batches, n, "byte %d of %s", at, name)
						continue
					}
					require.ErrorIs(t, err, storage.ErrCorrupt, "byte %d of %s", at, name)
					_, err = intact(damaged)
					require.ErrorIs(t, err, storage.ErrCorrupt, "second open, byte %d of %s", at, name)
					refused++
				}
				require.Positive(t, refused, "no flip hit data in use")
			})
		}
	}
}
