package topiclog

import (
	"iter"

	"github.com/pocketmq/mq/internal/format/keys"
)

// Get returns the message at seq, if the log holds it.
func (l *Log) Get(seq uint64) (Message, bool) {
	switch {
	case seq < l.asideEnd:
		return l.firstMoved(seq, seq+1)
	case seq != l.firstPossible(seq):
		return Message{}, false
	}
	c := l.chunkFrom(seq, 0)
	if c == nil || !c.holds(seq) || !c.has(seq) {
		return Message{}, false
	}
	return c.message(seq), true
}

// firstPossible returns the first sequence number from seq on at which a chunk may have a message. It reads nothing.
func (l *Log) firstPossible(seq uint64) uint64 {
	seq = max(seq, l.asideEnd, l.oldest)
	if seq >= l.sparseEnd || l.kept.count == 0 {
		return max(seq, l.start.Seq)
	}
	return seq
}

// SurelyHolds is true only of a confirmed message that has been neither trimmed nor removed. It reads nothing.
func (l *Log) SurelyHolds(seq uint64) bool { return l.denseFrom() <= seq && seq < l.visible.Seq }

// MayHold is false only of a message that the log does not hold. It reads nothing.
func (l *Log) MayHold(seq uint64) bool {
	return seq >= l.start.Seq || l.kept.count > 0 && l.oldest <= seq && seq < max(l.sparseEnd, l.asideEnd)
}

// denseFrom returns the sequence number from which on the log holds every message.
func (l *Log) denseFrom() uint64 { return max(l.start.Seq, l.sparseEnd) }

// Next returns the first message at or after seq, for a caller that will go on from there.
func (l *Log) Next(seq uint64) (Message, bool) {
	misses := l.journal.Misses()
	m, ok := l.firstFrom(max(seq, l.oldest))
	if ok && seq <= l.oldest && l.journal.Misses() == misses {
		l.oldest = m.Seq
	}
	return m, ok
}

func (l *Log) firstFrom(seq uint64) (Message, bool) {
	if seq < l.asideEnd {
		if m, ok := l.firstMoved(seq, l.asideEnd); ok {
			return m, true
		}
	}
	for {
		seq = l.firstPossible(seq)
		c := l.chunkFrom(seq, min(l.cache.budget/32, 256<<10))
		if c == nil {
			return Message{}, false
		}
		for seq = l.firstPossible(max(seq, c.first)); seq < c.end(); seq = l.firstPossible(seq + 1) {
			if c.has(seq) {
				return c.message(seq), true
			}
		}
	}
}

// Loaded reports whether Next would find what it needs in memory. If not, the journal has a failed probe.
func (l *Log) Loaded(seq uint64) bool {
	return seq >= l.visible.Seq || l.Cached(seq) || l.probeNext(seq)
}

// Cached is true only of a message that the log holds in memory.
func (l *Log) Cached(seq uint64) bool {
	c := l.recent
	if c == nil || !c.holds(seq) {
		c = l.inCache(seq)
	}
	return c != nil && c.holds(seq) && c.has(seq) && (seq >= l.start.Seq || seq == l.firstPossible(seq))
}

func (l *Log) probeNext(seq uint64) bool { return l.journal.Probe(func() { l.Next(seq) }) }

// ReadNext is Next, without the copying.
func (l *Log) ReadNext(seq uint64, m *Message) (ok bool) {
	if c := l.recent; c != nil && c.holds(seq) && seq >= l.start.Seq && c.states == nil {
		c.read(seq, m)
		return true
	}
	*m, ok = l.Next(seq)
	return ok
}

// Previous returns the last message before seq.
func (l *Log) Previous(seq uint64) (Message, bool) {
	before := seq
	for seq = min(seq, l.visible.Seq); seq > l.firstPossible(0); {
		if seq <= l.start.Seq {
			seq = min(seq, l.sparseEnd)
		}
		c := l.chunkFrom(seq-1, 0)
		if c == nil || c.first >= seq {
			last, ok := l.lastKey(l.prefix, l.asideEnd, seq-1)
			if !ok {
				break
			}
			seq = last + 1
			continue
		}
		for ; seq > c.first; seq-- {
			if c.has(seq-1) && l.firstPossible(seq-1) == seq-1 {
				return c.message(seq - 1), true
			}
		}
	}
	if last, ok := l.lastKey(keys.In(l.id, keys.Aside), 0, min(before, l.asideEnd)); ok {
		return l.firstMoved(last, last+1)
	}
	return Message{}, false
}

// lastKey returns the highest sequence number in a range of a table.
func (l *Log) lastKey(table keys.Key, from, to uint64) (last uint64, ok bool) {
	l.journal.ScanBack(table.Uint(from), table.Uint(to), func(key, _ []byte) bool {
		last, ok = keys.Last(key), true
		return false
	})
	return last, ok
}

// Between yields the messages from one sequence number up to another.
func (l *Log) Between(from, to uint64) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for seq := from; seq < to; {
			m, ok := l.Next(seq)
			if !ok || m.Seq >= to || !yield(m) {
				return
			}
			seq = m.Seq + 1
		}
	}
}

// A page ends with the chunk in which it has reached this count or size.
const pageCount, pageBytes = 256, 1 << 20

// Page returns the first few messages in a range of sequence numbers, and where the rest begins.
func (l *Log) Page(from, to uint64) (page []Message, rest uint64) {
	size := 0
	for m := range l.Between(from, to) {
		full := len(page) >= pageCount || size >= pageBytes
		if full && m.chunk.first != page[len(page)-1].chunk.first {
			return page, m.Seq
		}
		page = append(page, m)
		size += len(m.Payload)
		if m.Seq+1 == m.chunk.end() && (len(page) >= pageCount || size >= pageBytes) {
			return page, m.Seq + 1
		}
	}
	return page, to
}

// chunkFrom returns the first chunk that ends above seq, or nil.
func (l *Log) chunkFrom(seq uint64, readAhead int64) *chunk {
	if seq >= l.visible.Seq {
		return nil
	}
	c := l.recent
	if c == nil || !c.covers(seq) {
		c = l.inCache(seq)
	}
	if c == nil {
		c = l.load(seq, readAhead)
	}
	if c != nil {
		l.recent = c
	}
	return c
}
