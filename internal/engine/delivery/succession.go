package delivery

import (
	"container/heap"
	"maps"
	"slices"
)

// When the store fails, the process lives on, and so do the holders of leases. The state that is loaded next takes
// their leases over. It blames no message, and excuses each of those leases if it fails, since its holder may have
// depended on the broker that was down.

// Legacy is what a State knows that its store does not. It shares no memory with the State.
type Legacy struct {
	suspectBelow uint64
	leases       []formerLease // oldest message first
	revoked      map[uint64]revokedLease
}

type formerLease struct {
	Holding
	lane      string
	keepsLane bool
	left      int64 // of a timed lease
}

// Legacy describes the leases that are in force.
func (s *State) Legacy() Legacy {
	legacy := Legacy{suspectBelow: s.suspectBelow, revoked: maps.Clone(s.revoked)}
	for _, h := range s.Holdings() {
		e := s.hot[h.Ref]
		legacy.leases = append(legacy.leases, formerLease{h, e.laneKey(), e.keepsLane, s.dueOf(e.deadline) - s.host.Now()})
	}
	return legacy
}

// Tokens returns the leases whose outcomes are awaited, and whether each is timed.
func (l Legacy) Tokens() map[uint64]bool {
	tokens := map[uint64]bool{}
	for token := range l.revoked {
		tokens[token] = false
	}
	for _, lease := range l.leases {
		tokens[lease.Token] = lease.Timed
	}
	return tokens
}

// Inherit takes the place of Suspect and Resume.
func (s *State) Inherit(legacy Legacy) {
	s.suspectBelow = legacy.suspectBelow
	for _, ref := range slices.Sorted(maps.Keys(s.hot)) {
		e := s.hot[ref]
		e.excused = e.token != 0
		if e.started {
			e.started = false
			s.persist(e)
		}
	}
	s.Resume(0)
	s.wakeDue(s.host.Now())
	s.revoked = map[uint64]revokedLease{}
	for token, l := range legacy.revoked {
		s.revoked[token] = l
		s.occupy(l.lane)
	}
	for _, l := range legacy.leases {
		if l.Timed {
			s.inheritTimed(l)
		} else {
			s.inheritUntimed(l)
		}
	}
}

// inheritTimed gives a stored lease the time that it had left, since its holder could neither end nor extend it.
func (s *State) inheritTimed(l formerLease) {
	if e := s.hot[l.Ref]; e != nil && e.phase == leased && e.token == l.Token {
		e.deadline = s.after(max(l.left, 0))
		heap.Fix(&s.timed, e.timedAt)
		s.persist(e)
	}
}

// inheritUntimed leases a message again. That is impossible if the ack of an earlier one in its lane was not stored.
// The lane then waits for the handler, and repeats both.
func (s *State) inheritUntimed(l formerLease) {
	if m, ok := s.log.Get(l.Ref.Seq()); ok {
		s.Reclaim(m, Request{Holder: l.Holder, KeepsLane: l.keepsLane}, l.Token)
	}
	if e := s.leasedAs(l.Ref, l.Token); e != nil {
		e.excused = true
	} else if l.keepsLane && l.lane != "" {
		s.revoked[l.Token] = revokedLease{l.Holder, l.lane}
		s.occupy(l.lane)
	}
}
