package topiclog

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
)

// Retention counts from when a message was finished, which is not stored for each message. Instead,
// now and then a mark notes how far all cursors have come. Only a straggler, a message that is
// finished after a mark has passed it, gets a time of its own.

// Never is later than any time.
const Never = math.MaxInt64

// marksPerRetention bounds the marks of a log, and so how long a message may outstay its retention.
const marksPerRetention = 64

// trimStep bounds the messages that one call looks at.
const trimStep = 8192

// mark says that by a steady time, every cursor had reached seq.
type mark struct {
	seq uint64
	at  int64
}

// stragglers is what is known in memory of the stragglers' times.
type stragglers struct {
	oldest int64  // no time is earlier; zero until a pass has looked
	resume uint64 // where the running pass goes on
	next   int64  // oldest, as far as the running pass has seen
	aside  bool   // some may lie before Start
}

// Readers tells what a log's subscribers still need.
type Readers interface {
	// Cursor returns a sequence number that all have reached. It is 0 if there are none.
	Cursor() uint64
	// Unfinished returns, sorted, the messages in a range below Cursor that some are not done with.
	Unfinished(from, to uint64) []uint64
}

// Marked returns the sequence number below which a message that is finished now is a straggler.
func (l *Log) Marked() uint64 {
	if n := len(l.marks); n > 0 {
		return max(l.marks[n-1].seq, l.start.Seq)
	}
	return l.start.Seq
}

// Straggled notes that a subscriber has finished a message below Marked.
func (l *Log) Straggled(seq uint64, now int64) {
	l.journal.Set(keys.In(l.id, keys.Late).Uint(seq), codec.Writer(nil).Int(now))
	s := &l.stragglers
	s.oldest, s.next, s.aside = min(s.oldest, now), min(s.next, now), true
}

// Abandoned notes that a subscriber may no longer need messages that were set aside for it. Their
// retention starts again.
func (l *Log) Abandoned() {
	if l.asideCount > 0 {
		l.review = 1
		l.saveBounds()
	}
}

// reviewAside does a bounded share of the work that Abandoned leaves, and reports whether there was any.
func (l *Log) reviewAside(now int64) bool {
	if l.review == 0 {
		return false
	}
	aside, from, n := keys.In(l.id, keys.Aside), max(l.review-1, l.asideFrom), 0
	l.review = 0
	l.journal.Scan(aside.Uint(from), aside.End(), func(key, _ []byte) bool {
		l.Straggled(keys.Last(key), now)
		if n++; n == trimStep {
			l.review = keys.Last(key) + 2
		}
		return l.review == 0
	})
	l.saveBounds()
	return true
}

// Unmark withdraws the marks beyond seq, because a cursor has gone back there.
func (l *Log) Unmark(seq uint64) {
	if i := slices.IndexFunc(l.marks, func(m mark) bool { return m.seq > seq }); i >= 0 {
		l.marks[i].seq, l.marks = seq, l.marks[:i+1]
		l.saveBounds()
	}
}

// Retain does a bounded share of the work of removing what was finished longer ago than retention.
// It returns when to call it again, unless the readers move.
func (l *Log) Retain(retention, now int64, h *clock.History) (next int64) {
	if l.reviewAside(now) {
		return now
	}
	cursor := l.readers.Cursor()
	l.Unmark(cursor)
	l.mark(cursor, retention, now)

	expired := h.Expired(now, retention)
	if len(l.marks) > 0 && l.marks[0].at <= expired {
		to := min(l.marks[0].seq, l.start.Seq+trimStep)
		if to == l.marks[0].seq {
			l.marks = l.marks[1:]
			l.saveBounds()
		}
		keep := append(l.readers.Unfinished(l.start.Seq, to), l.finishedAfter(expired, to)...)
		slices.Sort(keep)
		l.Trim(to, slices.Compact(keep))
		l.stragglers.aside = l.asideCount > 0
		return now
	}

	s := &l.stragglers
	if s.resume > 0 || s.oldest <= expired {
		if s.resume == 0 {
			s.next = Never
		}
		if s.resume = l.reap(s.resume, Never, expired); s.resume > 0 {
			return now
		}
		s.oldest = max(s.next, expired+retention/marksPerRetention+1)
	}
	next = s.oldest
	if len(l.marks) > 0 {
		next = min(next, l.marks[0].at)
	}
	if next > Never-retention {
		return Never
	}
	if next = h.Expiry(next, next+retention); next <= now { // Expired errs toward keeping.
		return now + int64(time.Second)
	}
	return next
}

