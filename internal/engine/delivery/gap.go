package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// The messages of one group may be in different classes, so one may be taken up before an earlier one. Its lane then has a
// gap: a message that has yet to be taken up, behind which all stay parked. Every message before the gap that has been taken up
// has none missing before it. So it is enough to look at a message's neighbours in its group.

// noGap is the gap of a lane that has none. Otherwise a gap is one more than its message's sequence number.
const noGap uint64 = 0

// search is how far a look for a group's missing message has come, since a long one takes several steps. It is not stored.
type search struct {
	of   uint64 // one more than the sequence number of the message at which it began
	at   uint64
	done bool
	gap  uint64 // what it has found
}

// resumed returns the search if it began at a message, and otherwise a new one.
func (h search) resumed(seq uint64) search {
	if h.of != seq+1 {
		return search{of: seq + 1, at: seq}
	}
	return h
}

// findBefore returns the gap that a class's next message would leave in its lane, unless that has an earlier one. It reports
// false if it has to be called again, and otherwise has made the reads of takeUp.
func (s *State) findBefore(c *class, m *topiclog.Message) (before uint64, done bool) {
	if !m.Payload.Has(record.Group) {
		return noGap, true
	}
	group := m.Payload.Field(record.Group)
	if l := s.byKey[string(group)]; l != nil && l.isBehindGap(m.Seq) {
		return noGap, true
	}
	overtakes := m.Seq > s.cursor && s.policy.Order == mqtype.OrderByGroup && !s.isAlone(c, m.Seq)
	if overtakes && !s.index.Extend(&s.unmixed, s.cursor, m.Seq+1) {
		return noGap, false
	}
	if !overtakes || s.unmixed.Has(group, s.cursor, m.Seq+1) {
		return noGap, s.laneLoaded(m)
	}
	if !s.index.CoverGroups(s.cursor, m.Seq+1) {
		return noGap, false
	}
	from, found := c.search.resumed(m.Seq), search{}
	if !s.journal.InMemory(func() { found = s.searchBefore(group, from) }) {
		s.laneLoaded(m) // One trip to the store serves both.
		s.previewBefore(c)
		return noGap, false
	}
	if !found.done {
		c.search = found
		return noGap, false
	}
	return found.gap, s.laneLoaded(m)
}

func (l *lane) isBehindGap(seq uint64) bool { return l.gap != noGap && l.gap <= seq }

// isAlone reports whether no other class has a message below a sequence number that has yet to be taken up.
func (s *State) isAlone(c *class, seq uint64) bool {
	const few = 4
	if len(s.byTerm) > few {
		return false
	}
	for priority := range s.levels {
		if s.levels[priority].to < seq {
			return false
		}
	}
	for _, other := range s.byTerm {
		if other != c && other.open && other.from < seq {
			return false
		}
	}
	return true
}

// previewBefore asks for what the next few messages will need, so that one trip to the store serves them all.
func (s *State) previewBefore(c *class) {
	seqs := slices.DeleteFunc(s.upcomingSeqs(c, 8), func(seq uint64) bool { return !s.log.Cached(seq) })
	seqs = seqs[:min(len(seqs), 8)]
	s.journal.Probe(func() {
		for _, seq := range seqs {
			if m, ok := s.log.Get(seq); ok && m.Payload.Has(record.Group) && s.index.HasGroups(s.cursor, seq) {
				s.index.Before(m.Payload.Field(record.Group), s.cursor, seq)
			}
		}
	})
}

// searchBytes is about how much one step of a search reads. Each message counts as at least a stepCount-th of it.
const searchBytes = 1 << 20

// searchStep does a step of looking for an awaited message. Next returns the one to look at after a sequence number, if any.
func (s *State) searchStep(h search, next func(at uint64) (topiclog.Message, bool)) search {
	for size := 0; size < searchBytes && !h.done; {
		m, ok := next(h.at)
		switch {
		case !ok:
			h.done = true
		case s.awaits(m):
			h.done, h.gap = true, m.Seq+1
		default:
			h.at, size = m.Seq, size+max(len(m.Payload), searchBytes/stepCount)
		}
	}
	return h
}

// searchBefore does a step of looking for the last awaited message of a group before another. It finds none if one that has been
// taken up follows that.
func (s *State) searchBefore(group []byte, h search) search {
	return s.searchStep(h, func(at uint64) (topiclog.Message, bool) {
		m, ok := s.index.Before(group, s.cursor, at)
		taken := ok && s.takenAhead(&m) && m.Offset >= s.queue(m.Queue).floor
		return m, ok && !taken
	})
}

