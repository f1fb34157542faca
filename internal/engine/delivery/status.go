package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Stage is where a message is in its life, as far as a State can tell.
type Stage int

// The stages. A State says Done of whatever it has passed and is done with. The other endings are
// dispositions, so their numbers are stored.
const (
	Unwanted Stage = iota
	Ready
	Blocked
	InFlight
	Retrying
	Held
	Done
	GivenUp Stage = 7
	Skipped Stage = 8
	// A tombstone has these two: the subscription had yet to finish the message, or no longer knew how it had.
	Cancelled Stage = 9
	Expired   Stage = 10
)

// UnderWay reports whether the subscription has yet to finish the message.
func (s Stage) UnderWay() bool { return Unwanted < s && s < Done }

// Status is what is known of one message.
type Status struct {
	Stage     Stage
	Attempts  int    // that have failed
	Reason    string // of the last failure
	Due       int64  // the end of a timed lease or a backoff
	Holder    uint64
	HasResult bool // The log has one, beside the disposition.
}

// passed reports whether the subscription has taken a message up, or is never going to.
func (s *State) passed(m topiclog.Message) bool {
	return m.Seq < s.cursor || m.Offset < s.queue(m.Queue).floor || s.takenAhead(&m)
}

var stages = [...]Stage{
	waiting: Blocked, ready: Ready, lined: Ready, leased: InFlight, awaitingDuplicate: Blocked, paused: Blocked, deadPending: Blocked,
}

// Status returns what is known of a message. Call Expire first.
func (s *State) Status(m topiclog.Message) Status {
	if e := s.active[RefOf(m)]; e != nil {
		return Status{Stage: stages[e.phase], Attempts: e.attempts, Reason: e.reason, Due: s.dueOf(e.deadline), Holder: e.holder}
	}
	if s.retrying+s.held > 0 {
		if value, ok := s.journal.Get(s.key(keys.Deferred, RefOf(m))); ok {
			h, _, _ := decodeHistory(value)
			switch due := s.dueOf(h.deadline); {
			case due == Never:
				return Status{Stage: Held, Attempts: h.attempts, Reason: h.reason}
			case due < queued && due > s.now():
				return Status{Stage: Retrying, Attempts: h.attempts, Reason: h.reason, Due: due}
			}
			return Status{Stage: Ready, Attempts: h.attempts, Reason: h.reason}
		}
	}
	if s.parkedCount() > 0 && s.findParked(parkedFinder{}, m) != nil {
		return Status{Stage: Blocked}
	}
	switch {
	case s.passed(m):
		return Status{Stage: Done}
	case !s.Takes(m):
		return Status{Stage: Unwanted}
	}
	if l := s.findLane(laneKey(s.policy.Order, m)); l != nil && (l.blocked || l.len > 0) {
		return Status{Stage: Blocked}
	}
	return Status{Stage: Ready}
}

// Needs reports whether the subscription has yet to finish a message.
func (s *State) Needs(m topiclog.Message) bool {
	if !s.passed(m) {
		return s.Takes(m)
	}
	return s.queue(m.Queue).pending > 0 && s.Status(m).Stage.UnderWay()
}

// MayNeed is false only if the subscription is done with the message at seq. It seldom reads anything.
func (s *State) MayNeed(seq uint64) bool {
	if seq >= s.doneBelow && s.doneBelowAt != s.now() {
		misses := s.journal.Misses()
		if oldest := s.Oldest(); s.journal.Misses() == misses {
			s.doneBelow, s.doneBelowAt = oldest, s.now()
		}
	}
	return seq >= s.doneBelow
}

// HandlerBlocks reports whether a message is with a handler, for whose return the rest of its lane must wait.
func (s *State) HandlerBlocks(m topiclog.Message) bool {
	e := s.active[RefOf(m)]
	return e != nil && e.phase == leased && e.due == 0 && e.lane != nil
}