func (l *Log) mark(cursor uint64, retention, now int64) {
	if cursor <= l.Marked() {
		return
	}
	if n := len(l.marks); n > 1 && now-l.marks[n-2].at < retention/marksPerRetention {
		l.marks = l.marks[:n-1]
	}
	l.marks = append(l.marks, mark{cursor, now})
	l.saveBounds()
}

// finishedAfter returns the stragglers from Start up to a sequence number whose time is after t.
func (l *Log) finishedAfter(t int64, to uint64) (seqs []uint64) {
	late := keys.In(l.id, keys.Late)
	l.journal.Scan(late.Uint(l.start.Seq), late.Uint(to), func(key, value []byte) bool {
		if r := codec.Read(value); r.Int() > t {
			seqs = append(seqs, keys.Last(key))
		}
		return true
	})
	return seqs
}

// reap removes the stragglers in a range whose time is at or before expired. A straggler that another
// subscriber still needs stays, and gets a new time when that one finishes it. Reap returns where to
// go on, or 0 at the end.
func (l *Log) reap(from, to uint64, expired int64) (resume uint64) {
	var ripe []uint64
	seen, late := 0, keys.In(l.id, keys.Late)
	l.journal.Scan(late.Uint(from), late.Uint(to), func(key, value []byte) bool {
		if seen++; seen > trimStep {
			resume = keys.Last(key)
			return false
		}
		reader := codec.Read(value)
		if at := reader.Int(); at > expired {
			l.stragglers.next = min(l.stragglers.next, at)
			return true
		}
		l.journal.Delete(bytes.Clone(key))
		ripe = append(ripe, keys.Last(key))
		return true
	})
	limit := min(l.start.Seq, l.readers.Cursor())
	if ripe = slices.DeleteFunc(ripe, func(seq uint64) bool { return seq >= limit }); len(ripe) == 0 {
		return resume
	}
	unfinished := l.readers.Unfinished(ripe[0], ripe[len(ripe)-1]+1)
	for _, seq := range ripe {
		if _, needed := slices.BinarySearch(unfinished, seq); !needed {
			if m, ok := l.Get(seq); ok {
				l.RemoveAside(m)
			}
		}
	}
	return resume
}

// Reclaim does a bounded share of the work of removing finished messages, oldest first and whatever
// their retention, until the log holds at most limit bytes. It reports whether to call it again.
func (l *Log) Reclaim(limit, now int64) (more bool) {
	if l.Bytes() <= limit {
		return false
	}
	if l.reviewAside(now) {
		return true
	}
	if l.stragglers.aside {
		l.stragglers.aside = l.reap(l.asideFrom, l.start.Seq, Never) > 0
		return true
	}
	from := l.start.Seq
	end := min(l.readers.Cursor(), from+trimStep)
	if end <= from {
		return false
	}
	keep, excess, to := l.readers.Unfinished(from, end), l.Bytes()-limit, from
	for m := range l.Between(from, end) {
		if _, needed := slices.BinarySearch(keep, m.Seq); !needed {
			if to, excess = m.Seq+1, excess-int64(len(m.Payload)); excess <= 0 {
				break
			}
		}
	}
	if to == from && end == from+trimStep {
		to = end // nothing to gain here, but there may be further on
	}
	n, _ := slices.BinarySearch(keep, to)
	l.Trim(to, keep[:n])
	return to > from
}
