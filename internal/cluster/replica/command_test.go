package replica

import (
	"bytes"
	"io"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func keysOf(t *testing.T, s storage.Store) (all []string) {
	require.NoError(t, s.Scan(storage.Range{}, func(key, _ []byte) bool {
		all = append(all, string(key))
		return true
	}))
	return all
}

func TestLargeCommitIsAllOrNothingAcrossSnapshotsAndLeaders(t *testing.T) {
	var b storage.Batch
	b.Set([]byte("large"), bytes.Repeat([]byte("0123456"), maxCommandBytes/6))
	b.Delete([]byte("old"))
	var entries []*raft.Log
	require.NoError(t, split(&b, func(ops ...storage.Op) error {
		n := uint64(len(entries) + 1)
		entries = append(entries, &raft.Log{Index: n, Term: 2, Data: encodeEntry(stamp{2, 1, n}, ops)})
		require.Less(t, len(entries[n-1].Data), partBytes+100)
		return nil
	}))
	open := func(state State) *machine {
		m, err := openMachine(t.Context(), state, func(err error) { t.Error(err) })
		require.NoError(t, err)
		return m
	}

	state := storeWith(t, []byte("old"), []byte("x"))
	first := open(state)
	for i, entry := range entries[:len(entries)-1] {
		require.NoError(t, first.apply(entry))
		require.Equal(t, []string{"old"}, keysOf(t, engineKeys{state}))

		receiver := open(memstore.New())
		require.NoError(t, receiver.Restore(io.NopCloser(bytes.NewReader(dumped(t, state)))))
		for _, entry := range entries[i+1:] {
			require.NoError(t, receiver.apply(entry))
		}
		require.Equal(t, []string{"large", string(keys.Replica)}, keysOf(t, receiver.state))
		value, err := receiver.state.Get([]byte("large"))
		require.NoError(t, err)
		require.True(t, bytes.Equal(b.Ops()[0].Value, value))
	}

	last := entries[len(entries)-1]
	require.NoError(t, first.apply(&raft.Log{Index: last.Index, Term: 3, Data: encodeEntry(stamp{3, 2, 1}, nil)}))
	require.ErrorIs(t, first.apply(&raft.Log{Index: last.Index + 1, Term: 3, Data: last.Data}), errStaleCommand)
	require.Equal(t, []string{"old", string(keys.Replica)}, keysOf(t, state))
}
