package delivery

import "github.com/pocketmq/mq/internal/engine/topiclog"

// backlogCount is the counting that cannot be done by subtraction. It is kept up once begun, so that asking
// again costs only what is new, and it is not stored.
type backlogCount struct {
	counted      uint64 // each queue's ahead is its awaited messages from the cursor up to here
	head         uint64 // no awaited message lies from the cursor up to here
	doneBelow    uint64 // see MayNeed
	doneBelowAt  int64
	dueCountedTo duePlace
	dueCount     int64 // retries that are due before dueCountedTo
	// The messages that were last seen at the cursor, as the oldest, and as the oldest that waits.
	atCursor, atOldest, atQueued summary
}

// summary is what counting needs of a message, so that a backlog which stands still is not read again.
type summary struct {
	known, wanted bool
	seq           uint64
	queue         int
	offset, at    int64
}

// summarize brings g to the first message at or after seq, and reports whether there is one.
func (s *State) summarize(g *summary, seq uint64) bool {
	if !g.known || g.seq != seq || !s.log.SurelyHolds(seq) {
		*g = summary{}
		misses := s.journal.Misses()
		if m, ok := s.log.Next(seq); ok {
			*g = summary{true, s.Takes(m) && !s.takenAhead(&m), m.Seq, m.Queue, m.Offset, m.At().Steady}
		}
		g.known = g.known && s.journal.Misses() == misses
	}
	return g.known
}

// front returns where the first awaited message lies, once Count is done.
func (s *State) front() uint64 { return max(s.cursor, s.head) }

// findFront passes over a bounded number of messages that are not awaited, with the cursor as far as skipLimit allows. It
// reports whether there may be more.
func (s *State) findFront(skipLimit int64) (more bool) {
	if more, kept := s.SkipUnwanted(skipLimit); kept == Never {
		return more
	}
	var m topiclog.Message
	for range scanStep {
		found, loaded := s.Read(s.front(), &m)
		switch {
		case !found || !loaded:
			return !loaded
		case s.awaits(m):
			s.head = m.Seq
			return false
		}
		s.head = m.Seq + 1
	}
	return true
}

// awaitsNext reports whether the subscription will take up the message at its front.
func (s *State) awaitsNext() bool {
	g := &s.atCursor
	return s.summarize(g, s.front()) && g.wanted && g.offset >= s.queue(g.queue).floor
}

// Backlog is the unfinished messages.
type Backlog struct {
	Ready, InFlight, Retrying, Held int64
	// PerQueue is the sum of the four, for each queue.
	PerQueue []int64
	// Oldest is the steady time at which the oldest entered its queue, or 0.
	Oldest int64
}

func (s *State) resetCount() {
	s.head, s.doneBelow, s.doneBelowAt, s.atCursor = 0, 0, 0, summary{}
	s.resetAhead()
}

func (s *State) resetAhead() {
	s.counted = 0
	for i := range s.queues {
		s.queues[i].ahead = 0
	}
}

// uniform reports whether the subscription wants each offset from its floors to the end of the log.
func (s *State) uniform() bool { return s.wantsAll && s.cursor >= s.log.UniformFrom() }

// Count does a bounded share of the counting that Backlog needs, and reports whether more is left. The limit is
// that of SkipUnwanted.
func (s *State) Count(skipLimit int64) (more bool) {
	if s.hasDueWork() {
		return true
	}
	if s.Pending() == 0 && s.cursor == s.log.End().Seq {
		s.resetAhead()
		return false
	}
	var settled bool
	if !s.journal.InMemory(func() { settled = s.awaitsNext() && s.atCursor.seq == s.front() }) {
		return true
	}
	if !settled {
		if more := s.findFront(skipLimit); more {
			return true
		}
	}
	if s.counted <= s.cursor { // Whether a redriven copy is awaited may have changed since it was counted.
		s.resetAhead()
	}
	if more := s.countAhead(); more {
		return true
	}
	if more := s.countDue(); more {
		return true
	}
	return !s.journal.Probe(func() {
		s.summarize(&s.atOldest, s.Oldest())
		s.QueuedSince()
	})
}

func (s *State) countAhead() (more bool) {
	if s.uniform() {
		return false
	}
	var m topiclog.Message
	for range scanStep {
		found, loaded := s.Read(max(s.counted, s.cursor), &m)
		if !found || !loaded {
			return !loaded
		}
		s.counted = m.Seq + 1
		if s.awaits(m) {
			s.queue(m.Queue).ahead++
		}
	}
	return true
}

func (s *State) countDue() (more bool) {
	from, end := duePlace{s.nextDue, 0}, duePlace{s.now() + 1, 0}
	if from.before(s.dueCountedTo) {
		from = s.dueCountedTo
	}
	if !from.before(end) {
		return false
	}
	var n int64
	var to duePlace
	count := func() {
		n, to = 0, end
		// The range must not end at the present, or what has been loaded for it would never cover the next try.
		s.journal.Scan(s.dueKey(from.due, from.ref), s.dueKey(unclaimed, 0), func(key, _ []byte) bool {
			if !duePlaceOf(key).before(end) {
				return false
			}
			if n == scanStep {
				to = duePlaceOf(key)
				return false
			}
			n++
			return true
		})
	}
	if !s.journal.InMemory(count) {
		return true
	}
	s.dueCount, s.dueCountedTo = s.dueCount+n, to
	return to != end
}

// Backlog returns the unfinished messages. Call Count until it is done first.
func (s *State) Backlog() Backlog {
	end := s.log.End()
	b := Backlog{InFlight: s.leased, Retrying: s.retrying - s.dueCount - s.unclaimed - s.queued, Held: s.held, PerQueue: make([]int64, len(end.Offsets))}
	for id, next := range end.Offsets {
		q := s.queue(id)
		b.PerQueue[id] = q.pending + max(q.ahead, 0)
		if s.uniform() {
			b.PerQueue[id] = q.pending + max(0, next-max(q.floor, s.log.Start().Offset(id))-q.early)
		}
		b.Ready += b.PerQueue[id]
	}
	if b.Ready > 0 && s.summarize(&s.atOldest, s.Oldest()) {
		b.Oldest = s.atOldest.at
	}
	b.Ready -= b.InFlight + b.Retrying + b.Held
	return b
}

// QueuedSince returns the steady time at which the oldest message that waits only for a consumer, and has
// not failed, entered its queue, or 0. Call Count until it is done first.
func (s *State) QueuedSince() int64 {
	seq := s.front()
	for e := s.ready.first; e != nil; e = e.links[inReadyList].next {
		if e.attempts == 0 {
			seq = min(seq, e.ref.Seq())
		}
	}
	if s.lined > 0 {
		for ref, e := range s.active {
			if e.phase == lined && e.attempts == 0 {
				seq = min(seq, ref.Seq())
			}
		}
	}
	if (seq < s.front() || s.awaitsNext()) && s.summarize(&s.atQueued, seq) {
		return s.atQueued.at
	}
	return 0
}
