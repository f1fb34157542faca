package topiclog

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Gap is a run of messages that a log has lost.
type Gap struct {
	// Messages counts them. Unless it is Exact, it may include some that had been removed.
	Messages int64
	Exact    bool
	// After and Before are the wall times of their neighbours, or zero where there is none.
	After, Before int64
}

// Fits reports whether a value is the chunk that belongs under a key of keys.Chunks or keys.Aside.
func Fits(key, value []byte) bool {
	_, _, rest, _ := keys.Split(key)
	_, ok := auditChunk(audit.Entry{Key: rest, Value: value}, new(Tally))
	return ok
}

// repair is the state of a walk through what is left of a log.
type repair struct {
	*audit.Editor
	log        Log // only its ID and bounds
	unreadable []uint64
	gaps       []Gap

	after      Tally // the last chunk's
	at         int64 // its wall time
	kept, held sum
}

// Repair makes what is left of a log agree with itself, as if the missing messages had been removed. So the others keep
// their IDs and offsets. Unreadable has the keys of the chunks that are known to be lost, as sorted sequence numbers.
func Repair(e *audit.Editor, id keys.ID, unreadable []uint64) []Gap {
	r := &repair{Editor: e, log: Log{id: id}, unreadable: unreadable}
	b := &r.log.bounds
	value, _ := e.Get(keys.In(id, keys.Bounds))
	complete, ok := b.decode(value)
	switch {
	case !ok:
		*b = bounds{}
	case !complete:
		b.asideEnd = b.start.Seq
	}
	e.DeleteAll(keys.In(id, keys.ByID))
	e.DeleteAll(keys.In(id, keys.ByKey))
	e.DeleteAll(keys.In(id, keys.Postings)) // They are made again when they are needed.
	for key, value := range e.All(keys.In(id, keys.Aside)) {
		c, ok := decodeChunk(keys.Last(key), value)
		if !ok || c.end() > b.asideEnd {
			e.Delete(key)
			continue
		}
		r.keep(c, c.first)
	}
	for key, value := range e.All(keys.In(id, keys.Chunks)) {
		r.visit(key, value)
	}
	end := max(r.after.Seq, b.start.Seq)
	if n := len(unreadable); n > 0 && unreadable[n-1] >= end {
		r.gaps = append(r.gaps, Gap{Messages: int64(unreadable[n-1] + 1 - end), Exact: end >= b.sparseEnd, After: r.at})
	}
	r.repairResults()
	r.finish(end, complete)
	return r.gaps
}

// visit writes a chunk again with a placeholder for each removed message, so that it needs neither markers nor bounds.
func (r *repair) visit(key keys.Key, value []byte) {
	b := &r.log.bounds
	var after Tally
	c, ok := decodeChunk(keys.Last(key), value)
	if !ok || !c.readTally(&after) || c.first < r.after.Seq {
		r.Delete(key)
		return
	}
	r.reportGap(c)
	r.after, r.at = after, c.at.Wall()
	markers := keys.In(r.log.id, keys.Holes)
	hasMarkers := r.First(markers.Uint(c.first), markers.Uint(c.end())) != nil
	for seq := c.first; seq < c.end(); seq++ {
		removed := seq < b.asideEnd || b.sparseEnd <= seq && seq < b.start.Seq
		if hasMarkers && !removed {
			_, removed = r.Get(markers.Uint(seq))
		}
		switch {
		case !c.has(seq):
		case removed:
			c.setState(seq, noMarker)
		default:
			r.keep(c, seq)
		}
	}
	switch live, garbage := c.sizes(); {
	case live == 0 && c.end() <= b.start.Seq:
		r.Delete(key)
	case garbage > 0:
		r.Set(key, c.withPlaceholders())
	}
}

func (r *repair) keep(c *chunk, seq uint64) {
	m := c.message(seq)
	total := &r.held
	if seq < r.log.start.Seq {
		total = &r.kept
	}
	total.add(sum{1, int64(len(m.Payload))}, 1)
	for key := range r.log.indexKeys(seq, m.Payload) {
		r.Set(key, nil)
	}
}

// reportGap reports the messages before a chunk that should be there. Below sparseEnd, only a lost key tells.
func (r *repair) reportGap(c *chunk) {
	b := &r.log.bounds
	from := max(r.after.Seq, b.start.Seq, b.sparseEnd)
	gap := Gap{Exact: true, After: r.at, Before: c.at.Wall()}
	if i, _ := slices.BinarySearch(r.unreadable, r.after.Seq); i < len(r.unreadable) && r.unreadable[i] < min(c.first, b.sparseEnd) {
		from, gap.Exact = r.after.Seq, false
	}
	if from < c.first {
		gap.Messages = int64(c.first - from)
		r.gaps = append(r.gaps, gap)
	}
}

// finish stores bounds that agree with the chunks, and drops what refers to messages beyond them.
func (r *repair) finish(end uint64, complete bool) {
	b, id := &r.log.bounds, r.log.id
	holes := b.holesBefore(&r.after, r.held)
	missing := b.kept.count - r.kept.count
	if complete {
		missing += holes.count - b.holes.count
	}
	for _, gap := range r.gaps {
		missing -= gap.Messages
	}
	if missing > 0 {
		r.gaps = append(r.gaps, Gap{Messages: missing, Exact: true})
	}
	beyond := func(m checkpoint) bool { return m.seq > end }
	b.checkpoints, b.commits = slices.DeleteFunc(b.checkpoints, beyond), slices.DeleteFunc(b.commits, beyond)
	b.kept, b.holes, b.sparseEnd, b.markers, b.rewriteFrom = r.kept, holes, 0, 0, 0
	b.erasedTo, b.erasedBytes = b.start.Seq, b.start.Bytes
	if r.kept.count > 0 || holes.count > 0 {
		b.sparseEnd, b.erasedTo = end, end
	}
	r.Set(keys.In(id, keys.Bounds), b.encode())
	r.DeleteAll(keys.In(id, keys.Holes))
	for _, table := range [...]keys.Table{keys.Trace, keys.Dispositions, keys.Results, keys.Late} {
		if prefix := keys.In(id, table); r.First(prefix.Uint(end), prefix.End()) != nil {
			r.DeleteRange(prefix.Uint(end), prefix.End())
		}
	}
}
