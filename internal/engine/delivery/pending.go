package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Pending returns the number of unfinished messages before the cursor.
func (s *State) Pending() (n int64) {
	for _, q := range s.queues {
		n += q.pending
	}
	return n
}

func (s *State) parkedCount() int64 { return s.Pending() - int64(len(s.active)) - s.retrying - s.held }

// Oldest returns the first unfinished message. It is not parked, since a lane's head is older.
func (s *State) Oldest() uint64 { return s.firstUnparked(0, s.front()) }

// FirstUnfinished returns a sequence number up to which the messages from another on are all finished.
func (s *State) FirstUnfinished(from uint64) uint64 {
	if s.parkedCount() > 0 {
		return max(from, s.firstUnparked(0, s.cursor))
	}
	return s.firstUnparked(from, max(from, s.cursor))
}

// firstUnparked returns the first active or deferred message in a range, or else its end.
func (s *State) firstUnparked(from, to uint64) uint64 {
	for ref := range s.active {
		if ref.Seq() >= from {
			to = min(to, ref.Seq())
		}
	}
	s.eachDeferred(from, to, func(ref Ref) bool {
		to = ref.Seq()
		return false
	})
	return to
}

func (s *State) eachDeferred(from, to uint64, visit func(Ref) bool) {
	if s.retrying+s.held > 0 {
		s.journal.Scan(s.key(keys.Deferred, refAt(from)), s.key(keys.Deferred, refAt(to)), func(key, _ []byte) bool {
			return visit(Ref(keys.Last(key)))
		})
	}
}

// MarkNeeded sets needed for each of the messages, which are in order, that the subscription has yet to finish.
func (s *State) MarkNeeded(ms []topiclog.Message, needed []bool) {
	deferred, finder, anyParked := s.deferredAmong(ms), parkedFinder{}, s.parkedCount() > 0
	for i, m := range ms {
		_, isDeferred := slices.BinarySearch(deferred, RefOf(m))
		switch {
		case isDeferred || s.active[RefOf(m)] != nil:
			needed[i] = true
		case !s.passed(m):
			needed[i] = s.Takes(m) || needed[i]
		case anyParked:
			needed[i] = s.findParked(finder, m) != nil || needed[i]
		}
	}
}

// deferredAmong returns, sorted, the deferred ones among messages and their close neighbours.
func (s *State) deferredAmong(ms []topiclog.Message) (refs []Ref) {
	const near = 16
	for len(ms) > 0 {
		n := 1
		for n < len(ms) && ms[n].Seq-ms[n-1].Seq <= near {
			n++
		}
		s.eachDeferred(ms[0].Seq, ms[n-1].Seq+1, func(ref Ref) bool {
			refs = append(refs, ref)
			return true
		})
		ms = ms[n:]
	}
	return refs
}

// Drained reports whether the subscription is done with all of one queue.
func (s *State) Drained(id int) bool {
	q := s.queue(id)
	return q.pending == 0 && max(q.floor, s.log.Start().Offset(id)) >= s.log.End().Offset(id)
}

// Deferred returns up to limit messages that wait for a retry or are held, from a sequence number on.
func (s *State) Deferred(from uint64, limit int) []topiclog.Message {
	return s.messages(s.deferredRefs(from, limit))
}

func (s *State) deferredRefs(from uint64, limit int) (refs []Ref) {
	s.eachDeferred(from, s.log.End().Seq, func(ref Ref) bool {
		refs = append(refs, ref)
		return len(refs) < limit
	})
	return refs
}

// messages returns the first of them, up to about a megabyte.
func (s *State) messages(refs []Ref) []topiclog.Message {
	seqs := make([]uint64, len(refs))
	for i, ref := range refs {
		seqs[i] = ref.Seq()
	}
	return s.log.GetAll(seqs)
}

// Heads returns where the unfinished messages below a sequence number lie that the subscription has taken up, and that are not
// parked behind another. It stops once it has more than limit.
func (s *State) Heads(below uint64, limit int) (seqs []uint64) {
	add := func(ref Ref) bool {
		seqs = append(seqs, ref.Seq())
		return len(seqs) <= limit
	}
	for ref := range s.active {
		if ref.Seq() < below && !add(ref) {
			return seqs
		}
	}
	s.eachDeferred(0, below, add)
	return seqs
}
