package topiclog

import (
	"sort"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/format/record"
)

// TallyAt sums up the messages before seq, which must lie between Start and End. It may count some that have been
// removed, and lie between seq and the next that has not.
func (l *Log) TallyAt(seq uint64) Tally {
	if seq <= l.start.Seq {
		return l.start.clone()
	}
	c := l.chunkFrom(seq, 0)
	if c == nil {
		return l.visible.clone()
	}
	return l.tallyIn(c, seq)
}

// tallyIn walks back from the end of a chunk.
func (l *Log) tallyIn(c *chunk, seq uint64) (t Tally) {
	if !c.readTally(&t) {
		l.journal.Corrupt(l.prefix.Uint(c.end() - 1))
		return Tally{}
	}
	for ; t.Seq > max(seq, c.first); t.Seq-- {
		t.Bytes -= c.size(t.Seq - 1)
		t.Offsets[c.message(t.Seq-1).Queue]--
	}
	return t
}

// seek returns a sequence number that no message beyond some point lies before, and no other chunk's message that is
// short of it lies after. Passed says whether a chunk holds such a message or follows one.
func (l *Log) seek(beyond func(Message) bool, passed func(*chunk) bool) uint64 {
	for m := range l.moved(0) {
		if beyond(m) {
			return m.Seq
		}
	}
	low, misses := l.firstPossible(0), l.journal.Misses()
	atOrAfter := func(i int) bool {
		if l.journal.Misses() != misses {
			return true // The rest of the search would go astray.
		}
		c := l.chunkFrom(l.firstPossible(low+uint64(i)), 0)
		return c == nil || passed(c)
	}
	from := low
	if !atOrAfter(0) {
		from += uint64(sort.Search(int(l.visible.Seq-low), atOrAfter))
	}
	if l.journal.Misses() != misses {
		return l.visible.Seq
	}
	c := l.chunkFrom(l.firstPossible(from), 0)
	if c == nil {
		return l.visible.Seq
	}
	for seq := l.firstPossible(max(from, c.first)); seq < c.end(); seq = l.firstPossible(seq + 1) {
		if c.has(seq) && beyond(c.message(seq)) {
			return seq
		}
	}
	return c.end()
}

// SeekTime returns where the messages begin whose time has reached some point.
func (l *Log) SeekTime(reached func(clock.Instant) bool) uint64 {
	return l.seek(func(m Message) bool { return reached(m.At()) }, func(c *chunk) bool { return reached(c.at) })
}

// SeekField returns where the messages that have record.Group, or any of record.Class, begin from a sequence number on.
// It may return too low a number, but not one below from.
func (l *Log) SeekField(fields record.Field, from uint64) uint64 {
	if l.Extent(fields) <= from {
		return l.visible.Seq
	}
	return max(from, l.seek(func(m Message) bool { return m.Seq >= from && m.Payload.Has(fields) }, func(c *chunk) bool {
		return l.tallyIn(c, c.end()).of(fields) > from
	}))
}

// SeekOffsets returns the first message whose offset has reached the one given for its queue, or End. If the message at
// such an offset has been removed, it may return a sequence number between that and the next.
func (l *Log) SeekOffsets(offset func(queue int) int64) uint64 {
	return l.seek(func(m Message) bool { return m.Offset >= offset(m.Queue) }, func(c *chunk) bool {
		for queue, next := range l.tallyIn(c, c.end()).Offsets {
			if next > offset(queue) && (next > l.start.Offset(queue) || l.kept.count > 0) {
				return true
			}
		}
		return false
	})
}

// OffsetsAt returns, for each queue, an offset that parts its messages before seq from the others.
func (l *Log) OffsetsAt(seq uint64) []int64 {
	m, ok := Message{}, false
	if seq < l.start.Seq {
		m, ok = l.Next(max(seq, l.asideEnd))
	}
	var offsets []int64
	if ok && m.Seq < l.start.Seq {
		offsets = l.tallyIn(m.chunk, m.Seq).Offsets
	} else {
		offsets = l.TallyAt(seq).Offsets
	}
	for m := range l.moved(seq) {
		if m.Queue < len(offsets) {
			offsets[m.Queue] = min(offsets[m.Queue], m.Offset)
		}
	}
	return offsets
}
