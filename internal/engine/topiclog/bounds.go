package topiclog

import (
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// eraseBytes is how much is cut off before the chunks are really deleted. Range deletes slow every
// later read, so they must be rare.
const eraseBytes = 4 << 20

// sum is a number of messages, and the size of their payloads.
type sum struct{ count, bytes int64 }

func (s *sum) add(other sum, sign int64) {
	s.count += sign * other.count
	s.bytes += sign * other.bytes
}

func sumOf(ms []Message) (s sum) {
	for i := range ms {
		s.add(sum{1, int64(len(ms[i].Payload))}, 1)
	}
	return s
}

// bounds is the stored state of a log, beside its chunks.
type bounds struct {
	start Tally
	kept  sum // the messages before start that are still there
	holes sum // the messages from start on that are not

	// From sparseEnd on, a message is there unless it lies before start. Below it, see sparse.go.
	sparseEnd uint64
	markers   int64
	// Below asideEnd the chunks do not count, and untidy is one more than where rewriteFormat1 goes on, or zero. See upgrade.go.
	asideEnd, rewriteFrom uint64

	erasedTo    uint64 // what was cut off below it has been deleted
	erasedBytes int64  // start.Bytes, less what Erase has yet to report
	dropped     int64
	review      uint64 // one more than where reviewStep goes on, or zero
	checkpoints []checkpoint
	commits     []checkpoint // see thin.go
}

// holesBefore returns what is missing between start and end, given what is there.
func (b *bounds) holesBefore(end *Tally, present sum) (holes sum) {
	if end.Seq > b.start.Seq {
		holes = sum{int64(end.Seq - b.start.Seq), end.Bytes - b.start.Bytes}
	}
	holes.add(present, -1)
	return holes
}

func (l *Log) saveBounds() { l.journal.Set(keys.In(l.id, keys.Bounds), l.bounds.encode()) }

func (b *bounds) encode() []byte {
	w := b.start.appendTo(nil).Int(b.kept.count).Int(b.kept.bytes).Uint(b.erasedTo).Int(b.erasedBytes).Int(b.dropped)
	w = w.Uint(b.review).Uint(uint64(len(b.checkpoints)))
	for _, m := range b.checkpoints {
		w = w.Uint(m.seq).Int(m.at)
	}
	w = w.Int(b.holes.count).Int(b.holes.bytes).Uint(b.sparseEnd).Int(b.markers).Uint(b.asideEnd).Uint(b.rewriteFrom)
	w = w.Uint(uint64(len(b.commits)))
	for _, m := range b.commits {
		w = w.Uint(m.seq).Int(m.at).Ints(m.offsets)
	}
	return b.start.extents.appendTo(w)
}

func (l *Log) loadBounds() {
	key := keys.In(l.id, keys.Bounds)
	value, stored := l.journal.Get(key)
	complete := false
	if stored {
		var ok bool
		complete, ok = l.bounds.decode(value)
		if !ok {
			l.journal.Corrupt(key)
		}
		l.stragglers = stragglers{kept: l.kept.count > 0}
	}
	if !complete {
		l.upgrade()
	}
}

// decode also reports whether the value has what format 1 lacks.
func (b *bounds) decode(value []byte) (complete, ok bool) {
	r := codec.Read(value)
	b.start.read(&r)
	b.kept, b.erasedTo, b.erasedBytes, b.dropped = sum{r.Int(), r.Int()}, r.Uint(), r.Int(), r.Int()
	b.review = r.Uint()
	for range r.Len() {
		b.checkpoints = append(b.checkpoints, checkpoint{seq: r.Uint(), at: r.Int()})
	}
	if len(r.Rest()) == 0 {
		return false, r.OK()
	}
	b.holes, b.sparseEnd, b.markers, b.asideEnd, b.rewriteFrom = sum{r.Int(), r.Int()}, r.Uint(), r.Int(), r.Uint(), r.Uint()
	for range r.Len() {
		b.commits = append(b.commits, checkpoint{r.Uint(), r.Int(), r.Ints(nil)})
	}
	b.start.extents = extents{r.Uint(), r.Uint()}
	return true, r.OK()
}

// Erase deletes the chunks that have been cut off, if there are enough or all is set. It returns the bytes that have
// been freed since it last returned any.
func (l *Log) Erase(all bool) (freed int64) {
	freed = l.start.Bytes - l.erasedBytes
	if freed <= 0 || freed < eraseBytes && !all {
		return 0
	}
	if l.kept.count == 0 && l.sparseEnd > 0 && l.sparseEnd <= l.start.Seq { // The sparse part has no messages left.
		if l.markers > 0 {
			l.journal.DeleteRange(l.markerKey(0), l.markerKey(l.sparseEnd))
		}
		l.sparseEnd, l.markers, l.rewriteFrom, l.erasedTo = 0, 0, 0, 0
	}
	if l.erasedTo < l.start.Seq {
		l.journal.DeleteRange(l.prefix.Uint(l.erasedTo), l.prefix.Uint(l.start.Seq))
	}
	l.erasedTo, l.erasedBytes = max(l.erasedTo, l.start.Seq), l.start.Bytes
	l.saveBounds()
	return freed
}

// Erased returns the keys among which all that was erased lay.
func (l *Log) Erased() (start, end keys.Key) { return keys.Of(l.id), l.prefix.Uint(l.erasedTo) }

// CountDropped adds to the number of messages that were removed before they were consumed.
func (l *Log) CountDropped(n int) {
	l.dropped += int64(n)
	l.saveBounds()
}

// Dropped returns that number.
func (l *Log) Dropped() int64 { return l.dropped }
