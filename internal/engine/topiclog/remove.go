package topiclog

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/pocketmq/mq/internal/format/keys"
)

// removal is a change to a log, with all that has to be read for it.
type removal struct {
	victims []Message // in order
	// kept is the messages that Start passes although they stay, in order.
	kept        []Message
	start       Tally
	annotations []keys.Key
}

// Remove removes messages, which must be in order, wherever they lie. Their subscribers have to forget them.
func (l *Log) Remove(ms []Message) { l.apply(l.plan(ms, nil)) }

// PreviewRemove makes the reads that Remove would, for a probe.
func (l *Log) PreviewRemove(ms []Message) { l.plan(ms, nil) }

func (l *Log) plan(victims, kept []Message) removal {
	r := removal{victims: victims, kept: kept, start: l.startAfter(victims, kept)}
	for len(victims) > 0 {
		n := 1
		for n < len(victims) && victims[n].Seq-victims[n-1].Seq <= annotationGap {
			n++
		}
		r.annotations = l.appendAnnotations(r.annotations, victims[0].Seq, victims[n-1].Seq+1, victims[:n])
		victims = victims[n:]
	}
	if l.sparseEndAfter(&r) > l.sparseEnd {
		l.startChunk()
	}
	return r
}

// startAfter returns where Start is once it has passed all of two lists that it can.
func (l *Log) startAfter(victims, kept []Message) Tally {
	victims = victims[countBelow(victims, l.start.Seq):]
	to := l.start.Seq
	var last *chunk
	for {
		switch {
		case len(victims) > 0 && victims[0].Seq == to:
			last, victims = victims[0].chunk, victims[1:]
		case len(kept) > 0 && kept[0].Seq == to:
			last, kept = kept[0].chunk, kept[1:]
		case last != nil && to <= last.end():
			return l.tallyIn(last, to)
		default:
			return l.TallyAt(to)
		}
		to = l.nextSeq(to + 1)
	}
}

// nextSeq returns the first message at or after seq, which must not lie before Start, or End.
func (l *Log) nextSeq(seq uint64) uint64 {
	if seq >= l.sparseEnd {
		return seq
	}
	if m, ok := l.Next(seq); ok {
		return m.Seq
	}
	return l.visible.Seq
}

func countBelow(ms []Message, seq uint64) int {
	n, _ := slices.BinarySearchFunc(ms, seq, compareSeq)
	return n
}

func compareSeq(m Message, seq uint64) int { return cmp.Compare(m.Seq, seq) }

// sparseEndAfter returns the end of the last chunk that a removal leaves with a gap, or with a message before Start.
func (l *Log) sparseEndAfter(r *removal) uint64 {
	end := l.sparseEnd
	for _, m := range r.victims {
		if m.Seq >= l.asideEnd && (m.Seq < l.sparseEnd || m.Seq >= r.start.Seq) {
			end = max(end, m.chunk.end())
		}
	}
	if n := len(r.kept); n > 0 {
		end = max(end, r.kept[n-1].chunk.end())
	}
	return end
}

func (l *Log) apply(r removal) {
	if len(r.victims) == 0 && r.start.Seq == l.start.Seq {
		return
	}
	for _, key := range r.annotations {
		l.journal.Delete(key)
	}
	for _, m := range r.victims {
		for key := range l.indexKeys(m.Seq, m.Payload) {
			l.journal.Delete(key)
		}
	}
	aside, rest := r.victims[:countBelow(r.victims, l.start.Seq)], r.victims[countBelow(r.victims, l.start.Seq):]
	l.removeAside(aside)
	l.extendSparse(l.sparseEndAfter(&r))

	// Whatever Start passes in the sparse part is a hole, unless it is kept.
	inPlace := rest[:countBelow(rest, l.sparseEnd)]
	var passed sum
	if l.start.Seq < l.sparseEnd {
		passed = sum{int64(r.start.Seq - l.start.Seq), r.start.Bytes - l.start.Bytes}
		passed.add(sumOf(rest[len(inPlace):]), -1)
	}
	l.kept.add(sumOf(r.kept), 1)
	l.holes.add(sumOf(inPlace), 1)
	l.holes.add(sumOf(r.kept), 1)
	l.holes.add(passed, -1)
	l.erasedBytes += passed.bytes
	l.start = r.start
	l.punchAll(inPlace)
	l.saveBounds()
}

func (l *Log) removeAside(ms []Message) {
	l.kept.add(sumOf(ms), -1)
	moved := countBelow(ms, l.asideEnd)
	for _, m := range ms[:moved] {
		l.journal.Delete(keys.In(l.id, keys.Aside).Uint(m.Seq))
		l.erasedBytes -= int64(len(m.Payload))
	}
	l.punchAll(ms[moved:])
}

// annotationGap is the distance between two victims from which on their annotations are looked for separately.
const annotationGap = 64

// appendAnnotations adds the keys of the trace events and dispositions in a range of sequence numbers. Unless victims is nil,
// it takes only theirs.
func (l *Log) appendAnnotations(found []keys.Key, from, to uint64, victims []Message) []keys.Key {
	if from >= l.annotatedEnd {
		return found
	}
	for _, table := range [...]keys.Table{keys.Trace, keys.Dispositions} {
		prefix := keys.In(l.id, table)
		l.journal.Scan(prefix.Uint(from), prefix.Uint(to), func(key, value []byte) bool {
			seq, _ := keys.LastTwo(key)
			if _, removed := slices.BinarySearchFunc(victims, seq, compareSeq); removed || victims == nil {
				found = append(found, bytes.Clone(key))
				if table == keys.Dispositions && hasResult(value) {
					found = append(found, l.resultKey(keys.LastTwo(key)))
				}
			}
			return true
		})
	}
	return found
}
