package pebblestore_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
	"github.com/pocketmq/mq/storage/storagetest"
)

func open(t *testing.T, dir string) *pebblestore.Store {
	t.Helper()
	s, err := pebblestore.Open(dir, nil)
	require.NoError(t, err)
	return s
}

func TestConformance(t *testing.T) {
	dirs := map[storage.Store]string{}
	base := t.TempDir()
	storagetest.Run(t, storagetest.Driver{
		Open: func(t *testing.T) storage.Store {
			dir := filepath.Join(base, t.Name())
			s := open(t, dir)
			dirs[s] = dir
			return s
		},
		Reopen: func(t *testing.T, closed storage.Store) storage.Store { return open(t, dirs[closed]) },
	})
}

func TestOpenDirectoryIsLockedUnderAnyName(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	s := open(t, dir)
	for _, name := range []string{dir, dir + "/.", link} {
		_, err := pebblestore.Open(name, nil)
		require.ErrorIs(t, err, storage.ErrLocked, name)
	}
	require.NoError(t, s.Close())
	require.NoError(t, open(t, link).Close())
}

func TestForeignDirectoryIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "000001.log")
	require.NoError(t, os.WriteFile(file, []byte("someone's log"), 0o600))

	for _, name := range []string{dir, file} {
		_, err := pebblestore.Open(name, nil)
		require.ErrorIs(t, err, storage.ErrForeign)
		require.ErrorContains(t, err, "000001.log")
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestMarkerFile(t *testing.T) {
	for name, c := range map[string]struct {
		old, new string
		want     error
	}{
		"newer format":    {"store 1 ", "store 2 with more ", storage.ErrForeign},
		"damaged version": {"store 1 ", "store 3 ", storage.ErrCorrupt},
		"damaged":         {" 0 ", " 7 ", storage.ErrCorrupt},
		"CRLF":            {"\n", "\r\n", nil},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, open(t, dir).Close())
			path := filepath.Join(dir, "POCKETMQ")
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), c.old, c.new, 1)), 0o600))

			s, err := pebblestore.Open(dir, nil)
			require.ErrorIs(t, err, c.want)
			if err == nil {
				require.NoError(t, s.Close())
			}
		})
	}
}
