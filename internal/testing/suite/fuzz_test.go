package suite_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// A store without checksums can hand back anything. Whichever value is changed, and however, the broker works
// or reports damage, also if nobody has called Verify. It never panics or hangs.
func FuzzStoredValue(f *testing.F) {
	for entry := range uint8(40) {
		f.Add(entry, uint16(entry), uint8(1), []byte{0xff})
		f.Add(entry, uint16(0), uint8(255), []byte("{}"))
		f.Add(entry, uint16(1), uint8(1), []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	}
	var entries []storage.Op
	f.Fuzz(func(t *testing.T, entry uint8, at uint16, remove uint8, insert []byte) {
		synctest.Test(t, func(t *testing.T) {
			if entries == nil {
				entries = entriesOfEveryState(t)
			}
			var b storage.Batch
			for _, e := range entries {
				b.Set(e.Key, e.Value)
			}
			e := entries[int(entry)%len(entries)]
			from := int(at) % (len(e.Value) + 1)
			value := slices.Concat(e.Value[:from], insert, e.Value[min(from+int(remove), len(e.Value)):])
			b.Set(e.Key, value)
			t.Logf("%q: %.300q instead of %.300q", e.Key, value, e.Value)
			store := memstore.New()
			require.NoError(t, store.Apply(&b, storage.Synced))

			// A changed setting may be a valid one that refuses a call, and a changed version a newer one.
			_, err := dump(t.Context(), inMemory(store))
			kinds := []error{nil, storage.ErrForeign, mq.ErrCorrupt, mq.ErrInvalid, mq.ErrDenied, mq.ErrFull, mq.ErrConflict, mq.ErrStaleReceipt, mq.ErrNotFound}
			require.True(t, slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }), "%v", err)
		})
	})
}

func entriesOfEveryState(t *testing.T) (entries []storage.Op) {
	store := memstore.New()
	r := newRig(t, memorySite{store}, mq.Options{})
	r.fillWithEveryState()
	synctest.Wait()
	require.NoError(t, store.Scan(storage.Range{}, func(key, value []byte) bool {
		entries = append(entries, storage.Op{Key: slices.Clone(key), Value: slices.Clone(value)})
		return true
	}))
	return entries
}

// A topic without queues, or a group without a backoff, would panic at its first use.
func TestOpenRefusesADefinitionThatMakesNoSense(t *testing.T) {
	bubble(t, func(t *testing.T) {
		entries := entriesOfEveryState(t)
		for old, replacement := range map[string]string{`"Queues":2`: `"Queues":0`, `"Backoff"`: `"Backofx"`} {
			var b storage.Batch
			for _, e := range entries {
				b.Set(e.Key, bytes.Replace(e.Value, []byte(old), []byte(replacement), 1))
			}
			store := memstore.New()
			require.NoError(t, store.Apply(&b, storage.Synced))
			require.ErrorIs(t, errorOf(mq.OpenStore(store, nil)), mq.ErrCorrupt, replacement)
		}
	})
}
