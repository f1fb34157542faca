package marks_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const second, hour = int64(time.Second), int64(time.Hour)

func memoryRig(t *testing.T, cfg marks.Config) *rig {
	r := newRig(t, memstore.New(), cfg)
	t.Cleanup(r.close)
	return r
}

func TestUnusedIndexCostsNothing(t *testing.T) {
	r := memoryRig(t, marks.Config{ExpectedKeys: 1e6})
	require.False(t, r.has(1))
	r.Delete(1, key(1))
	r.DeleteOwner(1)
	r.Maintain(r.now)
	require.Zero(t, r.journal.Size())
	require.EqualValues(t, math.MaxInt64, r.NextMaintenance(r.now))
	require.Equal(t, marks.Stats{Filtered: 1}, r.Stats())
}

func TestFilterGrowsAndServesAgainAfterReopening(t *testing.T) {
	const n = 20_000
	r := memoryRig(t, marks.Config{})
	lookUps := func() int64 {
		before := r.Stats().Lookups
		for i := range 1000 {
			require.True(t, r.has(i*n/1000))
			require.False(t, r.has(n+i))
		}
		return r.Stats().Lookups - before - 1000
	}
	for i := 0; i < n; i += 100 {
		r.fill(i, i+100, hour)
		r.Maintain(r.now)
	}
	r.settle()
	require.Less(t, lookUps(), int64(20))
	require.Equal(t, r.now+hour, r.NextMaintenance(r.now))

	r.reopen(marks.Config{})
	r.Maintain(r.now)
	require.True(t, r.Stats().Loading)
	require.EqualValues(t, 1024, r.Stats().Scanned)
	require.EqualValues(t, 1000, lookUps())
	r.settle()
	require.Less(t, lookUps(), int64(20))
	require.EqualValues(t, n, r.Stats().Marks)
}

func TestFilterIsBounded(t *testing.T) {
	r := memoryRig(t, marks.Config{ExpectedKeys: math.MaxInt, FalsePositiveRate: 1e-300})
	r.fill(0, 1, hour)
	require.True(t, r.has(0))
	require.EqualValues(t, 16<<20, r.Stats().FilterBytes)
}

func TestScanningIsInProportionToPuts(t *testing.T) {
	const rounds, each = 400, 100
	for name, window := range map[string]func(round int64) int64{
		"one window":      func(int64) int64 { return 50 * second },
		"none expires":    func(int64) int64 { return hour },
		"long then short": func(round int64) int64 { return max(second, hour*(100-round)) },
		"few short":       func(round int64) int64 { return max(second, hour*(round%10)) },
		"all lengths":     func(round int64) int64 { return second << (round % 12) },
	} {
		t.Run(name, func(t *testing.T) {
			r := memoryRig(t, marks.Config{})
			for round := range rounds {
				r.fill(round*each, (round+1)*each, window(int64(round)))
				r.now += second
				r.settle()
			}
			for next := r.now; next != math.MaxInt64; next = r.NextMaintenance(r.now) {
				r.now = next
				r.settle()
			}
			require.Zero(t, r.stored())
			require.Less(t, r.Stats().Scanned, int64(4*rounds*each))
		})
	}
}

func TestTrickleDoesNotRescanItsTombstones(t *testing.T) {
	r := memoryRig(t, marks.Config{})
	for n := range 5000 {
		r.fill(n, n+1, second)
		r.now += second
		r.settle()
	}
	require.Less(t, r.Stats().Passes, int64(100))
	r.now += hour
	r.settle()
	require.Zero(t, r.stored())
}

// spanStore notes the most keys of an earlier state that one scan has passed over. Where those are
// deleted, a real store steps over as many tombstones.
type spanStore struct {
	storage.Store
	earlier *memstore.Store
	most    int
}

func (s *spanStore) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	passed := r
	err := s.Store.Scan(r, func(key, value []byte) bool {
		more := visit(key, value)
		if !more {
			passed.End = keys.Key(key).Next()
		}
		return more
	})
	if s.earlier == nil || err != nil {
		return err
	}
	n := 0
	err = s.earlier.Scan(passed, func(_, _ []byte) bool { n++; return true })
	s.most = max(s.most, n)
	return err
}

func TestStepPassesOverFewTombstones(t *testing.T) {
	data := memstore.New()
	store := &spanStore{Store: data}
	r := newRig(t, store, marks.Config{})
	defer r.close()
	r.fill(0, 20_000, second)
	r.fill(20_000, 20_001, hour)
	r.fill(20_001, 20_002, 2*hour)
	store.earlier = data.Clone()
	for _, wait := range []int64{second, hour} {
		r.now += wait
		r.settle()
	}
	require.LessOrEqual(t, store.most, 2048)
	require.Equal(t, 1, r.stored())
}

func TestMalformedMarkFailsTheJournal(t *testing.T) {
	for name, meet := range map[string]func(*rig){"get": func(r *rig) { r.has(0) }, "pass": func(r *rig) { r.Maintain(r.now) }} {
		t.Run(name, func(t *testing.T) {
			r := memoryRig(t, marks.Config{})
			r.journal.Set(append(keys.Marks.ID(1), key(0)...), []byte("short"))
			r.reopen(marks.Config{})
			meet(r)
			require.ErrorIs(t, r.journal.Err(), storage.ErrCorrupt)
			require.EqualValues(t, math.MaxInt64, r.NextMaintenance(r.now))
		})
	}
}
