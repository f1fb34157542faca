// Package marks is the deduplication index: keys that are remembered until they expire.
//
// The marks in the store are the truth. A Bloom filter in front of them can only answer "certainly
// new", which saves a look-up. Since nothing can be taken out of a filter, a pass over the marks
// builds the next one from time to time, and deletes what has expired on its way.
package marks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Config is what an index is given. Zero means the default, and no setting of the filter changes an answer.
type Config struct {
	// Needed reports whether a mark that has expired has to stay in the store for now. By default none has. It is a
	// callback because only a pass finds those marks, and only the owner knows what has become of their messages.
	Needed func(owner keys.ID, value []byte) bool
	// Costly reports whether Needed would have to read a message. A step of a pass takes only a few of those. It is
	// asked during the step's scan, where Needed may not read.
	Costly func(owner keys.ID, value []byte) bool
	// ExpectedKeys is the least number of marks that a filter is made for. The default is 1024.
	ExpectedKeys int
	// FalsePositiveRate is the share of new keys that may need a look-up. The default is 0.01.
	FalsePositiveRate float64
}

// Stats describes an index. Its counters start at zero on opening.
type Stats struct {
	// Marks is at least the number of marks in the store, unless Loading. Those that were replaced
	// or deleted count until the next pass.
	Marks int64
	// Loading is true until the marks that were found on opening have been read once.
	Loading bool
	// FilterBytes is the memory of the filter, and of the next one during a pass.
	FilterBytes int64
	// Each Get is either Filtered, which is to say answered from memory, or one of the Lookups.
	// Hits are the look-ups that found a live mark.
	Filtered, Lookups, Hits int64
	// Passes counts those that have ended, Scanned the marks read, and Expired those cleared away.
	Passes, Scanned, Expired int64
}

// Index is guarded by the lock of its journal. Times are steady Unix nanoseconds. If the journal
// fails, marks seem to be missing: check its Err before acting on an answer.
type Index struct {
	journal *journal.Journal
	clock   *clock.History
	cfg     Config

	current  summary // of all marks in the store, unless loading
	loading  bool
	pass     *pass // nil between passes
	scanCost scanCost
	stats    Stats
	scratch  []byte
}

// Open returns the index that lies in j. It looks only at whether there is any mark.
func Open(j *journal.Journal, h *clock.History, cfg Config) *Index {
	cfg.ExpectedKeys = cmp.Or(cfg.ExpectedKeys, 1024)
	cfg.FalsePositiveRate = cmp.Or(cfg.FalsePositiveRate, 0.01)
	x := &Index{journal: j, clock: h, cfg: cfg}
	x.current = x.newSummary(0)
	x.loading = j.First(keys.Marks, keys.Marks.End()) != nil
	return x
}

func appendKey(b []byte, owner keys.ID, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(b, keys.Marks...), uint32(owner)), key...)
}

// locate returns a mark's key in the store, which is valid until the next call, and whether the
// mark may exist.
func (x *Index) locate(owner keys.ID, key []byte) (at []byte, maybe bool) {
	x.scratch = appendKey(x.scratch[:0], owner, key)
	return x.scratch, x.loading || x.current.mayHold(x.scratch)
}

// Get returns the value of a mark that expires after now. The caller may keep it, but not change it.
func (x *Index) Get(owner keys.ID, key []byte, now int64) (value []byte, ok bool) {
	value, expires := x.Find(owner, key)
	if expires <= now {
		return nil, false
	}
	x.stats.Hits++
	return value, true
}

// Find returns a mark that is still stored, although it may have expired. If there is none, it returns nil and zero.
func (x *Index) Find(owner keys.ID, key []byte) (value []byte, expires int64) {
	at, maybe := x.locate(owner, key)
	if !maybe {
		x.stats.Filtered++
		return nil, 0
	}
	x.stats.Lookups++
	stored, ok := x.journal.Get(at)
	if !ok {
		return nil, 0
	}
	m, ok := decode(stored)
	if !ok {
		x.journal.Corrupt(at)
		return nil, 0
	}
	return m.value, x.clock.Expiry(m.put, m.expires)
}

// Put sets a mark that lasts for a window from now, in place of any earlier one. It copies its arguments.
func (x *Index) Put(owner keys.ID, key, value []byte, now, window int64) {
	m := mark{put: now, expires: now + min(window, math.MaxInt64-now), value: value}
	n := len(keys.Marks) + 4 + len(key)
	b := m.appendTo(appendKey(make([]byte, 0, n+2*timeSize+len(value)), owner, key))
	at := b[:n:n]
	x.journal.Set(at, b[n:])
	x.current.add(at, now, m.expires)
	if x.pass != nil {
		x.pass.put(at, now, m.expires)
	}
}

// Delete removes a mark, if it is there.
func (x *Index) Delete(owner keys.ID, key []byte) {
	if at, maybe := x.locate(owner, key); maybe {
		x.remove(at)
	}
}

func (x *Index) remove(at []byte) {
	x.journal.Delete(bytes.Clone(at))
	x.scanCost.tombstones = min(x.scanCost.tombstones+1, maxTombstones)
}

// DeleteOwner removes all marks of one owner.
func (x *Index) DeleteOwner(owner keys.ID) {
	if x.loading || x.current.count > 0 {
		prefix := keys.Marks.ID(owner)
		x.journal.DeleteRange(prefix, prefix.End())
	}
}

// Stats returns the figures of the index.
func (x *Index) Stats() Stats {
	s := x.stats
	s.Marks, s.Loading, s.FilterBytes = x.current.count, x.loading, x.current.filterBytes()
	if x.pass != nil {
		s.FilterBytes += x.pass.next.filterBytes()
	}
	return s
}
