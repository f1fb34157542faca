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
		return pebbledb.OpenDir(path, 0, pebbledb.Options{})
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

func TestDirStaysLockedBetweenDatabases(t *testing.T) {
	path := t.TempDir()
	s, err := pebbledb.OpenDir(path, 0, pebbledb.Options{})
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, s.Reopen())
		_, err = pebbledb.OpenDir(path, 0, pebbledb.Options{})
		require.ErrorIs(t, err, storage.ErrLocked)
	}
	marker := filepath.Join(path, pebbledb.MarkerName)
	text, err := os.ReadFile(marker)
	require.NoError(t, err)
	require.NoError(t, os.Remove(marker))
	require.ErrorIs(t, s.Reopen(), storage.ErrCorrupt)

	// No database is open now.
	require.NoError(t, os.WriteFile(marker, text, 0o600))
	_, err = pebbledb.OpenDir(path, 0, pebbledb.Options{})
	require.ErrorIs(t, err, storage.ErrLocked)
	require.NoError(t, s.Close())
}
