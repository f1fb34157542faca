package delivery

import "github.com/pocketmq/mq/internal/format/keys"

// wakeStep is how many retries are loaded at a time.
const wakeStep = 64

// cold is what is known in memory of the cold messages.
type cold struct {
	retrying, held int64
	unclaimed      int64 // Retrying counts these too.
	// No key in the Due table lies before this pair, so a scan can start past the tombstones.
	nextDue int64
	nextRef Ref
}

// wake is a place in the Due table.
type wake struct {
	due int64
	ref Ref
}

func wakeOf(key []byte) wake {
	due, ref := keys.LastTwo(key)
	return wake{int64(due), Ref(ref)}
}

func (w wake) before(other wake) bool {
	return w.due < other.due || w.due == other.due && w.ref < other.ref
}

func (s *State) coldValue(ref Ref) ([]byte, bool) {
	if s.retrying+s.held == 0 {
		return nil, false
	}
	return s.journal.Get(s.key(keys.Cold, ref))
}

func (s *State) dueKey(due int64, ref Ref) keys.Key {
	return keys.In(s.id, keys.Due).Uint(uint64(due)).Uint(uint64(ref))
}

// countCold adds n to the number of cold messages with a due time.
func (s *State) countCold(w wake, n int64) {
	if w.due == Never {
		s.held += n
		return
	}
	s.retrying += n
	if w.due == unclaimed {
		s.unclaimed += n
	} else if w.before(s.ripeTo) {
		s.ripe += n
	}
}

// freeze moves a waiting entry to the store until it is due. If it has a lane, it is the head.
func (s *State) freeze(e *entry) {
	s.set(s.key(keys.Cold, e.ref), e.encode(e.laneKey()))
	s.set(s.dueKey(e.due, e.ref), nil)
	s.countCold(wake{e.due, e.ref}, 1)
	if e.due <= s.nextDue && e.due < unclaimed {
		s.nextDue, s.nextRef = e.due, 0
	}
	l := e.lane
	s.discard(e)
	if l != nil {
		s.block(l)
	}
}

// thaw loads a cold message, as a waiting entry at the head of its lane. It returns nil if the
// message is not cold.
func (s *State) thaw(ref Ref) *entry {
	key := s.key(keys.Cold, ref)
	value, ok := s.journal.Get(key)
	if !ok {
		return nil
	}
	h, laneKey, ok := decodeHistory(value)
	if !ok {
		s.journal.Corrupt(key)
		return nil
	}
	s.remove(key)
	s.remove(s.dueKey(h.due, ref))
	s.countCold(wake{h.due, ref}, -1)

	e := s.newEntry(ref)
	e.history, e.stale = h, true
	if laneKey != "" {
		l := s.lane([]byte(laneKey))
		l.blocked = false
		l.pushFront(e)
		s.laneChanged(l)
	}
	return e
}

// wakeDue makes some of the retries that are due ready. It reports false if they are not in memory.
func (s *State) wakeDue(now int64) (loaded bool) {
	if s.nextDue > now {
		return true
	}
	var due []Ref
	var next wake
	from := s.dueKey(s.nextDue, s.nextRef)
	plan := func() {
		due, next = nil, wake{due: Never}
		s.journal.Scan(from, s.dueKey(unclaimed, 0), func(key, _ []byte) bool {
			w := wakeOf(key)
			if w.due > now || len(due) == wakeStep {
				next = w
				return false
			}
			due = append(due, w.ref)
			return true
		})
		for _, ref := range due {
			s.previewThaw(ref)
		}
	}
	if !s.journal.InMemory(plan) {
		return false
	}
	s.nextDue, s.nextRef = next.due, next.ref
	for _, ref := range due {
		if e := s.thaw(ref); e != nil {
			e.retry = true
			s.requeue(e)
		} else {
			s.journal.Corrupt(s.key(keys.Cold, ref))
		}
	}
	return true
}
