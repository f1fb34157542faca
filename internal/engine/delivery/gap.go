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

// findBefore returns the gap that a class's next message would leave in its lane. It reports false if it has to be called
// again, and otherwise has made the reads of takeUp.
func (s *State) findBefore(c *class, m *topiclog.Message) (before uint64, done bool) {
	if !m.Payload.Has(record.Group) {
		return noGap, true
	}
	overtakes := m.Seq > s.cursor && s.policy.Order == mqtype.OrderByGroup && !s.isAlone(c, m.Seq)
	if overtakes && !s.index.Extend(&s.unmixed, s.cursor, m.Seq+1) {
		return noGap, false
	}
	if !overtakes || s.unmixed.Has(m.Payload.Field(record.Group), s.cursor, m.Seq+1) {
		return noGap, s.laneLoaded(m)
	}
	if !s.index.CoverGroups(s.cursor, m.Seq+1) {
		return noGap, false
	}
	message := *m
	var found uint64
	done = s.journal.InMemory(func() {
		found = s.missingBefore(message.Payload.Field(record.Group), message.Seq)
		s.previewLane(&message)
	})
	if !done {
		s.previewBefore(c)
	}
	return found, done
}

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

// missingBefore returns the last awaited message of a group before another as a gap, unless one that has been taken up follows it.
func (s *State) missingBefore(group []byte, seq uint64) uint64 {
	for {
		m, ok := s.index.Before(group, s.cursor, seq)
		switch {
		case !ok || s.takenAhead(&m) && m.Offset >= s.queue(m.Queue).floor:
			return noGap
		case s.awaits(m):
			return m.Seq + 1
		}
		seq = m.Seq
	}
}

// missingAfter returns the first awaited message of a lane after another as a gap, if any is before the lane's gapEnd.
func (s *State) missingAfter(l *lane, seq uint64) uint64 {
	for {
		m, ok := s.index.After([]byte(l.key), max(seq+1, s.cursor), l.gapEnd)
		switch {
		case !ok:
			return noGap
		case s.awaits(m):
			return m.Seq + 1
		}
		seq = m.Seq
	}
}

// previewLane makes the reads that taking a message up needs for its lane.
func (s *State) previewLane(m *topiclog.Message) {
	s.findLane(laneKey(s.policy.Order, *m))
	if l := s.laneWithGap(m); l != nil {
		if l.gap == m.Seq+1 {
			s.missingAfter(l, m.Seq)
		}
		s.previewRefill(l)
	}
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

// trackGap precedes taking a message up, wanted or not. Before is what missingBefore returns for it.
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
		s.moveGap(l, s.missingAfter(l, m.Seq))
	}
	l.gapEnd = max(l.gapEnd, m.Seq+1)
	s.laneChanged(l)
	s.gapMoved = l
}

func (s *State) moveGap(l *lane, to uint64) {
	l.gap = to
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
		to := s.missingBefore([]byte(l.key), m.Seq)
		if to == noGap {
			to = s.missingAfter(l, m.Seq)
		}
		s.moveGap(l, to)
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