// searchAfter does a step of looking for the first awaited message of a lane after another, and before the lane's gapEnd.
func (s *State) searchAfter(l *lane, h search) search {
	return s.searchStep(h, func(at uint64) (topiclog.Message, bool) {
		return s.index.After([]byte(l.key), max(at+1, s.cursor), l.gapEnd)
	})
}

// nextGap returns the gap that follows a lane's present one.
func (s *State) nextGap(l *lane) uint64 {
	h := l.search.resumed(l.gap - 1)
	for !h.done {
		h = s.searchAfter(l, h)
	}
	return h.gap
}

// gapLoaded is laneLoaded while any lane has a gap. If the message fills one, it leaves nextGap only the last step.
func (s *State) gapLoaded(m topiclog.Message) bool {
	var l *lane
	find := func() {
		s.findLane(laneKey(s.policy.Order, m))
		l = s.laneWithGap(&m)
		if l != nil && !l.isBehindGap(m.Seq) {
			s.previewRefill(l)
		}
	}
	if !s.journal.InMemory(find) {
		return false
	}
	if l == nil || l.gap != m.Seq+1 {
		return true
	}
	from, found := l.search.resumed(m.Seq), search{}
	if !s.index.CoverGroups(s.cursor, l.gapEnd) || !s.journal.InMemory(func() { found = s.searchAfter(l, from) }) {
		return false
	}
	if !found.done {
		l.search = found
	}
	return found.done
}

// laneWithGap returns the lane of a message's group, if that has a gap.
func (s *State) laneWithGap(m *topiclog.Message) *lane {
	if s.gaps == 0 || !m.Payload.Has(record.Group) {
		return nil
	}
	if l := s.findLane(m.Payload.Field(record.Group)); l != nil && l.gap != noGap {
		return l
	}
	return nil
}

// trackGap precedes taking a message up, wanted or not. Before is what findBefore returns for it.
func (s *State) trackGap(m *topiclog.Message, before uint64) {
	l := s.laneWithGap(m)
	switch {
	case l == nil && before == noGap:
		return
	case l == nil:
		l = s.lane(m.Payload.Field(record.Group))
		l.gap = before
		s.gaps++
	case before != noGap:
		l.gap = min(l.gap, before)
	case l.gap == m.Seq+1:
		s.moveGap(l, s.nextGap(l))
	}
	l.gapEnd = max(l.gapEnd, m.Seq+1)
	s.laneChanged(l)
	if !l.isBehindGap(m.Seq) {
		s.gapMoved = l
	}
}

func (s *State) moveGap(l *lane, to uint64) {
	l.gap, l.search = to, search{}
	if to == noGap {
		s.gaps--
	}
}

// refillBehindGap follows trackGap, once its message is in the lane if it is wanted.
func (s *State) refillBehindGap() {
	l := s.gapMoved
	s.gapMoved = nil
	if l != nil && l.first == nil {
		s.advance(l)
	}
}

// gapWithout returns the gap that a lane has once the message of its present one is removed.
func (s *State) gapWithout(l *lane) uint64 {
	h := search{at: l.gap - 1}
	for !h.done {
		h = s.searchBefore([]byte(l.key), h)
	}
	if h.gap != noGap {
		return h.gap
	}
	return s.nextGap(l)
}

// previewRemoved is the preview of Removed.
func (s *State) previewRemoved(ms []topiclog.Message) {
	for i := range ms {
		if l := s.laneWithGap(&ms[i]); l != nil && l.gap == ms[i].Seq+1 {
			s.searchBefore([]byte(l.key), search{at: ms[i].Seq})
			s.searchAfter(l, l.search.resumed(ms[i].Seq))
			s.previewRefill(l)
		}
	}
}

// Removed follows the removal of messages from the log, once they have been forgotten.
func (s *State) Removed(ms []topiclog.Message) {
	for i := range ms {
		m := &ms[i]
		if q := s.queue(m.Queue); m.Seq >= s.cursor && m.Offset >= q.floor && s.takenAhead(m) {
			q.early--
		}
		s.trailing = s.trailing || m.Seq == s.cursor && s.cursor < s.frontier
		l := s.laneWithGap(m)
		if l == nil || l.gap != m.Seq+1 {
			continue
		}
		s.moveGap(l, s.gapWithout(l))
		s.laneChanged(l)
		s.gapMoved = l
		s.refillBehindGap()
	}
}

// beforeGap returns how many of a lane's sorted refs may become active.
func (l *lane) beforeGap(refs []Ref) int {
	if l.gap == noGap {
		return len(refs)
	}
	n, _ := slices.BinarySearch(refs, refAt(l.gap))
	return n
}
