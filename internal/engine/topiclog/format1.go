package topiclog

import (
	"iter"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Format 1 copied the messages that Start passed to a table of their own, from which they are still read. It also left
// every chunk whole, however many of its messages had been removed.

// upgrade completes the bounds of a log of format 1, or of one that has none yet.
func (l *Log) upgrade() {
	l.asideEnd = l.start.Seq
	l.journal.Scan(l.markerKey(l.start.Seq), keys.In(l.id, keys.Holes).End(), func(key, value []byte) bool {
		r := codec.Read(value)
		l.holes.add(sum{1, r.Int()}, 1)
		l.sparseEnd = keys.Last(key) + 1
		return true
	})
	if l.erasedTo < l.start.Seq {
		l.journal.DeleteRange(l.prefix.Uint(l.erasedTo), l.prefix.Uint(l.start.Seq))
	}
	l.erasedTo = max(l.start.Seq, l.sparseEnd)
	l.markers = l.holes.count
	if l.markers > 0 {
		l.rewriteFrom = l.start.Seq + 1
	}
	if l.erasedTo > 0 {
		l.saveBounds()
	}
}

// rewriteFormat1 frees the space in the next chunk that format 1 has left with markers. It reports whether to call it again.
func (l *Log) rewriteFormat1() bool {
	if l.rewriteFrom == 0 {
		return false
	}
	var c *chunk
	find := func() {
		c = nil
		if key := l.journal.First(l.markerKey(max(l.rewriteFrom, 1)-1), l.markerKey(l.sparseEnd)); key != nil {
			c = l.chunkFrom(keys.Last(key), 0)
		}
	}
	if !l.journal.InMemory(find) {
		return true
	}
	l.rewriteFrom = 0
	if c != nil && c.first < l.sparseEnd {
		l.rewriteFrom = c.end() + 1
		l.extendSparse(c.end())
		l.punch(c, nil)
	}
	l.saveBounds()
	return true
}

// firstMoved returns the first message in a range that format 1 has copied aside.
func (l *Log) firstMoved(from, to uint64) (Message, bool) {
	for m := range l.movedBetween(from, to, 0) {
		return m, true
	}
	return Message{}, false
}

// moved yields those messages, from seq on.
func (l *Log) moved(seq uint64) iter.Seq[Message] {
	return l.movedBetween(max(seq, l.oldest), Never, pageBytes)
}

func (l *Log) movedBetween(from, to uint64, readAhead int) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		if l.kept.count == 0 {
			return
		}
		aside := keys.In(l.id, keys.Aside)
		l.journal.ScanValues(aside.Uint(from), aside.Uint(min(to, l.asideEnd)), readAhead, func(key, value []byte) bool {
			c, ok := decodeChunk(keys.Last(key), value)
			if !ok {
				l.journal.Corrupt(key)
			}
			return ok && yield(c.message(c.first))
		})
	}
}
