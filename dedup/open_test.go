package dedup_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestOpenRefusesBadArguments(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "guard")
	for want, opts := range map[string]dedup.Options{
		"Window is -1ns":           {Window: -1},
		"ExpectedKeys is -1":       {ExpectedKeys: -1},
		"FalsePositiveRate is -1":  {FalsePositiveRate: -1},
		"FalsePositiveRate is 1":   {FalsePositiveRate: 1},
		"FalsePositiveRate is NaN": {FalsePositiveRate: math.NaN()},
	} {
		_, err := dedup.Open(dir, &opts)
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, want)
		require.NoDirExists(t, dir)
	}
	_, err := dedup.Open("", nil)
	require.ErrorIs(t, err, mq.ErrInvalid)
	_, err = dedup.OpenStore(nil, nil)
	require.ErrorIs(t, err, mq.ErrInvalid)
}

func TestGuardAndBrokerRefuseEachOthersDirectory(t *testing.T) {
	guardDir, brokerDir := t.TempDir(), t.TempDir()
	for range 2 { // a refusal leaves the directory to its owner
		guard, err := dedup.Open(guardDir, nil)
		require.NoError(t, err)
		_, err = dedup.Open(guardDir, nil)
		require.ErrorIs(t, err, mq.ErrLocked)
		require.NoError(t, guard.Close())
		broker, err := mq.Open(brokerDir, nil)
		require.NoError(t, err)
		require.NoError(t, broker.Close())

		_, err = mq.Open(guardDir, nil)
		require.ErrorIs(t, err, mq.ErrInvalid)
		_, err = dedup.Open(brokerDir, nil)
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "belongs to a broker")
	}
}

func TestOpenRefusesWhatItCannotRead(t *testing.T) {
	for _, c := range []struct {
		key         []byte
		value, want string
	}{
		{[]byte("other"), "", "other data"},
		{marks.GuardFormat, "x", "other data"},
		{marks.GuardFormat, "3", "upgrade PocketMQ"},
	} {
		store := memstore.New()
		var b storage.Batch
		b.Set(c.key, []byte(c.value))
		require.NoError(t, store.Apply(&b, storage.Synced))
		_, err := dedup.OpenStore(store, nil)
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, c.want)
		require.NoError(t, store.Sync(), "the store is still the caller's")
	}

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
	_, err := dedup.Open(dir, nil)
	require.ErrorIs(t, err, mq.ErrInvalid)
}
