package topiclog

import (
	"slices"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Below sparseEnd, a message is there if its chunk says so. A message that is removed there gets a delete marker at
// first. Once a quarter of its chunk is such garbage, the chunk is written again with a placeholder for each removed
// message, and once all of it is, the chunk is deleted. So no message is ever moved, removing costs no memory, and at
// most a third more than the messages is stored.

// extendSparse moves sparseEnd. The trimmed messages that it passes have to go first.
func (l *Log) extendSparse(end uint64) {
	if end <= l.sparseEnd {
		return
	}
	c := l.startChunk()
	if l.erasedTo < l.start.Seq && (c == nil || l.erasedTo < c.first) {
		l.journal.DeleteRange(l.prefix.Uint(l.erasedTo), l.prefix.Uint(l.start.Seq))
	}
	for _, trimmed := range l.cached[l.search(l.sparseEnd):l.search(max(l.start.Seq, l.sparseEnd))] {
		trimmed.states = slices.Repeat([]state{placeholder}, len(trimmed.starts))
	}
	l.recent = nil
	if c != nil {
		var seqs []uint64
		for seq := max(c.first, l.sparseEnd, l.asideEnd); seq < l.start.Seq; seq++ {
			seqs = append(seqs, seq)
		}
		l.punch(c, seqs)
	}
	l.sparseEnd, l.erasedTo = end, max(l.erasedTo, end)
}

// startChunk returns the chunk that holds Start, if it also holds messages that were cut off.
func (l *Log) startChunk() *chunk {
	if max(l.sparseEnd, l.asideEnd) >= l.start.Seq {
		return nil
	}
	if c := l.chunkFrom(l.start.Seq, 0); c != nil && c.first < l.start.Seq {
		return c
	}
	return nil
}

func (l *Log) punchAll(ms []Message) {
	var seqs []uint64
	for i, m := range ms {
		seqs = append(seqs, m.Seq)
		if i+1 == len(ms) || ms[i+1].chunk.first != m.chunk.first {
			l.punch(m.chunk, seqs)
			seqs = seqs[:0]
		}
	}
}

// punch removes messages from a chunk.
func (l *Log) punch(c *chunk, seqs []uint64) {
	c = l.current(c)
	for _, seq := range seqs {
		c.setState(seq, noMarker)
	}
	live, garbage := c.sizes()
	key := l.prefix.Uint(c.end() - 1)
	switch {
	case live == 0 && (c.end() < l.next.Seq || c.end() <= l.start.Seq): // The newest chunk says where the log ends.
		l.journal.Delete(key)
	case garbage > 0 && 3*garbage >= live:
		l.journal.Set(key, c.withPlaceholders())
		if live == 0 {
			l.emptyTail = key
		}
	default:
		for _, seq := range seqs {
			c.setState(seq, hasMarker)
			l.journal.Set(l.markerKey(seq), codec.Writer(nil).Int(c.size(seq)))
		}
		l.markers += int64(len(seqs))
		return
	}
	for i, s := range c.states {
		if s == hasMarker {
			l.journal.Delete(l.markerKey(c.first + uint64(i)))
			l.markers--
		}
		if s != present {
			c.states[i] = placeholder
		}
	}
	l.erasedBytes -= garbage
}

// current returns the copy of a chunk that later reads will see.
func (l *Log) current(c *chunk) *chunk {
	if cached := l.inCache(c.end() - 1); cached != nil && cached.first == c.first {
		c = cached
	} else if l.recent != nil && l.recent.first == c.first {
		c = l.recent
	}
	l.recent = c
	return c
}

func (l *Log) markerKey(seq uint64) keys.Key { return keys.In(l.id, keys.Holes).Uint(seq) }

// readMarkers finds the removed messages in consecutive chunks that have just been read.
func (l *Log) readMarkers(chunks []*chunk) {
	if len(chunks) == 0 {
		return
	}
	for seq := chunks[0].first; seq < min(l.asideEnd, chunks[0].end()); seq++ {
		if chunks[0].has(seq) {
			chunks[0].setState(seq, noMarker)
		}
	}
	if l.markers == 0 {
		return
	}
	l.journal.Scan(l.markerKey(chunks[0].first), l.markerKey(min(chunks[len(chunks)-1].end(), l.sparseEnd)), func(key, _ []byte) bool {
		seq := keys.Last(key)
		for chunks[0].end() <= seq {
			chunks = chunks[1:]
		}
		if chunks[0].holds(seq) {
			chunks[0].setState(seq, hasMarker)
		}
		return true
	})
}
