package suite_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
	"github.com/pocketmq/mq/storage/pebblestore"
)

func TestOpenRefusesBadOptions(t *testing.T) {
	t.Parallel()
	for _, bad := range []struct {
		field string
		opts  mq.Options
	}{
		{"Flush", mq.Options{Flush: -1}},
		{"Flush", mq.Options{Flush: mq.FlushAsync + 1}},
		{"MaxBodyBytes", mq.Options{MaxBodyBytes: -1}},
		{"MaxBodyBytes", mq.Options{MaxBodyBytes: 64<<20 + 1}},
		{"MemoryBytes", mq.Options{MemoryBytes: -1}},
		{"MemoryBytes", mq.Options{MemoryBytes: 1<<20 - 1}},
	} {
		dir := filepath.Join(t.TempDir(), "data")
		for _, err := range []error{errorOf(mq.Open(dir, &bad.opts)), errorOf(mq.OpenStore(memstore.New(), &bad.opts))} {
			require.ErrorIs(t, err, mq.ErrInvalid, "%+v", bad.opts)
			require.ErrorContains(t, err, bad.field)
		}
		require.NoDirExists(t, dir)
	}
}

func TestOpenAcceptsOptionsAtTheirLimits(t *testing.T) {
	suiteWith(t, mq.Options{Flush: mq.FlushAsync, MaxBodyBytes: 64 << 20, MemoryBytes: 1 << 20}, func(t *testing.T, r *rig) {
		r.send("a")
		r.restart()
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
	})
}

func TestOpenNeedsAPlace(t *testing.T) {
	t.Parallel()
	_, err := mq.Open("", nil)
	require.ErrorIs(t, err, mq.ErrInvalid)
	require.ErrorContains(t, err, "memstore")
	require.ErrorIs(t, errorOf(mq.OpenStore(nil, nil)), mq.ErrInvalid)
}

func TestOpenCreatesMissingDirectories(t *testing.T) {
	bubble(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "var", "lib", "queue")
		newRig(t, dirSite(dir), mq.Options{})
		require.DirExists(t, dir)
	})
}

func TestDirectoryIsLockedUntilClose(t *testing.T) {
	bubble(t, func(t *testing.T) {
		dir := t.TempDir()
		r := newRig(t, dirSite(dir), mq.Options{})
		r.send("before")
		_, err := mq.Open(dir, nil)
		require.ErrorIs(t, err, mq.ErrLocked)
		require.ErrorContains(t, err, filepath.Base(dir))

		r.send("after")
		r.restart()
		require.Equal(t, []string{"before", "after"}, bodies(r.stored(topic)))
	})
}

func TestOpenLeavesOtherFilesAlone(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"a foreign directory": ".", "a file": "notes.txt"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("mine"), 0o600))

			_, err := mq.Open(filepath.Join(dir, path), nil)
			require.ErrorContains(t, err, "notes.txt")
			require.ErrorIs(t, err, mq.ErrInvalid)

			names, err := fs.Glob(os.DirFS(dir), "*")
			require.NoError(t, err)
			require.Equal(t, []string{"notes.txt"}, names)
			content, err := fs.ReadFile(os.DirFS(dir), "notes.txt")
			require.NoError(t, err)
			require.Equal(t, "mine", string(content))
		})
	}
}

func TestOpenRefusesAStoreThatItCannotRead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ key, value, says string }{
		"other data":           {"user/17", "profile", "other data"},
		"other data under F":   {"F", "fahrenheit", "other data"},
		"newer format version": {"F", "999", "format version 999"},
	} {
		fill := func(t *testing.T, s storage.Store) {
			var batch storage.Batch
			batch.Set([]byte(c.key), []byte(c.value))
			require.NoError(t, s.Apply(&batch, storage.Synced))
		}
		check := func(t *testing.T, rejection error, s storage.Store) {
			require.ErrorIs(t, rejection, mq.ErrInvalid)
			require.ErrorContains(t, rejection, c.says)
			content := map[string]string{}
			require.NoError(t, s.Scan(storage.Range{}, func(key, value []byte) bool {
				content[string(key)] = string(value)
				return true
			}))
			require.Equal(t, map[string]string{c.key: c.value}, content)
			require.NoError(t, s.Close())
		}
		t.Run(name+"/memory", func(t *testing.T) {
			s := memstore.New()
			fill(t, s)
			check(t, errorOf(mq.OpenStore(s, nil)), s)
		})
		t.Run(name+"/pebble", func(t *testing.T) {
			dir := t.TempDir()
			s, err := pebblestore.Open(dir, nil)
			require.NoError(t, err)
			fill(t, s)
			require.NoError(t, s.Close())

			rejection := errorOf(mq.Open(dir, nil))
			s, err = pebblestore.Open(dir, nil)
			require.NoError(t, err, "a refused Open should release the directory")
			check(t, rejection, s)
		})
	}
}

func TestBrokerClosesItsStore(t *testing.T) {
	t.Parallel()
	s := memstore.New()
	b, err := mq.OpenStore(s, nil)
	require.NoError(t, err)
	require.NoError(t, b.Close())
	require.ErrorIs(t, s.Sync(), storage.ErrClosed)
}
