package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A class takes its messages up in order, wherever they lie, with the help of the topic's index. So two numbers say whether
// a message beyond the cursor has been taken up: how far its level knows which classes there are, and how far its class has
// come if that is open. Nothing is stored for each message, and the cursor follows behind.

// maxRuns is about how many runs all classes together keep in memory.
const maxRuns = 1 << 19

// lookahead is the part of that state which belongs to no class.
type lookahead struct {
	frontier uint64 // the highest to of any level
	// replayEnd is the frontier at the last reset of a queue, or change to OrderByGroup. Until the cursor is there, it alone takes
	// messages up.
	replayEnd uint64
	unmixed   postings.Unmixed
	trailing  bool // The message at the cursor may have been taken up.
}

// Frontier returns a sequence number from which on no message has been taken up.
func (s *State) Frontier() uint64 { return max(s.cursor, s.frontier) }

// looksAhead reports whether classes may take messages up. In queue order, nothing could overtake much.
func (s *State) looksAhead() bool {
	return s.policy.Order != mqtype.OrderByQueue && s.cursor >= s.replayEnd && !s.waitsForRoom()
}

// takenAhead reports whether a message that the cursor has yet to pass has been taken up, or found unwanted.
func (s *State) takenAhead(m *topiclog.Message) bool {
	if m.Seq >= s.frontier || m.Seq < s.queue(m.Queue).replayEnd {
		return false
	}
	var buf [256]byte
	term := postings.AppendTerm(buf[:0], m.Payload)
	if c := s.byTerm[string(term)]; c != nil && c.open {
		return m.Seq < c.from
	}
	return m.Seq < s.level(int(term[0])).to
}

// isKnown reports whether a level has opened all classes that have messages, or as many as it may.
func (s *State) isKnown(lv *level) bool {
	return max(lv.to, s.cursor) >= s.log.End().Seq || s.isFull(lv)
}

// discover opens some more of a level's classes, and reports whether it is known. It reads the store once at most, and only if
// it may.
func (s *State) discover(priority int, mayRead bool, budget *int) bool {
	for lv := s.level(priority); !s.isKnown(lv) && s.looksAhead(); mayRead = false {
		from := max(lv.to, s.cursor)
		inTail := s.index.InTail(from)
		if !inTail && !mayRead && s.index.HasPriority(priority) {
			return false
		}
		to := s.index.Classes(priority, from, func(term []byte, last postings.Run) {
			c := s.class(term)
			if !c.open {
				s.openClass(c, from, last)
				if !inTail {
					s.unsaved++ // There may be thousands.
				}
			}
			c.end = max(c.end, last.To)
		})
		if to <= from {
			*budget = -1
			return false
		}
		lv.to, s.frontier = to, max(s.frontier, to)
	}
	return true
}

func (s *State) openClass(c *class, from uint64, first postings.Run) {
	c.open, c.from, c.end, c.runs = true, from, 0, nil
	if first.From < first.To {
		c.runs = []postings.Run{first}
	}
	s.classChanged(c)
	s.rotate(c)
}

// nextSeq returns where an open class's next message lies. It closes a class that has none, and reports false. So it does,
// with a negative budget, if data is missing.
func (s *State) nextSeq(c *class, budget *int) (seq uint64, ok bool) {
	from, end := max(c.from, s.cursor), min(c.end, s.level(c.priority()).to)
	c.dropRuns(from)
	if len(c.runs) == 0 && from < end && !s.loadRuns(c) {
		*budget = -1
		return 0, false
	}
	if len(c.runs) == 0 || max(from, c.runs[0].From) >= end {
		c.open, c.runs = false, nil
		s.classChanged(c)
		return 0, false
	}
	return max(from, c.runs[0].From), true
}

func (c *class) dropRuns(below uint64) {
	for len(c.runs) > 0 && c.runs[0].To <= below {
		c.runs = c.runs[1:]
	}
}

// upcoming returns a class and some of those whose turn follows, as far as they are open. One trip to the store serves them all.
func (s *State) upcoming(c *class) []*class {
	const turns = 32
	classes := []*class{c}
	for at, n := c.turn, 1; at != nil && at.Next() != nil && n < turns; n++ {
		at = at.Next()
		if next := at.Value.(*class); next.open {
			next.dropRuns(max(next.from, s.cursor))
			classes = append(classes, next)
		}
	}
	return classes
}

