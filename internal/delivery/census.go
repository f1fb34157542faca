package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/topiclog"
)

// census is the counting that cannot be done by subtraction. It is kept up once begun, so that asking
// again costs only what is new, and it is not stored.
type census struct {
	counted     uint64 // each queue's ahead is its awaited messages from the cursor up to here
	head        uint64 // no awaited message lies from the cursor up to here
	doneBelow   uint64 // see MayOwe
	doneBelowAt int64
	ripeTo      int64
	ripe        int64 // retries that are due by ripeTo
	// The messages that were last seen at the cursor, as the oldest, and as the oldest that waits.
	atCursor, eldest, queued glance
}

// glance is what counting needs of a message, so that a backlog which stands still is not read again.
type glance struct {
	known, wanted bool
	seq           uint64
	queue         int
	offset, at    int64
}

// look brings g to the first message at or after seq, and reports whether there is one.
func (s *State) look(g *glance, seq uint64) bool {
	if !g.known || g.seq != seq || !s.log.SurelyHolds(seq) {
		*g = glance{}
		if m, ok := s.log.Next(seq); ok {
			*g = glance{true, s.Takes(m), m.Seq, m.Queue, m.Offset, m.At().Steady}
		}
	}
	return g.known
}

// front returns where the first awaited message lies, once Count is done.
func (s *State) front() uint64 { return max(s.cursor, s.head) }

// findFront passes over a bounded number of messages that are not awaited, with the cursor as far as the host allows. It
// reports whether there may be more.
func (s *State) findFront() (more bool) {
	if more, kept := s.SkipUnwantedUpTo(s.host.SkipLimit()); kept == Never {
		return more
	}
	n := 0
	for m := range s.log.Between(s.front(), Never) {
		if s.awaits(m) {
			s.head = m.Seq
			break
		}
		s.head = m.Seq + 1
		if n++; n == scanStep {
			return true
		}
	}
	return false
}

// awaitsNext reports whether the subscription will take up the message at its front.
func (s *State) awaitsNext() bool {
	g := &s.atCursor
	return s.look(g, s.front()) && g.wanted && g.offset >= s.queue(g.queue).floor
}

// Backlog is the unfinished messages.
type Backlog struct {
	Ready, InFlight, Retrying, Held int64
	// PerQueue is the sum of the four, for each queue.
	PerQueue []int64
	// Oldest is the steady time at which the oldest entered its queue, or 0.
	Oldest int64
}

func (s *State) forgetCount() {
	s.head, s.doneBelow, s.doneBelowAt, s.atCursor = 0, 0, 0, glance{}
	s.forgetAhead()
}

func (s *State) forgetAhead() {
	s.counted = 0
	for i := range s.queues {
		s.queues[i].ahead = 0
	}
}

// uniform reports whether the subscription wants each offset from its floors to the end of the log.
func (s *State) uniform() bool { return s.wantsAll && s.cursor >= s.log.UniformFrom() }

// Count does a bounded share of the counting that Backlog needs, and reports whether more is left.
func (s *State) Count() (more bool) {
	if settled := s.awaitsNext() && s.atCursor.seq == s.front(); !settled && s.findFront() {
		return true
	}
	if s.counted <= s.cursor { // Whether a redriven copy is awaited may have changed since it was counted.
		s.forgetAhead()
	}
	if !s.uniform() {
		n := 0
		for m := range s.log.Between(max(s.counted, s.cursor), s.log.End().Seq) {
			if s.counted = m.Seq + 1; s.awaits(m) {
				s.queue(m.Queue).ahead++
			}
			if n++; n == scanStep {
				return true
			}
		}
	}
	now := s.host.Now()
	if s.nextDue > now {
		return false
	}
	n, to := 0, now
	s.journal.Scan(s.dueKey(max(s.nextDue, s.ripeTo+1), 0), s.dueKey(now+1, 0), func(key, _ []byte) bool {
		due, _ := keys.LastTwo(key)
		if int64(due) > to {
			return false
		}
		s.ripe++
		if n++; n == scanStep {
			to = int64(due) // finish this moment, and stop
		}
		return true
	})
	s.ripeTo = max(s.ripeTo, to)
	return to < now
}

// Backlog returns the unfinished messages. Call Count until it is done first.
func (s *State) Backlog() Backlog {
	end := s.log.End()
	b := Backlog{InFlight: s.leased, Retrying: s.retrying - s.ripe - s.unclaimed, Held: s.held, PerQueue: make([]int64, len(end.Offsets))}
	for id, next := range end.Offsets {
		q := s.queue(id)
		b.PerQueue[id] = q.pending + max(q.ahead, 0)
		if s.uniform() {
			b.PerQueue[id] = q.pending + max(0, next-max(q.floor, s.log.Start().Offset(id)))
		}
		b.Ready += b.PerQueue[id]
	}
	if b.Ready > 0 && s.look(&s.eldest, s.Oldest()) {
		b.Oldest = s.eldest.at
	}
	b.Ready -= b.InFlight + b.Retrying + b.Held
	return b
}

// Oldest returns the first unfinished message. It is not parked, since a lane's head is older.
func (s *State) Oldest() uint64 {
	oldest := s.front()
	for ref := range s.hot {
		oldest = min(oldest, ref.Seq())
	}
	s.eachCold(0, oldest, func(ref Ref) bool {
		oldest = ref.Seq()
		return false
	})
	return oldest
}

// QueuedSince returns the steady time at which the oldest message that waits only for a consumer, and has
// not failed, entered its queue, or 0. Call Count until it is done first.
func (s *State) QueuedSince() int64 {
	seq := s.front()
	for e := s.ready.first; e != nil; e = e.next {
		if e.attempts == 0 {
			seq = min(seq, e.ref.Seq())
		}
	}
	if (seq < s.front() || s.awaitsNext()) && s.look(&s.queued, seq) {
		return s.queued.at
	}
	return 0
}

func (s *State) eachCold(from, to uint64, visit func(Ref) bool) {
	if s.retrying+s.held > 0 {
		s.journal.Scan(s.key(keys.Cold, refAt(from)), s.key(keys.Cold, refAt(to)), func(key, _ []byte) bool {
			return visit(Ref(keys.Last(key)))
		})
	}
}

// Pending returns the number of unfinished messages before the cursor.
func (s *State) Pending() (n int64) {
	for _, q := range s.queues {
		n += q.pending
	}
	return n
}

// Unfinished returns, sorted, the pending messages in a range of sequence numbers.
func (s *State) Unfinished(from, to uint64) (refs []Ref) {
	for ref := range s.hot {
		if from <= ref.Seq() && ref.Seq() < to {
			refs = append(refs, ref)
		}
	}
	s.eachCold(from, to, func(ref Ref) bool {
		refs = append(refs, ref)
		return true
	})
	if s.parkedCount() > 0 {
		finder := parkedFinder{}
		for m := range s.log.Between(from, to) {
			if !s.passed(m) {
				continue
			}
			if l, _, _ := s.findParked(finder, m); l != nil {
				refs = append(refs, RefOf(m))
			}
		}
	}
	slices.Sort(refs)
	return refs
}

// findParked tries both kinds of lane, since the order may have changed since m was parked.
func (s *State) findParked(f parkedFinder, m topiclog.Message) (l *lane, segment []Ref, i int) {
	return f.find(s, RefOf(m), laneKey(ByGroup, m), laneKey(ByQueue, m))
}

// Drained reports whether the subscription is done with all of one queue.
func (s *State) Drained(id int) bool {
	q := s.queue(id)
	return q.pending == 0 && max(q.floor, s.log.Start().Offset(id)) >= s.log.End().Offset(id)
}
