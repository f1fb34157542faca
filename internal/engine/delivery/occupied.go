package delivery

import (
	"maps"
	"slices"
)

// A handler may run on after its lease has ended. It then occupies its lane, whose head is detained until the
// handler returns. Nothing of this is stored, and a reset does not end it.

// Occupy stops deliveries from the lane of a queue or message group, until Vacate has been called as often. It takes
// both, since the order may have changed since the lease began.
func (s *State) Occupy(queue int, messageGroup string) {
	s.occupy(string(queueLaneKey(queue)))
	s.occupy(messageGroup)
}

// Vacate undoes one Occupy.
func (s *State) Vacate(queue int, messageGroup string) {
	s.vacate(string(queueLaneKey(queue)))
	s.vacate(messageGroup)
}

func (s *State) occupy(key string) {
	if s.occupied == nil {
		s.occupied = map[string]int{}
	}
	s.occupied[key]++
}

func (s *State) vacate(key string) {
	if s.occupied[key] > 1 {
		s.occupied[key]--
		return
	}
	delete(s.occupied, key)
	if l := s.byKey[key]; l != nil && l.first != nil && l.first.phase == detained {
		s.listOf(l.first).push(l.first)
	}
}

func (s *State) isOccupied(l *lane) bool { return l != nil && s.occupied[l.key] > 0 }

// revokedLease is one that a purge or a reset has ended without its holder's knowledge.
type revokedLease struct {
	holder uint64
	lane   string
}

// revoke precedes the end of an entry that may be with a handler.
func (s *State) revoke(e *entry) {
	if e.phase != leased || !e.keepsLane || e.lane == nil {
		return
	}
	if s.revoked == nil {
		s.revoked = map[uint64]revokedLease{}
	}
	s.revoked[e.token] = revokedLease{e.holder, e.lane.key}
	s.occupy(e.lane.key)
}

func (s *State) endRevoked(token uint64) {
	if l, ok := s.revoked[token]; ok {
		delete(s.revoked, token)
		s.vacate(l.lane)
	}
}

func (s *State) endRevokedOf(holder uint64) {
	for _, token := range slices.Sorted(maps.Keys(s.revoked)) {
		if s.revoked[token].holder == holder {
			s.endRevoked(token)
		}
	}
}