// loadRuns looks up where a class's next messages lie, and reports false if that is not in memory.
func (s *State) loadRuns(c *class) bool {
	limit := min(max(maxRuns/len(s.byTerm), 4), 256)
	if from := max(c.from, s.cursor); s.index.InTail(from) {
		c.runs = s.index.Runs(c.term, from, limit)
		return true
	}
	lacking := slices.DeleteFunc(s.upcoming(c), func(c *class) bool { return len(c.runs) > 0 || c.from >= c.end })
	found := make([][]postings.Run, len(lacking))
	read := func() {
		for i, c := range lacking {
			found[i] = s.index.Runs(c.term, max(c.from, s.cursor), limit)
		}
	}
	if !s.journal.InMemory(read) {
		return false
	}
	for i, c := range lacking {
		c.runs = found[i]
	}
	return true
}

// takeAhead takes up a class's next messages, until it has one that can be leased, or has made another ready.
func (s *State) takeAhead(c *class, budget *int) *entry {
	ready := s.ready.len
	for steps := 0; c.open && s.looksAhead() && steps < turnSteps && *budget > 0 && s.ready.len == ready; steps++ {
		seq, ok := s.nextSeq(c, budget)
		if !ok {
			return nil
		}
		m := &s.current
		found, loaded := s.readAhead(c, seq, m)
		if loaded && (!found || m.Seq > seq) { // It has been removed.
			c.from = s.level(c.priority()).to
			if found {
				c.from = min(c.from, m.Seq)
			}
			s.classChanged(c)
			s.trailing = true
			continue
		}
		before := noGap
		if loaded {
			before, loaded = s.findBefore(c, m)
		}
		if !loaded {
			*budget = -1
			return nil
		}
		*budget--
		if e := s.takeUp(c, m, before); e != nil {
			return e
		}
	}
	return nil
}

// readAhead is Read, but fetches what follows the message only if the class is about to need that.
func (s *State) readAhead(c *class, seq uint64, m *topiclog.Message) (found, loaded bool) {
	const fewClasses, dense = 16, 32
	n := min(len(c.runs), 8)
	sequential := seq == s.cursor || len(s.byTerm) <= fewClasses && (c.runs[0].To-seq >= dense || n == 8 && c.runs[n-1].From-seq <= 8*dense)
	if !sequential && !s.log.Cached(seq) && !s.journal.Probe(func() { s.log.Get(seq) }) {
		s.previewTurns(c)
		return false, false
	}
	return s.Read(seq, m)
}

// previewTurns asks for the next messages of the classes whose turn follows, unless they are large.
func (s *State) previewTurns(c *class) {
	if s.log.Bytes() > s.log.Count()*(32<<10) {
		return
	}
	seqs := s.upcomingSeqs(c, 1)
	s.journal.Probe(func() {
		for _, seq := range seqs {
			s.log.Get(seq)
		}
	})
}

// upcomingSeqs returns where the next messages of the upcoming classes lie: one of each, or more if that makes too few.
func (s *State) upcomingSeqs(c *class, atLeast int) (seqs []uint64) {
	classes := s.upcoming(c)
	for _, next := range classes {
		end := len(seqs) + max(atLeast/len(classes), 1)
		for i := 0; i < len(next.runs) && len(seqs) < end; i++ {
			for seq := max(next.runs[i].From, next.from); seq < next.runs[i].To && len(seqs) < end; seq++ {
				seqs = append(seqs, seq)
			}
		}
	}
	return seqs
}

// takeUp is pass and admit, for a class's next message. Before is as in trackGap.
func (s *State) takeUp(c *class, m *topiclog.Message, before uint64) *entry {
	var pending bool
	if m.Seq == s.cursor {
		pending = s.pass(m)
		s.trailing = s.cursor < s.frontier
	} else if q := s.queue(m.Queue); m.Offset >= q.floor {
		s.trackGap(m, before)
		q.early++
		pending = s.take(m, q)
	}
	c.from, c.search = m.Seq+1, search{}
	s.classChanged(c)
	s.atCursor.wanted = s.atCursor.wanted && s.atCursor.seq != m.Seq
	var e *entry
	if pending {
		e = s.admit(m)
	}
	if e != nil {
		s.join(e, c)
	}
	if c.from >= c.end || s.index.InTail(c.from) { // It is cheap to find out now whether the class is done.
		s.nextSeq(c, new(int))
	}
	return e
}

// followAhead moves the cursor over some of what has been taken up ahead of it. It reports false if data is missing.
func (s *State) followAhead() bool {
	if !s.trailing {
		return true
	}
	before := s.cursor
	s.trailing, _ = s.SkipUnwanted(Never)
	return !s.trailing || s.cursor > before
}

