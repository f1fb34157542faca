package delivery

// A handler may run on after its lease has ended. Its lane is then paused until the
// handler returns. Nothing of this is stored, and a reset does not end it.

// PauseLane stops deliveries from the lane of a queue or message group, until ResumeLane has been called as often. It takes
// both, since the order may have changed since the lease began.
func (s *State) PauseLane(queue int, messageGroup string) {
	s.pauses[string(queueLaneKey(queue))]++
	s.pauses[messageGroup]++
}

// ResumeLane undoes one PauseLane.
func (s *State) ResumeLane(queue int, messageGroup string) {
	s.resumeLane(string(queueLaneKey(queue)))
	s.resumeLane(messageGroup)
}

func (s *State) resumeLane(key string) {
	if s.pauses[key] > 1 {
		s.pauses[key]--
		return
	}
	delete(s.pauses, key)
	if l := s.byKey[key]; l != nil && l.first != nil && l.first.phase == paused {
		s.listOf(l.first).push(l.first)
	}
}

func (s *State) isPaused(l *lane) bool { return l != nil && s.pauses[l.key] > 0 }

// revokedLease is one that a purge, a reset or a cancellation has ended without its holder's knowledge.
type revokedLease struct {
	holder    uint64
	lane      string
	cancelled CancelledLease // zero unless a cancellation has ended it
}

// revoke precedes the end of an entry that may be with a handler.
func (s *State) revoke(e *entry) {
	if _, cancelled := s.revoked[e.token]; cancelled || e.phase != leased || !e.keepsLane || e.lane == nil {
		return
	}
	s.revoked[e.token] = revokedLease{holder: e.holder, lane: e.lane.key}
	s.pauses[e.lane.key]++
}

func (s *State) endRevoked(token uint64) {
	if l, ok := s.revoked[token]; ok {
		delete(s.revoked, token)
		s.resumeLane(l.lane)
	}
}
