package suite_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestARolledBackBodyLeavesTheStoreThoughItsNeighbourIsPending(t *testing.T) {
	for name, then := range map[string]func(*rig){
		"after a second": func(*rig) { pass(time.Second) },
		"at Close":       func(r *rig) { require.NoError(r.t, r.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				store := &stallingStore{Store: memstore.New()}
				r := newRig(t, store, mq.Options{})
				r.send("a")
				stalled := make(chan struct{})
				store.until.Store(&stalled)
				var calls sync.WaitGroup
				for _, call := range []func(){
					func() { r.send("b") }, // The other two share the commit after this.
					func() { r.undecided(msg("pending")) },
					func() { check(r.undecided(msg("withdrawn")).Rollback(t.Context())) },
				} {
					calls.Go(call)
					synctest.Wait()
				}
				close(stalled)
				calls.Wait()
				then(r)

				var values []byte
				require.NoError(t, store.Scan(storage.Range{}, func(_, value []byte) bool {
					values = append(values, value...)
					return true
				}))
				require.Contains(t, string(values), "pending")
				require.NotContains(t, string(values), "withdrawn")
			})
		})
	}
}
