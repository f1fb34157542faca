package pebbledb_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
)

// While a flush is held up, the history lies in two log files, and a power cut may tear the older.
func TestPowerCutAcrossLogFilesKeepsAPrefix(t *testing.T) {
	rng, disk := newRand(t), simdisk.New()
	disk.MemoryBytes = 2 << 20
	s, err := disk.Open()
	require.NoError(t, err)
	flushing := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) error {
		if strings.HasSuffix(op.Path, ".sst") {
			<-flushing
		}
		return nil
	})
	defer func() {
		close(flushing)
		require.NoError(t, s.Close())
	}()

	const synced = 10
	written, err := fill(s, synced)
	require.NoError(t, err)
	write := func() {
		var b storage.Batch
		b.Set(fmt.Appendf(nil, "%07d", written), value(written))
		require.NoError(t, s.Apply(&b, storage.Written))
		written++
	}
	for logs := len(disk.Files(".log")); len(disk.Files(".log")) == logs; {
		write()
	}
	inOlder := written - 1
	for range 20 {
		write()
	}

	tornEarly := 0
	for range 40 {
		torn := disk.Tear(50+rng.IntN(50), rng)
		n, err := intact(torn)
		require.NoError(t, err)
		require.GreaterOrEqual(t, n, synced)
		again, err := intact(torn.CutPower())
		require.NoError(t, err)
		require.Equal(t, n, again, "what followed the gap must not come back")
		if n < inOlder {
			tornEarly++
		}
	}
	require.Positive(t, tornEarly, "the older file was never torn")

	require.NoError(t, s.Sync())
	n, err := intact(disk.CutPower())
	require.NoError(t, err)
	require.Equal(t, written, n, "a sync covers both files")
}
