//go:build linux

package main

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/storage"
)

func TestAllStoresOfANodeShareItsDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d device
		var b storage.Batch
		b.Set([]byte("k"), make([]byte, bytesPerSecond))
		began := time.Now()
		var all sync.WaitGroup
		for shard := range 2 {
			s, err := d.Open(shard, 0)
			require.NoError(t, err)
			all.Go(func() {
				assert.NoError(t, s.State.Apply(&b, storage.Buffered))
				assert.NoError(t, s.Log.Apply(&b, storage.Synced))
			})
		}
		all.Wait()
		busy, idle := d.usage()
		require.InDelta(t, 4*time.Second+2*syncTime, time.Since(began), float64(syncTime/10))
		require.Equal(t, time.Since(began), busy)
		require.True(t, idle)
	})
}
