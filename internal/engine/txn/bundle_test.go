package txn

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// rig is a table on a journal, whose lock it holds between commits.
type rig struct {
	*Table
	t     *testing.T
	mu    sync.Mutex
	store storage.Store
}

func newRig(t *testing.T, store storage.Store) *rig {
	r := &rig{t: t, store: store}
	j := journal.New(store, &r.mu, journal.Config{Confirm: storage.Synced, KeepStore: true, Seal: func() { r.Seal() }})
	r.mu.Lock()
	r.Table = Open(j)
	require.NoError(t, j.Err())
	j.Start()
	t.Cleanup(func() {
		r.mu.Unlock()
		require.NoError(t, j.Close())
	})
	return r
}

func (r *rig) commit() {
	c := r.journal.Confirm()
	r.mu.Unlock()
	defer r.mu.Lock()
	require.NoError(r.t, c.Wait(context.Background()))
}

// add prepares a transaction with a message of each size, in topics from 1 on.
func (r *rig) add(serial uint64, sizes ...int) *Tx {
	tx := &Tx{ID: record.NewUnplacedID(1, 0, serial), Serial: serial, Group: "shop", MaxChecks: 3}
	var halves []Half
	for i, size := range sizes {
		payload := record.Unplaced(record.Header{}.Encode(), 0, record.NewUnplacedID(1, keys.ID(i+1), serial), make([]byte, size))
		halves = append(halves, Half{Topic: keys.ID(i + 1), Waiting: record.Waiting{Payload: payload}})
	}
	r.Add(tx, halves)
	return tx
}

// stored returns the number and size of the entries under a prefix.
func (r *rig) stored(prefix keys.Key) (count, size int) {
	require.NoError(r.t, r.store.Scan(storage.Range{Start: prefix, End: prefix.End()}, func(_, value []byte) bool {
		count++
		size += len(value)
		return true
	}))
	return count, size
}

type summary struct {
	id     record.ID
	checks int
	halves []Half
}

func summarise(t *Table) (all []summary) {
	for tx := t.After(0); tx != nil; tx = t.After(tx.Serial) {
		all = append(all, summary{tx.ID, tx.Checks, t.Halves(tx)})
	}
	return all
}

func TestTransactionsOfOneCommitShareAValue(t *testing.T) {
	r := newRig(t, memstore.New())
	requireKeys := func(bundles, own int) {
		t.Helper()
		r.commit()
		inBundles, _ := r.stored(keys.Bundles)
		ownKeys, _ := r.stored(keys.Transactions)
		require.Equal(t, []int{bundles, own}, []int{inBundles, ownKeys})
	}
	a, b, c := r.add(1, 10), r.add(2, 10), r.add(3, 10)
	r.add(4, maxMemberBytes)
	requireKeys(1, 1)
	r.Remove(a)
	requireKeys(2, 1)
	r.BeginCheck(b, 0)
	requireKeys(2, 2)
	r.Remove(c)
	requireKeys(0, 2)
	r.add(5, 10)
	requireKeys(1, 2)
	r.Unbundle()
	requireKeys(0, 3)
}

func TestBundlesStayBounded(t *testing.T) {
	r := newRig(t, memstore.New())
	for serial := uint64(1); serial < 1000; serial += 2 {
		r.add(serial, 1)
		r.Remove(r.add(serial+1, 4000)) // The other keeps it in the store.
		r.commit()
		_, size := r.stored(keys.Bundles)
		require.Less(t, size, maxBundledBytes+bundleBytes)
	}
}

func TestEveryCommitStoresThePendingTransactions(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t, memstore.New())
	var pending []*Tx
	for serial := uint64(1); serial < 3000; serial++ {
		switch i, n := random.IntN(len(pending)+1), random.IntN(100); {
		case n < 45 || i == len(pending):
			pending = append(pending, r.add(serial, []int{random.IntN(3000), random.IntN(2000)}[:1+n%2]...))
		case n < 91:
			r.Remove(pending[i])
			pending = slices.Delete(pending, i, i+1)
		case n < 95:
			r.BeginCheck(pending[i], 0)
		case n < 96:
			r.Unbundle()
		default:
			r.commit()
			crashed := journal.New(r.store, new(sync.Mutex), journal.Config{Unstored: true})
			require.Equal(t, summarise(r.Table), summarise(Open(crashed)))
			require.NoError(t, crashed.Err())
		}
	}
	for _, tx := range pending {
		r.Remove(tx)
	}
	r.commit()
	for _, prefix := range []keys.Key{keys.Bundles, keys.Transactions, keys.Of(1), keys.Of(2)} {
		count, _ := r.stored(prefix)
		require.Zero(t, count, "%q", prefix)
	}
}
