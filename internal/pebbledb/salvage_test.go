package pebbledb_test

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
)

// contents is a pebbledb.Sink.
type contents map[string][]byte

func (c contents) Apply(op storage.Op) error {
	switch op.Kind {
	case storage.OpSet:
		c[string(op.Key)] = bytes.Clone(op.Value)
	case storage.OpDelete:
		delete(c, string(op.Key))
	case storage.OpDeleteRange:
		maps.DeleteFunc(c, func(key string, _ []byte) bool { return string(op.Key) <= key && key < string(op.Value) })
	}
	return nil
}

func (c contents) Unreadable(key []byte) { c[string(key)] = nil }
func (contents) Fits(_, _ []byte) bool   { return true }

// The store has rewritten blob files, and deletes in its log and in tables, beside what a snapshot has kept.
func TestSalvageReadsWhatAnIntactStoreHolds(t *testing.T) {
	rng, path := newRand(t), t.TempDir()
	s, err := pebbledb.OpenDir(path, 0, pebbledb.Options{MemoryBytes: 4 << 20})
	require.NoError(t, err)
	const keys = 2000
	change := func(rounds int) {
		for range rounds {
			var b storage.Batch
			from := rng.IntN(keys)
			b.DeleteRange(key(from), key(from+20))
			b.Delete(key(rng.IntN(keys)))
			for range 5 {
				b.Set(key(rng.IntN(keys)), value(rng.IntN(keys))[:8+rng.IntN(1000)])
			}
			require.NoError(t, s.Apply(&b, storage.Buffered))
		}
	}
	load(t, s, 0, keys, 1024)
	change(60)
	require.NoError(t, s.Compact(t.Context(), key(0), key(keys)))
	change(20)
	snapshot, err := s.Snapshot()
	require.NoError(t, err)
	change(120)
	want := contents{}
	require.NoError(t, s.Scan(storage.Range{}, func(key, value []byte) bool {
		want[string(key)] = bytes.Clone(value)
		return true
	}))
	require.NoError(t, snapshot.Close())
	require.NoError(t, s.Close())

	got := contents{}
	damage, err := pebbledb.Salvage(t.Context(), path, got)
	require.NoError(t, err)
	require.Equal(t, pebbledb.Damage{Files: map[string]string{}}, damage)
	require.True(t, maps.EqualFunc(want, got, bytes.Equal))
}
