package delivery

import "github.com/pocketmq/mq/internal/engine/topiclog"

// Standing is where a message is in its life, as far as a State can tell.
type Standing int

// The standings. A State says Done of whatever it has passed and is done with. It tells its host of the other
// endings, so their numbers are stored.
const (
	Unwanted Standing = iota
	Ready
	Blocked
	InFlight
	Retrying
	Held
	Done
	GivenUp Standing = 7
	Skipped Standing = 8
)

// UnderWay reports whether the subscription has yet to finish the message.
func (s Standing) UnderWay() bool { return Unwanted < s && s < Done }

// Status is what is known of one message.
type Status struct {
	Standing Standing
	Attempts int    // that have failed
	Reason   string // of the last failure
	Due      int64  // the end of a timed lease or a backoff
	Holder   uint64
}

// passed reports whether the subscription has taken a message up, or is never going to.
func (s *State) passed(m topiclog.Message) bool {
	return m.Seq < s.cursor || m.Offset < s.queue(m.Queue).floor
}

// Status returns what is known of a message. Call Expire first.
func (s *State) Status(m topiclog.Message) Status {
	if e := s.active[RefOf(m)]; e != nil {
		standing := [...]Standing{waiting: Blocked, ready: Ready, leased: InFlight, awaitingDuplicate: Blocked, paused: Blocked, deadPending: Blocked}[e.phase]
		return Status{standing, e.attempts, e.reason, s.dueOf(e.deadline), e.holder}
	}
	if value, ok := s.deferredValue(RefOf(m)); ok {
		h, _, _ := decodeHistory(value)
		h.due = s.dueOf(h.deadline)
		switch {
		case h.due == Never:
			return Status{Standing: Held, Attempts: h.attempts, Reason: h.reason}
		case h.due != unclaimed && h.due > s.host.Now():
			return Status{Standing: Retrying, Attempts: h.attempts, Reason: h.reason, Due: h.due}
		}
		return Status{Standing: Ready, Attempts: h.attempts, Reason: h.reason}
	}
	if s.parkedCount() > 0 && s.findParked(parkedFinder{}, m) != nil {
		return Status{Standing: Blocked}
	}
	switch {
	case s.passed(m):
		return Status{Standing: Done}
	case !s.Takes(m):
		return Status{Standing: Unwanted}
	}
	if l := s.findLane(laneKey(s.policy.Order, m)); l != nil && (l.blocked || l.active > 0) {
		return Status{Standing: Blocked}
	}
	return Status{Standing: Ready}
}

// Owes reports whether the subscription has yet to finish a message.
func (s *State) Owes(m topiclog.Message) bool {
	if !s.passed(m) {
		return s.Takes(m)
	}
	return s.queue(m.Queue).pending > 0 && s.Status(m).Standing.UnderWay()
}

// MayOwe is false only if the subscription is done with the message at seq. It seldom reads anything.
func (s *State) MayOwe(seq uint64) bool {
	if seq >= s.doneBelow && s.doneBelowAt != s.host.Now() {
		misses := s.journal.Misses()
		if oldest := s.Oldest(); s.journal.Misses() == misses {
			s.doneBelow, s.doneBelowAt = oldest, s.host.Now()
		}
	}
	return seq >= s.doneBelow
}

// HandlerBlocks reports whether a message is with a handler, for whose return the rest of its lane must wait.
func (s *State) HandlerBlocks(m topiclog.Message) bool {
	e := s.active[RefOf(m)]
	return e != nil && e.phase == leased && e.due == 0 && e.lane != nil
}