func (s *State) mayTakeUpInOrder() bool {
	return s.cursor < min(s.log.End().Seq, s.barrier()) && !s.waitsForRoom() && (s.lined < maxLined/2 || s.cursor < s.replayEnd)
}

// takeUpInOrder makes some of the messages at the cursor ready.
func (s *State) takeUpInOrder(budget *int) {
	for n := 0; n < stepCount && *budget > scanStep/2 && s.mayTakeUpInOrder(); n++ {
		steps := scanStep / 4
		s.scanToReady(&steps)
		*budget -= scanStep/4 - steps
		if steps < 0 {
			*budget = -1
		}
	}
}

func (s *State) scanToReady(budget *int) {
	if e := s.scan(budget); e != nil && e.before() == nil {
		s.joinClassOf(e, &s.current)
		s.ready.push(e)
	}
	s.current = topiclog.Message{}
}

// CatchUp keeps a class that lags from pinning what others have finished beyond it: the cursor takes its messages up, and
// they wait in their lines. That is done to those which were stored by the steady time limit, and only if most of what lies
// ahead is finished, unless the limit is Never. Its results are those of SkipUnwanted.
func (s *State) CatchUp(limit int64) (more bool, kept int64) {
	var early int64
	for _, q := range s.queues {
		early += q.early
	}
	worthwhile := early > 0 && (limit == Never || s.cursor+2*uint64(early) >= s.frontier)
	if !worthwhile || s.clearing.running || s.waitsForRoom() || len(s.byTerm) >= maxClasses+minClasses || !s.host.HasRoom(0) {
		return false, Never
	}
	s.beginTake(0)
	var m topiclog.Message
	budget := scanStep
	for n := 0; n < stepCount && s.cursor < s.frontier && budget > 0; n++ {
		found, loaded := s.peek(&m)
		if loaded && !found {
			return false, Never
		}
		if loaded && m.At().Steady > limit {
			return false, m.At().Steady
		}
		steps := 1
		s.scanToReady(&steps)
		if !s.sort(&budget) || steps < 0 {
			break
		}
	}
	return true, Never
}

// reachAhead takes up the messages of a class as far as one of them. It reports false if it has to be called again.
func (s *State) reachAhead(m topiclog.Message, budget *int) bool {
	term := postings.AppendTerm(nil, m.Payload)
	if !s.passed(m) && (!s.index.CoverClasses(s.cursor) || !s.discover(int(term[0]), true, budget)) {
		return false
	}
	c := s.byTerm[string(term)]
	for c != nil && c.open && s.looksAhead() && !s.passed(m) && *budget > 0 && s.ready.len < suspectHorizon {
		if e := s.takeAhead(c, budget); e != nil {
			s.ready.push(e)
		}
	}
	return *budget >= 0
}

// replayAhead precedes the reset of a queue, which is to forget what has been taken up ahead in it.
func (s *State) replayAhead(q *queue) {
	if s.frontier > s.cursor {
		q.early, q.replayEnd, s.replayEnd = 0, s.frontier, s.frontier
		return
	}
	s.lookahead = lookahead{}
	for i := range s.queues {
		s.queues[i].replayEnd = 0
	}
	for priority := 0; s.levels != nil && priority <= record.MaxPriority; priority++ {
		s.levels[priority].to = 0
	}
	for _, c := range s.byTerm {
		if c.open {
			c.open, c.runs = false, nil
			s.classChanged(c)
		}
	}
}

// The forms in which a lookahead is stored.
const (
	noLookahead = iota
	lookingAhead
	replaying // The replay ends at the frontier, which does not move meanwhile.
)

// appendLookahead writes the lookahead to the progress record. It is of no account once the cursor has passed it.
func (s *State) appendLookahead(w codec.Writer) codec.Writer {
	switch {
	case s.frontier <= s.cursor:
		return w.Uint(noLookahead)
	case s.replayEnd <= s.cursor:
		w = w.Uint(lookingAhead)
	default:
		w = w.Uint(replaying)
	}
	for _, lv := range s.levels {
		w = w.Uint(lv.to)
	}
	for _, q := range s.queues {
		w = w.Int(q.early).Uint(q.replayEnd)
	}
	return w
}

func (s *State) readLookahead(r *codec.Reader) {
	form := r.Uint()
	if form == noLookahead {
		return
	}
	for priority := range record.MaxPriority + 1 {
		to := r.Uint()
		s.level(priority).to, s.frontier = to, max(s.frontier, to)
	}
	for i := range s.queues {
		q := &s.queues[i]
		q.early, q.replayEnd = r.Int(), r.Uint()
	}
	if form == replaying {
		s.replayEnd = s.frontier
	}
	s.trailing = true
}
