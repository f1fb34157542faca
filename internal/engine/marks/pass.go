package marks

import (
	"bytes"
	"math"
	"time"

	"github.com/pocketmq/mq/internal/format/keys"
)

const (
	// stepSize is the number of marks that one call of Maintain reads, unless Put is outrunning it.
	stepSize = 1024
	// maxTombstones is about how many deletes a store gathers before it compacts them away.
	maxTombstones = 1 << 17
	// passPause is the pause between passes that would meet many more tombstones than marks.
	passPause = int64(10 * time.Minute)
	// recheckDelay is when a mark that has expired, but is still needed, is worth another look.
	recheckDelay = int64(6 * time.Hour)
)

// pass is a scan of all marks, in steps.
type pass struct {
	next   summary  // of the marks below the cursor
	cursor keys.Key // where the next step starts
	ahead  int      // marks put at or above the cursor since the last step

	fences   []keys.Key // for the next pass
	unfenced int        // marks read since the last of them
}

// scanCost is what earlier deletes cost a pass. A store keeps a tombstone for each until it compacts,
// and a scan steps over those unseen, so counting the marks that it reads does not bound its work.
type scanCost struct {
	tombstones int64      // that may be left
	fences     []keys.Key // about a step apart in the last pass, and so among its tombstones
	ended      int64      // when that pass did
}

// breakEven returns the number of marks that pays for a scan over the tombstones.
func (h *scanCost) breakEven() int64 { return h.tombstones / 8 }

// put takes in a mark that is set during the pass, unless the scan will come to it.
func (p *pass) put(at []byte, now, expires int64) {
	if bytes.Compare(at, p.cursor) < 0 {
		p.next.add(at, now, expires)
	} else {
		p.ahead++
	}
}

// NextMaintenance returns when to call Maintain, which is no earlier than now, or math.MaxInt64
// for never. Only Put and a jump of the clock can bring it forward.
//
// A pass is due when the filter is overfull or half of the marks have expired. Either way its cost
// is in proportion to the marks that were put, or that it removes for good.
func (x *Index) NextMaintenance(now int64) int64 {
	switch s := &x.current; {
	case x.journal.Err() != nil:
		return math.MaxInt64
	case x.pass != nil || x.loading || s.count > s.capacity:
		return now
	case s.count == 0:
		return math.MaxInt64
	}
	due := max(now, x.current.medianExpiry())
	if x.current.count < x.scanCost.breakEven() {
		due = max(due, x.scanCost.ended+passPause)
	}
	if ends, ok := x.clock.NextTrusted(); ok {
		due = max(due, ends)
	}
	return due
}

// Maintain does about a millisecond of the work that is due, if any. Its deletes stay in the
// journal's open batch, so the caller should see that committed.
func (x *Index) Maintain(now int64) {
	if x.NextMaintenance(now) > now {
		return
	}
	if x.current.count >= stepSize && x.allExpired(now) {
		x.journal.DeleteRange(keys.Marks, keys.Marks.End())
		x.stats.Expired += x.current.count
		x.current, x.pass = x.newSummary(0), nil
		return
	}
	if x.pass == nil {
		// While loading there is no telling the size. If the filter turns out too small, the pass
		// has counted the marks for a second one.
		x.pass = &pass{next: x.newSummary(x.current.live(now)), cursor: keys.Marks}
	}
	if done := x.step(now); done && x.journal.Err() == nil {
		x.current = x.pass.next
		x.scanCost.fences, x.scanCost.ended = x.pass.fences, now
		x.pass, x.loading = nil, false
		x.stats.Passes++
	}
}

// allExpired is true only if that can be told without reading a mark.
func (x *Index) allExpired(now int64) bool {
	return !x.loading && x.cfg.Needed == nil && x.current.latest <= now && !x.clock.JumpedSince(x.current.earliest)
}

// Preview makes the reads that Maintain would, for a probe.
func (x *Index) Preview(now int64) {
	if x.NextMaintenance(now) > now {
		return
	}
	p := x.pass
	if p == nil {
		p = &pass{cursor: keys.Marks}
	}
	x.scan(p, now, func([]byte, mark) {})
}

// maxCostly is how many of a step's marks may be Costly.
const maxCostly = 4

// stepEnd returns the next fence.
func (x *Index) stepEnd() keys.Key {
	if fences := x.scanCost.fences; len(fences) > 0 {
		return fences[0]
	}
	return keys.Marks.End()
}

// scan reads the marks of a pass's next step. It visits the live ones, and returns the others and where the step ends.
func (x *Index) scan(p *pass, now int64, live func(at []byte, m mark)) (expired []entry, end keys.Key) {
	end = x.stepEnd()
	budget, costly := stepSize+min(2*p.ahead, 3*stepSize), 0
	x.journal.Scan(p.cursor, end, func(at, stored []byte) bool {
		if budget == 0 || costly == maxCostly {
			end = bytes.Clone(at)
			return false
		}
		budget--
		m, ok := decode(stored)
		switch {
		case !ok:
			x.journal.Corrupt(at)
		case x.clock.Expiry(m.put, m.expires) > now:
			live(at, m)
		default:
			expired = append(expired, entry{at: bytes.Clone(at), value: bytes.Clone(m.value)})
			if x.cfg.Costly != nil && x.cfg.Costly(ownerOf(at), m.value) {
				costly++
			}
		}
		return ok
	})
	for i, e := range expired { // It follows the scan, since Needed may read the journal.
		expired[i].needed = x.cfg.Needed != nil && x.cfg.Needed(ownerOf(e.at), e.value)
	}
	return expired, end
}

// step scans on, up to the next fence at most, and reports whether it has reached the end.
func (x *Index) step(now int64) (done bool) {
	p, h, end := x.pass, &x.scanCost, x.stepEnd()
	read := 0
	expired, next := x.scan(p, now, func(at []byte, m mark) {
		read++
		p.next.add(at, m.put, x.clock.Due(m.put, m.expires))
	})
	p.cursor, p.ahead = next, 0
	read += len(expired)
	for _, e := range expired {
		if e.needed {
			p.next.add(e.at, now, now+recheckDelay)
		} else {
			x.remove(e.at)
			x.stats.Expired++
		}
	}
	x.stats.Scanned += int64(read)
	if bytes.Equal(p.cursor, end) {
		if len(h.fences) == 0 {
			return true
		}
		h.fences = h.fences[1:]
	}
	p.unfenced += read
	if p.unfenced >= stepSize {
		p.fences = append(p.fences, p.cursor)
		p.unfenced = 0
	}
	return false
}

// entry is a mark's key in the store, and its value.
type entry struct {
	at, value []byte
	needed    bool
}
