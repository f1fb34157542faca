package topiclog

import (
	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
)

// holes is the messages that were removed from the middle of a log. Their chunks never change, so
// readers skip them until Start passes.
type holes struct {
	bySeq *btree.BTreeG[hole] // nil if there are none
	count int64
	bytes int64
}

type hole struct {
	seq  uint64
	size int64
}

func (h *holes) has(seq uint64) bool { return h.count > 0 && h.bySeq.Has(hole{seq: seq}) }

// skip returns the first sequence number from seq on that is no hole.
func (h *holes) skip(seq uint64) uint64 {
	for h.has(seq) {
		seq++
	}
	return seq
}

// end returns a sequence number that all holes lie below.
func (h *holes) end() uint64 {
	if h.count == 0 {
		return 0
	}
	last, _ := h.bySeq.Max()
	return last.seq + 1
}

func (h *holes) add(x hole) {
	if h.bySeq == nil {
		h.bySeq = btree.NewG(32, func(a, b hole) bool { return a.seq < b.seq })
	}
	h.bySeq.ReplaceOrInsert(x)
	h.count, h.bytes = h.count+1, h.bytes+x.size
}

func (l *Log) loadHoles() {
	table := keys.In(l.id, keys.Holes)
	l.journal.Scan(table.Uint(l.start.Seq), table.End(), func(key, value []byte) bool {
		r := codec.Read(value)
		l.holes.add(hole{keys.Last(key), r.Int()})
		return true
	})
}

// closeHoles forgets the holes below a sequence number, which is about to become Start.
func (l *Log) closeHoles(to uint64) {
	for h := &l.holes; h.count > 0; {
		first, _ := h.bySeq.Min()
		if first.seq >= to {
			return
		}
		h.bySeq.DeleteMin()
		h.count, h.bytes = h.count-1, h.bytes-first.size
		l.journal.Delete(keys.In(l.id, keys.Holes).Uint(first.seq))
	}
}

// Remove removes messages, which must be in order, wherever they lie. Their readers have to forget them.
func (l *Log) Remove(ms []Message) {
	to := l.start.Seq
	for _, m := range ms {
		switch {
		case m.Seq < l.start.Seq:
			l.RemoveAside(m)
		case m.Seq == to:
			to = l.holes.skip(to + 1)
		default:
			l.unindex(m)
			l.dropAnnotations(m.Seq, m.Seq+1, nil)
			l.holes.add(hole{m.Seq, int64(len(m.Payload))})
			l.journal.Set(keys.In(l.id, keys.Holes).Uint(m.Seq), codec.Writer(nil).Int(int64(len(m.Payload))))
		}
	}
	l.Trim(to, nil)
}
