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

func storeWith(t *testing.T, key, value []byte) *memstore.Store {
	s := memstore.New()
	var b storage.Batch
	b.Set(key, value)
	require.NoError(t, s.Apply(&b, storage.Synced))
	return s
}

func dumped(t *testing.T, s storage.Store) []byte {
	var b bytes.Buffer
	require.NoError(t, dump(t.Context(), s, &b))
	return b.Bytes()
}

func TestAnUnknownLogIsRefusedUnchanged(t *testing.T) {
	for want, log := range map[string]storage.Store{
		"format version 3, and the newest known is 2": storeWith(t, formatKey, keys.Version(formatVersion+1)),
		"it holds other data":                         storeWith(t, keys.Format, keys.Version(1)),
	} {
		state := memstore.New()
		before := [][]byte{dumped(t, state), dumped(t, log)}
		_, err := Open(Stores{State: state, Log: log}, Config{ID: "a"})
		require.ErrorIs(t, err, storage.ErrForeign)
		require.ErrorContains(t, err, want)
		require.Equal(t, before, [][]byte{dumped(t, state), dumped(t, log)})
	}
}

func TestWhatANewerLeaderSendsFailsTheMemberUnchanged(t *testing.T) {
	var b storage.Batch
	b.Set([]byte("key"), []byte("new"))
	entry := encodeEntry(stamp{1, 1, 1}, b.Ops())
	snapshot := dumped(t, storeWith(t, keys.Replica, position{index: 9, cluster: 1}.encode()))
	entry[0]++
	snapshot[0]++

	for name, receive := range map[string]func(*machine){
		"entry":    func(m *machine) { _ = m.apply(&raft.Log{Index: 1, Term: 1, Data: entry}) },
		"snapshot": func(m *machine) { _ = m.Restore(io.NopCloser(bytes.NewReader(snapshot))) },
	} {
		state := storeWith(t, []byte("key"), []byte("old"))
		before := dumped(t, state)
		var failure error
		m, err := openMachine(t.Context(), state, func(err error) { failure = err })
		require.NoError(t, err)
		receive(m)
		require.ErrorContains(t, failure, "format version 3, and the newest known is 2; upgrade PocketMQ", name)
		require.Equal(t, before, dumped(t, state), name)
	}
}

func TestRaftKeepsItsTermUnderTermKey(t *testing.T) {
	store := raft.NewInmemStore()
	_, transport := raft.NewInmemTransport("a:1")
	config := raft.DefaultConfig()
	config.LocalID = "a"
	require.NoError(t, raft.BootstrapCluster(config, store, store, raft.NewInmemSnapshotStore(), transport, raft.DecodeConfiguration(twoMembers)))
	term, err := store.GetUint64(termKey)
	require.NoError(t, err)
	require.EqualValues(t, 1, term)
}
