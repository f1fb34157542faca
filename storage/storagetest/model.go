package storagetest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pocketmq/mq/storage"
)

// agreesWithAMap applies random batches to the store and to a map, and compares every kind of read.
func agreesWithAMap(t *testing.T, _ Driver, s storage.Store) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	m := model{rand.New(rand.NewPCG(seed, 0)), map[string]string{}}
	for range 300 {
		must(t, s.Apply(m.batch(), storage.Buffered))

		key := m.key()
		want, present := m.pairs[key]
		got, err := s.Get([]byte(key))
		if present && (err != nil || string(got) != want) || !present && !errors.Is(err, storage.ErrNotFound) {
			t.Fatalf("Get(%q) = %.40q, %v; want %.40q, present %t", key, got, err, want, present)
		}

		r := storage.Range{Start: m.bound(), End: m.bound(), Reverse: m.IntN(2) == 0}
		pairs := m.list(r)
		expect(t, s, r, pairs...)

		visits := 0
		must(t, s.Scan(r, func(_, _ []byte) bool { visits++; return false }))
		if visits != min(1, len(pairs)) {
			t.Fatalf("a scan that was told to stop made %d visits", visits)
		}
	}
}

type model struct {
	*rand.Rand
	pairs map[string]string
}

// key draws from few keys, among them prefixes of one another and the extreme bytes.
func (m model) key() string {
	key := make([]byte, 1+m.IntN(3))
	for i := range key {
		key[i] = "\x00ab\xff"[m.IntN(4)]
	}
	return string(key)
}

func (m model) bound() []byte {
	if m.IntN(4) == 0 {
		return nil
	}
	return []byte(m.key())
}

// batch makes random changes to the map and returns them.
func (m model) batch() *storage.Batch {
	var b storage.Batch
	for range m.IntN(6) {
		key, end := m.key(), m.key()
		switch n := m.IntN(10); {
		case n < 7:
			m.pairs[key] = strings.Repeat(end, []int{0, 1, 5000}[m.IntN(3)])
			b.Set([]byte(key), []byte(m.pairs[key]))
		case n < 9:
			delete(m.pairs, key)
			b.Delete([]byte(key))
		case key < end:
			maps.DeleteFunc(m.pairs, func(k, _ string) bool { return key <= k && k < end })
			b.DeleteRange([]byte(key), []byte(end))
		}
	}
	return &b
}

func (m model) list(r storage.Range) (pairs []string) {
	for _, k := range slices.Sorted(maps.Keys(m.pairs)) {
		if k >= string(r.Start) && (r.End == nil || k < string(r.End)) {
			pairs = append(pairs, k+"="+m.pairs[k])
		}
	}
	if r.Reverse {
		slices.Reverse(pairs)
	}
	return pairs
}
