package delivery

import (
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// Where messages have priorities or tenants, whatever becomes ready is sorted into the lines of its class. The highest
// priority goes first, its classes take turns, and a class gives what is in its lines before it takes up a new message.

const (
	// lowerShare is the number of deliveries of which a lower priority gets one, if any is waiting.
	lowerShare = 20
	// turnSteps is how many messages a class may pass over in one turn.
	turnSteps = 64
)

// nextByClass is next, for a subscription that delivers by class.
func (s *State) nextByClass(filter int, budget *int) *entry {
	if s.HasUnclaimed() {
		if e := s.claim(filter, budget); e != nil && s.mayClaimNow(e) {
			return e
		}
	}
	if *budget < 0 || !s.gather(budget) {
		return nil
	}
	for ; *budget > 0; *budget-- {
		lv, passedOver := s.chooseLevel(budget)
		if lv == nil {
			s.activated = false
			break
		}
		c := lv.rotation.Front().Value.(*class)
		if s.limits.throttle(c, s) {
			s.suspend(c, throttled)
			continue
		}
		e := s.nextOf(c, budget)
		if *budget < 0 {
			break
		}
		if e == nil && s.ready.len > 0 { // It has filled a gap, and its turn goes on.
			if !s.sort(budget) {
				break
			}
			continue
		}
		s.endTurn(c, e != nil)
		if e != nil {
			s.countTurn(e, lv, passedOver)
			return e
		}
	}
	return nil
}

// mayClaimNow reports whether the limits let a claimed entry go out. If not, it has to wait for its turn.
func (s *State) mayClaimNow(e *entry) bool {
	m, _ := s.log.Get(e.ref.Seq())
	if s.limits.allows(m.Payload, s) {
		return true
	}
	s.listOf(e).push(e)
	return false
}

// gather brings the classes up to date with what has become ready or has arrived. It reports whether it has.
func (s *State) gather(budget *int) bool {
	if s.mayActivate() && !s.activated {
		waiting := s.retries.len
		if !s.activateDue(s.now()) {
			return false
		}
		s.activated = s.retries.len > waiting
	}
	if !s.looksAhead() {
		s.takeUpInOrder(budget)
	}
	if !s.looksAhead() || *budget < 0 { // It may just have come to the end of a replay.
		return *budget >= 0 && s.sort(budget)
	}
	if s.anyResting {
		for _, term := range slices.Sorted(maps.Keys(s.byTerm)) {
			if c := s.byTerm[term]; c.standing == resting {
				s.rotate(c)
			}
		}
		s.anyResting = false
	}
	return s.sort(budget) && s.followAhead() && s.index.CoverClasses(s.cursor)
}

// mayActivate is false unless there may be retries that are due, and there is room for their classes.
func (s *State) mayActivate() bool {
	return s.nextDue != Never && s.retries.len < activateStep && (s.lined < maxLined || len(s.byTerm) < maxClasses)
}

// sort moves the entries that are ready to their lines, and reports whether it has moved all.
func (s *State) sort(budget *int) bool {
	for _, l := range [...]*readyList{&s.ready, &s.retries} {
		for e := l.first; e != nil; e = l.first {
			if *budget <= 0 || e.class == nil && !s.classify(e) {
				return false
			}
			if s.lined >= maxLined {
				*budget = max(*budget-scanStep/stepCount, 0) // It causes writes.
			}
			l.remove(e)
			e.unused = false
			s.lineUp(e)
		}
	}
	return true
}

// classify reads a ready entry's class, unless its message is not in memory. It then asks for those behind it too.
func (s *State) classify(e *entry) bool {
	if !s.log.Cached(e.ref.Seq()) {
		var refs []Ref
		for next := e; next != nil && len(refs) < activateStep; next = next.links[inReadyList].next {
			refs = append(refs, next.ref)
		}
		if !s.journal.Probe(func() { s.messages(refs) }) {
			return false
		}
	}
	m, ok := s.message(e.ref)
	if ok {
		s.joinClassOf(e, &m)
	}
	return ok
}

func (s *State) joinClassOf(e *entry, m *topiclog.Message) {
	var buf [256]byte
	s.join(e, s.class(postings.AppendTerm(buf[:0], m.Payload)))
}

// chooseLevel returns the level whose turn it is, and what passedOver is after that turn. It returns nil if none has work, or
// if it has yet to find out which is the highest that has.
func (s *State) chooseLevel(budget *int) (chosen *level, passedOver int) {
	var unknown, atLimit bool // of any lower level
	var lower *level          // the one that has waited the longest
	lowerDue := s.passedOver >= lowerShare-1
	for priority := record.MaxPriority; priority >= 0; priority-- {
		lv := s.level(priority)
		// A lower level reads the store only once for each of its turns, or it would hold up the higher one.
		known := s.discover(priority, chosen == nil || lowerDue && lv.soughtFor <= s.served, budget)
		if *budget < 0 || !known && chosen == nil {
			return nil, 0
		}
		if lowerDue {
			lv.soughtFor = s.served + 1
		}
		atLimit = atLimit || chosen != nil && lv.throttled > 0
		switch {
		case lv.rotation.Len() == 0:
			unknown = unknown || !known
		case chosen == nil:
			chosen = lv
		case lower == nil || lv.servedAt < lower.servedAt:
			lower = lv
		}
	}
	switch {
	case lower != nil && lowerDue:
		return lower, 0
	case lower != nil || unknown:
		return chosen, min(s.passedOver+1, lowerShare)
	case atLimit: // Its tenant's higher priorities may be what keeps it there, so it keeps what it has earned.
		return chosen, s.passedOver
	}
	return chosen, 0
}

// nextOf returns a class's next message as a waiting entry, if it finds one.
func (s *State) nextOf(c *class, budget *int) *entry {
	hasRetry := !c.lines[retry].empty()
	if !hasRetry || c.retried {
		e := s.nextFreshOf(c, budget)
		if e != nil || *budget < 0 || !hasRetry {
			c.retried = c.retried && e == nil
			return e
		}
	}
	e := s.nextInLine(c, retry)
	if e == nil {
		*budget = -1
	}
	c.retried = e != nil
	return e
}

func (s *State) nextFreshOf(c *class, budget *int) *entry {
	if c.lines[fresh].empty() {
		return s.takeAhead(c, budget)
	}
	e := s.nextInLine(c, fresh)
	if e == nil {
		*budget = -1
	}
	return e
}

// endTurn moves a class from the front of its rotation.
func (s *State) endTurn(c *class, served bool) {
	switch {
	case !c.mayHaveWork():
		s.suspend(c, idle)
	case !served && !s.looksAhead():
		s.suspend(c, resting)
	default:
		s.level(c.priority()).rotation.MoveToBack(c.turn)
	}
}

func (s *State) countTurn(e *entry, lv *level, passedOver int) {
	e.passedOver, e.class.refusedAt = uint8(s.passedOver), 0
	s.served++
	s.activated = false
	lv.servedAt = s.served
	s.passedOver = passedOver
}

// undoTurn makes a waiting entry that has had its turn the next of its class, and that class the next of its level.
func (s *State) undoTurn(e *entry) {
	c := e.class
	if !e.retry {
		e.place = uint64(e.ref)
	}
	s.insert(e)
	c.retried, s.passedOver = !e.retry, int(e.passedOver)
	s.rotate(c)
	if c.standing == rotating {
		s.level(c.priority()).rotation.MoveToFront(c.turn)
	}
}

// mayHaveTurn is the part of MayHaveWork for a subscription that delivers by class.
func (s *State) mayHaveTurn() bool {
	if s.ready.len+s.retries.len > 0 || s.mayActivate() && s.nextDue <= s.now() {
		return true
	}
	ahead := s.looksAhead()
	for priority := range record.MaxPriority + 1 {
		if lv := s.level(priority); lv.rotation.Len() > 0 || ahead && !s.isKnown(lv) {
			return true
		}
	}
	if ahead {
		return s.anyResting
	}
	return s.mayTakeUpInOrder()
}
