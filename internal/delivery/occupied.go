package delivery

// A handler may run on after its lease has ended. It then occupies its lane, whose head is detained until the
// handler returns. Nothing of this is stored, and a reset does not end it.

// occupiedKeys returns a key for each kind of lane, since the order may have changed since the lease began.
func occupiedKeys(queue int, messageGroup string) []string {
	return []string{string(queueLaneKey(queue)), messageGroup}
}

// Occupy stops deliveries from the lane of a queue or message group, until Vacate has been called as often.
func (s *State) Occupy(queue int, messageGroup string) {
	if s.occupied == nil {
		s.occupied = map[string]int{}
	}
	for _, key := range occupiedKeys(queue, messageGroup) {
		s.occupied[key]++
	}
}

// Vacate undoes one Occupy.
func (s *State) Vacate(queue int, messageGroup string) {
	for _, key := range occupiedKeys(queue, messageGroup) {
		if s.occupied[key] > 1 {
			s.occupied[key]--
			continue
		}
		delete(s.occupied, key)
		if l := s.byKey[key]; l != nil && l.first != nil && l.first.phase == detained {
			s.ready.push(l.first)
		}
	}
}

func (s *State) isOccupied(l *lane) bool { return l != nil && s.occupied[l.key] > 0 }
