package marks_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/storage/pebblestore"
)

var storedMarks = flag.Int("marks", 3_000_000, "how many marks the benchmarks store first")

// BenchmarkPebble shows what the filter saves against look-ups alone, in a store of many marks.
func BenchmarkPebble(b *testing.B) {
	store, err := pebblestore.Open(b.TempDir(), nil)
	require.NoError(b, err)
	defer store.Close()
	r := newRig(b, store, marks.Config{FalsePositiveRate: alwaysMaybe, ExpectedKeys: *storedMarks})
	defer r.close()
	stored := *storedMarks
	for n := 0; n < stored; n += 1000 {
		r.fill(n, min(n+1000, stored), hour)
	}

	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			r.reopen(marks.Config{})
			r.settle()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(r.Stats().Scanned), "ns/scanned")
	})
	next := stored
	for _, op := range []struct {
		name string
		do   func(i int) (right bool)
	}{
		{"get new", func(i int) bool { return !r.has(-1 - i) }},
		{"get stored", func(i int) bool { return r.has(i % stored) }},
		{"get and put new", func(i int) bool {
			next++
			isNew := !r.has(next)
			r.Put(1, key(next), nil, r.now, hour)
			if i%256 == 255 {
				r.Maintain(r.now)
				r.commit()
			}
			return isNew
		}},
	} {
		for _, filter := range []string{"filter", "no filter"} {
			b.Run(op.name+"/"+filter, func(b *testing.B) {
				r.reopen(marks.Config{ExpectedKeys: 2 * next, FalsePositiveRate: map[string]float64{"no filter": alwaysMaybe}[filter]})
				r.settle()
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if !op.do(i) {
						b.Fatal("wrong answer")
					}
				}
				b.ReportMetric(float64(r.Stats().Lookups)/float64(b.N), "lookups/op")
			})
		}
	}
}
