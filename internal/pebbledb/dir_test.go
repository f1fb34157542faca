package pebbledb_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
)

// lockers open a store with this package's lock, and with the one of Pebble that format 1's release takes.
var lockers = map[string]func(path string) (*pebbledb.Store, error){
	"ours": func(path string) (*pebbledb.Store, error) {
		dir, err := pebbledb.LockDir(path, 0, pebbledb.Options{})
		if err != nil {
			return nil, err
		}
		return dir.OpenStore()
	},
	"pebble": func(path string) (*pebbledb.Store, error) {
		return pebbledb.Open(vfs.Default, path, pebbledb.Options{})
	},
}

func TestLockExcludesOtherProcesses(t *testing.T) {
	if path := os.Getenv("LOCKED_DIR"); path != "" {
		_, err := lockers[os.Getenv("LOCKER")](path)
		require.ErrorIs(t, err, storage.ErrLocked)
		return
	}
	if runtime.GOOS == "windows" {
		t.Skip("the lock file can be neither read nor removed")
	}
	nothing := func(string) error { return nil }
	copyDir := func(path string) error { return os.CopyFS(t.TempDir(), os.DirFS(path)) }
	removeLock := func(path string) error { return os.Remove(filepath.Join(path, "LOCK")) }
	for name, c := range map[string]struct {
		holder, other string
		meanwhile     func(path string) error
	}{
		"after a copy":                {"ours", "ours", copyDir},
		"without the file":            {"ours", "ours", removeLock},
		"older release, after a copy": {"ours", "pebble", copyDir},
		"held by an older release":    {"pebble", "ours", nothing},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir()
			s, err := lockers[c.holder](path)
			require.NoError(t, err)
			require.NoError(t, c.meanwhile(path))
			other := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLockExcludesOtherProcesses$")
			other.Env = append(os.Environ(), "LOCKED_DIR="+path, "LOCKER="+c.other)
			out, err := other.CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.NoError(t, s.Close())
		})
	}
}

func TestDirStaysLockedBetweenStores(t *testing.T) {
	path := t.TempDir()
	dir, err := pebbledb.LockDir(path, 0, pebbledb.Options{})
	require.NoError(t, err)
	for range 2 {
		s, err := dir.Open()
		require.NoError(t, err)
		require.NoError(t, s.Close())
		_, err = pebbledb.LockDir(path, 0, pebbledb.Options{})
		require.ErrorIs(t, err, storage.ErrLocked)
	}
	require.NoError(t, os.Remove(filepath.Join(path, pebbledb.MarkerName())))
	_, err = dir.Open()
	require.ErrorIs(t, err, storage.ErrCorrupt)
	require.NoError(t, dir.Close())
}
