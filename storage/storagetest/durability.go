package storagetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pocketmq/mq/storage"
)

func closeKeepsEverything(t *testing.T, d Driver, s storage.Store) {
	if d.Reopen == nil {
		t.Skip("the driver has no Reopen")
	}
	must(t, set(s, storage.Buffered, "v", "a", "b"))
	must(t, s.Close())
	expect(t, closeAtEnd(t, d.Reopen(t, s)), storage.Range{}, "a=v", "b=v")
}

func killKeepsWritten(t *testing.T, d Driver, s storage.Store) {
	if d.Kill == nil {
		t.Skip("the driver has no Kill")
	}
	crashKeepsPrefix(t, s, d.Kill, storage.Written)
}

func powerCutKeepsSynced(t *testing.T, d Driver, s storage.Store) {
	if d.CutPower == nil {
		t.Skip("the driver has no CutPower")
	}
	crashKeepsPrefix(t, s, d.CutPower, storage.Synced)
}

// crashKeepsPrefix crashes after each of a series of batches. What is left must be whole batches,
// without a gap, up to at least the last one that was promised to be safe.
func crashKeepsPrefix(t *testing.T, s storage.Store, crash func(*testing.T, storage.Store) storage.Store, safe storage.Durability) {
	value := strings.Repeat("v", 9000)
	var all []string
	promised := 0
	for i := range 40 {
		durability := storage.Buffered
		switch {
		case i%16 == 3:
			durability = storage.Synced
		case i%2 == 0:
			durability = storage.Written
		}
		a, b := fmt.Sprintf("%02da", i), fmt.Sprintf("%02db", i)
		must(t, set(s, durability, value, a, b))
		all = append(all, a+"="+value, b+"="+value)
		if i == 29 {
			must(t, s.Sync())
			durability = storage.Synced
		}
		if durability >= safe {
			promised = len(all)
		}

		after := crash(t, s)
		kept := list(t, after, storage.Range{})
		must(t, after.Close())
		if len(kept) < promised || len(kept)%2 != 0 || len(kept) > len(all) || !slices.Equal(kept, all[:len(kept)]) {
			t.Fatalf("a crash after batch %d kept %.4q; the first %d keys were safe", i, kept, promised)
		}
	}
}
