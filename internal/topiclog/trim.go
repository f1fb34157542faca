package topiclog

import (
	"bytes"
	"slices"

	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
)

// eraseBytes is how much is trimmed before the chunks are really deleted. Range deletes slow every
// later read, so they must be rare.
const eraseBytes = 4 << 20

// bounds is the stored state of a log's start.
type bounds struct {
	start                  Tally
	asideCount, asideBytes int64
	erasedTo               uint64 // chunks that end below it have been deleted
	erasedBytes            int64  // start.Bytes at that time
	dropped                int64
	review                 uint64 // one more than where reviewAside goes on, or zero
	marks                  []mark
}

func (l *Log) saveBounds() {
	w := l.start.appendTo(nil).Int(l.asideCount).Int(l.asideBytes).Uint(l.erasedTo).Int(l.erasedBytes).Int(l.dropped)
	w = w.Uint(l.review).Uint(uint64(len(l.marks)))
	for _, m := range l.marks {
		w = w.Uint(m.seq).Int(m.at)
	}
	l.journal.Set(keys.In(l.id, keys.Bounds), w)
}

func (l *Log) loadBounds() {
	key := keys.In(l.id, keys.Bounds)
	value, ok := l.journal.Get(key)
	if !ok {
		l.stragglers.oldest = Never
		return
	}
	if !l.bounds.decode(value) {
		l.journal.Corrupt(key)
	}
	l.stragglers.aside = l.asideCount > 0
}

func (b *bounds) decode(value []byte) bool {
	r := codec.Read(value)
	b.start.read(&r)
	b.asideCount, b.asideBytes, b.erasedTo, b.erasedBytes, b.dropped = r.Int(), r.Int(), r.Uint(), r.Int(), r.Int()
	b.review = r.Uint()
	for range r.Len() {
		b.marks = append(b.marks, mark{r.Uint(), r.Int()})
	}
	return r.OK()
}

// Trim removes the messages from Start up to a sequence number, but sets those in keep aside. Keep
// must be sorted, without repeats, and within that range.
func (l *Log) Trim(to uint64, keep []uint64) {
	from := l.start.Seq
	if to <= from {
		return
	}
	to = l.holes.skip(to)
	for m := range l.Between(from, min(to, l.visible.indexed)) {
		if _, kept := slices.BinarySearch(keep, m.Seq); !kept {
			l.unindex(m)
		}
	}
	l.dropAnnotations(from, to, keep)
	for _, seq := range keep {
		if m, ok := l.Get(seq); ok {
			l.setAside(m)
		}
	}
	l.closeHoles(to)
	l.start = l.TallyAt(to)
	l.saveBounds()
}

func (l *Log) setAside(m Message) {
	b := builder{at: m.At()}
	b.add(m.Queue, m.Offset, m.Payload, nil)
	l.journal.Set(keys.In(l.id, keys.Aside).Uint(m.Seq), b.finish(m.chunk.epoch, &Tally{Seq: m.Seq + 1}).data)
	l.asideCount++
	l.asideBytes += int64(len(m.Payload))
}

// RemoveAside removes a message that lies before Start.
func (l *Log) RemoveAside(m Message) {
	l.journal.Delete(keys.In(l.id, keys.Aside).Uint(m.Seq))
	l.unindex(m)
	l.dropAnnotations(m.Seq, m.Seq+1, nil)
	l.asideCount--
	l.asideBytes -= int64(len(m.Payload))
	l.erasedBytes -= int64(len(m.Payload)) // makes Erase report it
	l.saveBounds()
}

// dropAnnotations deletes the trace events and fates in a range of sequence numbers.
func (l *Log) dropAnnotations(from, to uint64, keep []uint64) {
	for _, table := range [...]keys.Table{keys.Trace, keys.Fates} {
		prefix := keys.In(l.id, table)
		l.journal.Scan(prefix.Uint(from), prefix.Uint(to), func(key, _ []byte) bool {
			seq, _ := keys.LastTwo(key)
			if _, kept := slices.BinarySearch(keep, seq); !kept {
				l.journal.Delete(bytes.Clone(key))
			}
			return true
		})
	}
}

// Erase deletes the trimmed chunks from the store, if there are enough or all is set. It returns the
// bytes that this freed.
func (l *Log) Erase(all bool) (freed int64) {
	freed = l.start.Bytes - l.erasedBytes
	if freed == 0 || freed < eraseBytes && !all {
		return 0
	}
	if l.erasedTo < l.start.Seq {
		l.journal.DeleteRange(l.prefix.Uint(l.erasedTo), l.prefix.Uint(l.start.Seq))
	}
	l.erasedTo, l.erasedBytes = l.start.Seq, l.start.Bytes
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
