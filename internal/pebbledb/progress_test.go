package pebbledb_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

func put(t *testing.T, s storage.Store, i int, durability storage.Durability) {
	t.Helper()
	var b storage.Batch
	b.Set(fmt.Appendf(nil, "%07d", i), value(i))
	require.NoError(t, s.Apply(&b, durability))
}

func TestMissingOrCutFileIsCorruption(t *testing.T) {
	disk := simdisk.New()
	s, err := disk.Open()
	require.NoError(t, err)
	defer s.Close()
	_, err = fill(s, 50)
	require.NoError(t, err)
	require.NoError(t, s.Compact(t.Context(), []byte("0"), []byte("1")))
	require.NoError(t, s.Reopen()) // which leaves only files that are in use
	require.NoError(t, s.Reopen())
	for i := 50; i < 100; i++ {
		put(t, s, i, storage.Synced)
	}
	killed := disk.Kill()

	for _, kind := range []string{".log", ".sst", ".blob", "MANIFEST", "marker.manifest", "marker.format", "POCKETMQ"} {
		files := slices.DeleteFunc(killed.Files(kind), func(name string) bool { return kind == "MANIFEST" && name[0] == 'm' })
		name := files[len(files)-1]
		harms := map[string]func(*simdisk.Disk) error{"removed": func(d *simdisk.Disk) error { return d.Remove(name) }}
		if !strings.HasPrefix(kind, "marker.") { // those are empty
			harms["emptied"] = func(d *simdisk.Disk) error { return d.Edit(name, func([]byte) []byte { return nil }) }
			harms["cut"] = func(d *simdisk.Disk) error {
				return d.Edit(name, func(data []byte) []byte { return data[:min(len(data)/2, 20_000)] })
			}
		}
		for how, harm := range harms {
			t.Run(kind+" "+how, func(t *testing.T) {
				damaged := killed.Kill()
				require.NoError(t, harm(damaged))
				for range 2 {
					_, err := damaged.Open()
					require.ErrorIs(t, err, storage.ErrCorrupt)
					require.ErrorContains(t, err, "pocketmq salvage")
					if kind == ".log" || kind == ".blob" {
						require.ErrorContains(t, err, kind)
					}
				}
			})
		}
	}
}

func TestLosingTheLogsWithTheirProgressFileIsCorruption(t *testing.T) {
	disk := simdisk.New()
	s, err := disk.Open()
	require.NoError(t, err)
	defer s.Close()
	put(t, s, 0, storage.Synced)
	killed := disk.Kill()
	require.NoError(t, killed.Remove(killed.Files(".commits")[0]))
	n, err := intact(killed.Kill())
	require.NoError(t, err, "the logs alone are enough")
	require.Equal(t, 1, n)

	for _, name := range killed.Files(".log") {
		require.NoError(t, killed.Remove(name))
	}
	for range 2 {
		_, err = killed.Open()
		require.ErrorIs(t, err, storage.ErrCorrupt)
	}
}

func TestPowerCutMayTakeUnsyncedCommitsButNotTheirLog(t *testing.T) {
	rng, disk := newRand(t), simdisk.New()
	s, err := disk.Open()
	require.NoError(t, err)
	defer s.Close()
	for i := range 100 {
		put(t, s, i, storage.Written)
	}
	for range 30 {
		torn := disk.Tear(rng.IntN(100), rng)
		for range 3 { // The log is gone after the first opening.
			_, err := intact(torn)
			require.NoError(t, err)
			torn = torn.Tear(rng.IntN(100), rng)
		}
	}
	killed := disk.Kill()
	require.NoError(t, killed.Remove(killed.Files(".log")[0]))
	_, err = killed.Open()
	require.ErrorIs(t, err, storage.ErrCorrupt)
}

func TestUnsyncedCommitsMustOutlastAKill(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a kill cannot be told from a power cut")
	}
	open := func(path string) (*pebbledb.Store, error) {
		return pebbledb.OpenDir(path, 0, pebbledb.Options{})
	}
	path, elsewhere := t.TempDir(), t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s, err := open(path)
		require.NoError(t, err)
		for i := range 100 {
			time.Sleep(time.Millisecond)
			put(t, s, i, storage.Written)
		}
		require.NoError(t, os.CopyFS(elsewhere, os.DirFS(path)))
		require.NoError(t, s.Close())
	})
	logs, err := filepath.Glob(filepath.Join(elsewhere, "*.log"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(logs[0], 50_000))
	entries, err := os.ReadDir(path)
	require.NoError(t, err)
	for _, entry := range entries {
		require.NoError(t, os.Remove(filepath.Join(path, entry.Name())))
	}
	require.NoError(t, os.CopyFS(path, os.DirFS(elsewhere)))

	_, err = open(path)
	require.ErrorIs(t, err, storage.ErrCorrupt)
	require.ErrorContains(t, err, "of at least 100 commits")
	s, err := open(elsewhere)
	require.NoError(t, err, "a snapshot of a disk is like a power cut")
	require.NoError(t, s.Close())
}
