package topiclog

import (
	"slices"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Messages are cut off without being read if at least minCut in a row are finished, and at most maxCut at a time.
const minCut, maxCut = 512, 2048

// attempt applies what plan returns, unless that needs data which is not in memory. It reports whether it has.
func (l *Log) attempt(plan func() removal) bool {
	var r removal
	if !l.journal.InMemory(func() { r = plan() }) {
		return false
	}
	l.apply(r)
	return true
}

// planTrim moves Start toward a sequence number. It keeps what is needed, or was finished after expired.
func (l *Log) planTrim(to uint64, expired int64) removal {
	from := l.start.Seq
	if from >= max(l.sparseEnd, l.visible.indexed) {
		end := min(to, from+maxCut, l.subscribers.FirstUnfinished(from))
		if late := l.finishedAfter(expired, from, end); len(late) > 0 {
			end = late[0]
		}
		if end == to || end >= from+minCut {
			return removal{start: l.TallyAt(end), annotations: l.appendAnnotations(nil, from, end, nil)}
		}
	}
	page, _ := l.Page(from, to)
	return l.plan(l.divide(page, expired))
}

// divide parts messages, which are in order, into those that may go and those that must stay.
func (l *Log) divide(ms []Message, expired int64) (finished, kept []Message) {
	if len(ms) == 0 {
		return nil, nil
	}
	needed, late := l.subscribers.Needed(ms), l.finishedAfter(expired, ms[0].Seq, ms[len(ms)-1].Seq+1)
	for i, m := range ms {
		if _, recent := slices.BinarySearch(late, m.Seq); recent || needed[i] {
			kept = append(kept, m)
		} else {
			finished = append(finished, m)
		}
	}
	return finished, kept
}

// finishedAfter returns the stragglers in a range of sequence numbers whose time is after t.
func (l *Log) finishedAfter(t int64, from, to uint64) (seqs []uint64) {
	if t == Never || l.stragglers.oldest == Never {
		return nil
	}
	late := keys.In(l.id, keys.Late)
	l.journal.Scan(late.Uint(from), late.Uint(to), func(key, value []byte) bool {
		if r := codec.Read(value); r.Int() > t {
			seqs = append(seqs, keys.Last(key))
		}
		return true
	})
	return seqs
}

// Reclaim does a bounded share of the work of removing finished messages, oldest first and whatever
// their retention, until the log holds at most limit bytes. It reports whether to call it again.
func (l *Log) Reclaim(limit, now int64) (more bool) {
	if l.Bytes() <= limit {
		return false
	}
	if more := l.reviewStep(now); more {
		return true
	}
	if l.stragglers.kept {
		resume, done := l.reap(l.oldest, max(l.start.Seq, l.commitPass.goal.seq), Never)
		l.stragglers.kept = !done || resume > 0
		return true
	}
	before := l.start.Seq
	if done := l.attempt(func() removal { return l.planReclaim(limit) }); !done || l.start.Seq > before {
		return true
	}
	goal, lags := l.commitCheckpoint(now)
	return lags && l.removeCommitted(goal, Never)
}

// planReclaim passes messages that are needed only to get at others.
func (l *Log) planReclaim(limit int64) removal {
	cursor := l.subscribers.Cursor()
	page, rest := l.Page(l.start.Seq, cursor)
	finished, kept := l.divide(page, Never)
	excess, n := l.Bytes()-limit, 0
	for ; n < len(finished) && excess > 0; n++ {
		excess -= int64(len(finished[n].Payload))
	}
	switch {
	case n > 0:
		return l.plan(finished[:n], kept[:countBelow(kept, finished[n-1].Seq)])
	case rest < cursor && excess > 0:
		return l.plan(nil, kept)
	}
	return l.plan(nil, nil)
}
