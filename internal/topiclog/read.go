package topiclog

import (
	"iter"
	"sort"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/keys"
)

// Get returns the message at seq, if the log holds it.
func (l *Log) Get(seq uint64) (Message, bool) {
	if seq < l.start.Seq {
		return l.firstAside(seq, seq+1)
	} else if l.holes.has(seq) {
		return Message{}, false
	}
	return l.read(seq, 0)
}

// SurelyHolds is true of a confirmed message that has been neither trimmed nor removed. It reads nothing.
func (l *Log) SurelyHolds(seq uint64) bool {
	return l.start.Seq <= seq && seq < l.visible.Seq && !l.holes.has(seq)
}

// Next returns the first message at or after seq, for a reader that will go on from there.
func (l *Log) Next(seq uint64) (Message, bool) {
	if seq < l.start.Seq {
		if m, ok := l.firstAside(seq, l.start.Seq); ok {
			return m, true
		}
		seq = l.start.Seq
	}
	return l.read(l.holes.skip(seq), min(l.cache.budget/32, 256<<10))
}

// ReadNext is Next, without the copying.
func (l *Log) ReadNext(seq uint64, m *Message) (ok bool) {
	if c := l.recent; c != nil && c.holds(seq) && seq >= l.start.Seq && l.holes.count == 0 {
		c.read(seq, m)
		return true
	}
	*m, ok = l.Next(seq)
	return ok
}

// Previous returns the last message before seq.
func (l *Log) Previous(seq uint64) (m Message, ok bool) {
	for seq = min(seq, l.visible.Seq); seq > l.start.Seq; seq-- {
		if !l.holes.has(seq - 1) {
			return l.read(seq-1, 0)
		}
	}
	aside := keys.In(l.id, keys.Aside)
	l.journal.ScanBack(aside, aside.Uint(seq), func(key, value []byte) bool {
		m, ok = l.decodeAside(key, value)
		return false
	})
	return m, ok
}

// Between yields the messages from one sequence number up to another.
func (l *Log) Between(from, to uint64) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for from < to {
			m, ok := l.Next(from)
			if !ok || m.Seq >= to || !yield(m) {
				return
			}
			from = m.Seq + 1
		}
	}
}

func (l *Log) read(seq uint64, readAhead int64) (Message, bool) {
	if seq >= l.visible.Seq {
		return Message{}, false
	}
	if l.recent == nil || !l.recent.holds(seq) {
		if l.recent = l.inCache(seq); l.recent == nil {
			if l.recent = l.load(seq, readAhead); l.recent == nil {
				return Message{}, false
			}
		}
	}
	return l.recent.message(seq), true
}

func (l *Log) firstAside(from, to uint64) (m Message, ok bool) {
	if from = max(from, l.asideFrom); l.asideCount == 0 || from >= to {
		return m, false
	}
	aside := keys.In(l.id, keys.Aside)
	l.journal.Scan(aside.Uint(from), aside.Uint(to), func(key, value []byte) bool {
		m, ok = l.decodeAside(key, value)
		return false
	})
	if ok && from == l.asideFrom {
		l.asideFrom = m.Seq
	}
	return m, ok
}

func (l *Log) decodeAside(key, value []byte) (Message, bool) {
	c, ok := decodeChunk(keys.Last(key), value)
	if !ok {
		l.journal.Corrupt(key)
		return Message{}, false
	}
	return c.message(c.first), true
}

// TallyAt sums up the messages before seq, which must lie between Start and End.
func (l *Log) TallyAt(seq uint64) Tally {
	if seq <= l.start.Seq {
		return l.start.clone()
	}
	m, ok := l.read(seq, 0)
	if !ok {
		return l.visible.clone()
	}
	t := l.tallyBehind(m.chunk)
	for ; t.Seq > seq; t.Seq-- {
		later := m.chunk.message(t.Seq - 1)
		t.Bytes -= int64(len(later.Payload))
		t.Offsets[later.Queue]--
	}
	return t
}

func (l *Log) tallyBehind(c *chunk) (t Tally) {
	if !c.readTally(&t) {
		l.journal.Corrupt(l.prefix.Uint(c.end() - 1))
		return Tally{}
	}
	return t
}

// seek returns the first message that is beyond some point, or End. Passed says whether a chunk holds
// such a message or follows one; the chunks are searched by halves with it.
func (l *Log) seek(beyond func(Message) bool, passed func(*chunk) bool) uint64 {
	for m := range l.Between(0, l.start.Seq) {
		if beyond(m) {
			return m.Seq
		}
	}
	from := l.start.Seq + uint64(sort.Search(int(l.visible.Seq-l.start.Seq), func(i int) bool {
		m, ok := l.read(l.start.Seq+uint64(i), 0)
		return !ok || passed(m.chunk)
	}))
	for m := range l.Between(from, l.visible.Seq) {
		if beyond(m) {
			return m.Seq
		}
	}
	return l.visible.Seq
}

// SeekTime returns the first message whose time has reached some point, or End.
func (l *Log) SeekTime(reached func(clock.Instant) bool) uint64 {
	return l.seek(func(m Message) bool { return reached(m.At()) }, func(c *chunk) bool { return reached(c.at) })
}

// SeekOffsets returns the first message whose offset has reached the one given for its queue, or End.
func (l *Log) SeekOffsets(offset func(queue int) int64) uint64 {
	return l.seek(func(m Message) bool { return m.Offset >= offset(m.Queue) }, func(c *chunk) bool {
		for queue, next := range l.tallyBehind(c).Offsets {
			if next > max(offset(queue), l.start.Offset(queue)) {
				return true
			}
		}
		return false
	})
}

// OffsetsAt returns, for each queue, the offset of its first message at or after seq.
func (l *Log) OffsetsAt(seq uint64) []int64 {
	offsets := l.TallyAt(seq).Offsets
	for m := range l.Between(seq, l.start.Seq) {
		offsets[m.Queue] = min(offsets[m.Queue], m.Offset)
	}
	return offsets
}
