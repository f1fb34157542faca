package marks

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/bits-and-blooms/bloom/v3"
)

const (
	maxFilterBits = 8 * 16 << 20
	// maxCapacity keeps the arithmetic of a filter's size in range. It is far beyond a useful filter.
	maxCapacity = 1 << 40
	// headroom is how many times the live marks a new filter is made for. Under a steady load the
	// marks double between two passes, so it is their expiry that starts the next one.
	headroom = 3
	// sampleSize tells the share of expired marks to within about a tenth.
	sampleSize = 128
)

// summary is what memory knows of a set of marks: which keys may be in it, and when it expires.
// It only grows, and allocates nothing while it is empty.
type summary struct {
	count, capacity int64
	bits, hashes    uint // of the filter
	filter          *bloom.BloomFilter

	earliest int64    // no mark was put before
	latest   int64    // no mark expires later
	expiries []int64  // a uniform sample, sorted
	random   rand.PCG // has a fixed seed, so that a run can be replayed
}

// newSummary returns an empty summary with room for the live marks and those to come.
func (x *Index) newSummary(live int64) summary {
	// An overfull filter starts a pass, so it must take enough marks to pay for the tombstones.
	capacity := max(headroom*live, int64(x.cfg.ExpectedKeys), x.scanCost.breakEven())
	s := summary{capacity: min(capacity, maxCapacity), earliest: math.MaxInt64}
	n := float64(s.capacity)
	bits := min(math.Ceil(-n*math.Log(x.cfg.FalsePositiveRate)/(math.Ln2*math.Ln2)), maxFilterBits)
	s.bits, s.hashes = uint(bits), uint(max(1, math.Round(math.Ln2*bits/n)))
	return s
}

func (s *summary) add(key []byte, put, expires int64) {
	if s.filter == nil {
		s.filter = bloom.New(s.bits, s.hashes)
	}
	s.filter.Add(key)
	s.count++
	s.earliest = min(s.earliest, put)
	s.latest = max(s.latest, expires)
	if s.count > sampleSize {
		evicted := s.random.Uint64() % uint64(s.count)
		if evicted >= sampleSize {
			return
		}
		s.expiries = slices.Delete(s.expiries, int(evicted), int(evicted)+1)
	}
	i, _ := slices.BinarySearch(s.expiries, expires)
	s.expiries = slices.Insert(s.expiries, i, expires)
}

func (s *summary) mayHold(key []byte) bool { return s.filter != nil && s.filter.Test(key) }

// medianExpiry estimates when half of the marks have expired. There must be some.
func (s *summary) medianExpiry() int64 { return s.expiries[(len(s.expiries)-1)/2] }

// live estimates how many marks expire after now.
func (s *summary) live(now int64) int64 {
	first := slices.IndexFunc(s.expiries, func(expires int64) bool { return expires > now })
	if first < 0 {
		return 0
	}
	return s.count * int64(len(s.expiries)-first) / int64(len(s.expiries))
}

func (s *summary) filterBytes() int64 {
	if s.filter == nil {
		return 0
	}
	return int64(s.bits+7) / 8
}
