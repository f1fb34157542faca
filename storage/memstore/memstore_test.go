package memstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
	"github.com/pocketmq/mq/storage/storagetest"
)

func TestConformance(t *testing.T) {
	storagetest.Run(t, storagetest.Driver{Open: func(*testing.T) storage.Store { return memstore.New() }})
}

func TestCloneIsIndependent(t *testing.T) {
	set := func(s storage.Store, value string) {
		var b storage.Batch
		b.Set([]byte("k"), []byte(value))
		require.NoError(t, s.Apply(&b, storage.Synced))
	}
	s := memstore.New()
	set(s, "old")
	clone := s.Clone()
	set(s, "new")
	require.NoError(t, s.Close())

	got, err := clone.Get([]byte("k"))
	require.NoError(t, err)
	require.Equal(t, "old", string(got))
}
