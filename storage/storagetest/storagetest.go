// Package storagetest checks that a [storage.Store] keeps its contract.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/pocketmq/mq/storage"
)

// Driver makes the stores under test. Only Open is required: the checks that need one of the other
// functions are skipped without it.
type Driver struct {
	// Open returns a new, empty store.
	Open func(t *testing.T) storage.Store
	// Reopen opens the contents of a store that has been closed.
	Reopen func(t *testing.T, closed storage.Store) storage.Store
	// Kill opens what would be left of a running store if its process died now.
	Kill func(t *testing.T, running storage.Store) storage.Store
	// CutPower opens what would be left of a running store if its machine lost power now.
	CutPower func(t *testing.T, running storage.Store) storage.Store
}

// Run runs each check as a subtest of t.
func Run(t *testing.T, d Driver) {
	checks := []struct {
		name string
		run  func(*testing.T, Driver, storage.Store)
	}{
		{"AgreesWithAMap", agreesWithAMap},
		{"SharesNoMemory", sharesNoMemory},
		{"ScanSeesOneMoment", scanSeesOneMoment},
		{"BatchesAreAtomic", batchesAreAtomic},
		{"SnapshotKeepsOneMoment", snapshotKeepsOneMoment},
		{"RefusesCallsAfterClose", refusesCallsAfterClose},
		{"CloseKeepsEverything", closeKeepsEverything},
		{"KillKeepsWritten", killKeepsWritten},
		{"PowerCutKeepsSynced", powerCutKeepsSynced},
	}
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(t, d, closeAtEnd(t, d.Open(t))) })
	}
}

func sharesNoMemory(t *testing.T, _ Driver, s storage.Store) {
	key, value := []byte("key"), []byte("value")
	var b storage.Batch
	b.Set(key, value)
	must(t, s.Apply(&b, storage.Buffered))
	clear(key)
	clear(value)
	got, err := s.Get([]byte("key"))
	must(t, err)
	clear(got)
	expect(t, s, storage.Range{}, "key=value")
}

func scanSeesOneMoment(t *testing.T, _ Driver, s storage.Store) {
	must(t, set(s, storage.Buffered, "old", "a", "b"))
	var seen []string
	must(t, s.Scan(storage.Range{}, func(_, value []byte) bool {
		written := make(chan error)
		go func() { written <- set(s, storage.Buffered, "new", "a", "b", "c") }()
		must(t, <-written)
		seen = append(seen, string(value))
		return true
	}))
	if !slices.Equal(seen, []string{"old", "old"}) {
		t.Fatalf("a scan saw writes made after it began: %q", seen)
	}
}

func snapshotKeepsOneMoment(t *testing.T, _ Driver, s storage.Store) {
	snapshotter, ok := s.(storage.Snapshotter)
	if !ok {
		t.Skip("the store is no Snapshotter")
	}
	must(t, set(s, storage.Buffered, "old", "a"))
	snapshot, err := snapshotter.Snapshot()
	must(t, err)
	must(t, set(s, storage.Buffered, "new", "a", "b"))
	expect(t, snapshot, storage.Range{}, "a=old")
	must(t, errors.Join(snapshot.Close(), s.Close()))
	if _, err := snapshotter.Snapshot(); !errors.Is(err, storage.ErrClosed) {
		t.Errorf("Snapshot after Close returned %v, want ErrClosed", err)
	}
}

func batchesAreAtomic(t *testing.T, _ Driver, s storage.Store) {
	var wg sync.WaitGroup
	for w := range 4 {
		wg.Go(func() {
			for i := range 50 {
				var values [][]byte
				err := errors.Join(
					set(s, storage.Durability(i%3), fmt.Sprint(w, i), "a", "z"),
					s.Sync(),
					s.Scan(storage.Range{}, func(_, v []byte) bool { values = append(values, bytes.Clone(v)); return true }),
				)
				if err != nil || len(values) != 2 || !bytes.Equal(values[0], values[1]) {
					t.Errorf("two keys that are always set together read %q, error %v", values, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func refusesCallsAfterClose(t *testing.T, _ Driver, s storage.Store) {
	must(t, s.Close())
	_, getErr := s.Get([]byte("k"))
	for call, err := range map[string]error{
		"Get":   getErr,
		"Scan":  s.Scan(storage.Range{}, func(_, _ []byte) bool { return true }),
		"Apply": set(s, storage.Synced, "v", "k"),
		"Sync":  s.Sync(),
	} {
		if !errors.Is(err, storage.ErrClosed) {
			t.Errorf("%s after Close returned %v, want ErrClosed", call, err)
		}
	}
}

func closeAtEnd(t *testing.T, s storage.Store) storage.Store {
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// set gives each of the keys the same value, in one batch.
func set(s storage.Store, d storage.Durability, value string, keys ...string) error {
	var b storage.Batch
	for _, k := range keys {
		b.Set([]byte(k), []byte(value))
	}
	return s.Apply(&b, d)
}

// list returns the pairs in r as "key=value".
func list(t *testing.T, s storage.Store, r storage.Range) (pairs []string) {
	t.Helper()
	must(t, s.Scan(r, func(k, v []byte) bool {
		pairs = append(pairs, string(k)+"="+string(v))
		return true
	}))
	return pairs
}

func expect(t *testing.T, s storage.Store, r storage.Range, want ...string) {
	t.Helper()
	if got := list(t, s, r); !slices.Equal(got, want) {
		t.Fatalf("scan from %q to %q, reverse %t:\n got %.40q\nwant %.40q", r.Start, r.End, r.Reverse, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
