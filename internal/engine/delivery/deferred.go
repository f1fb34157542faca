package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// activateStep is how many retries are loaded at a time.
const activateStep = 64

// deferred is what is known in memory of the deferred messages.
type deferred struct {
	retrying, held int64
	unclaimed      int64 // Retrying counts these too.
	// No key in the Due table lies before this pair, so a scan can start past the tombstones.
	nextDue int64
	nextRef Ref
}

// duePlace is a place in the Due table.
type duePlace struct {
	due int64
	ref Ref
}

func duePlaceOf(key []byte) duePlace {
	due, ref := keys.LastTwo(key)
	return duePlace{int64(due), Ref(ref)}
}

func (w duePlace) before(other duePlace) bool {
	return w.due < other.due || w.due == other.due && w.ref < other.ref
}

func (s *State) dueKey(due int64, ref Ref) keys.Key {
	return keys.In(s.id, keys.Due).Uint(uint64(due)).Uint(uint64(ref))
}

// countDeferred adds n to the number of deferred messages with a due time.
func (s *State) countDeferred(w duePlace, n int64) {
	if w.due == Never {
		s.held += n
		return
	}
	s.retrying += n
	switch {
	case w.due == unclaimed:
		s.unclaimed += n
	case w.due == queued:
		s.queued += n
	case w.before(s.dueCountedTo):
		s.dueCount += n
	}
}

// deferEntry moves a waiting entry to the store until it is due. If it has a lane, it is the head.
func (s *State) deferEntry(e *entry) {
	s.set(s.key(keys.Deferred, e.ref), e.encode(e.laneKey()))
	if e.due == queued {
		s.set(s.lineKey(e), codec.Writer(nil).Uint(uint64(e.ref)))
	} else {
		s.set(s.dueKey(e.due, e.ref), nil)
	}
	s.countDeferred(duePlace{e.due, e.ref}, 1)
	if e.due <= s.nextDue && e.due < queued {
		s.nextDue, s.nextRef = e.due, 0
	}
	l := e.lane
	s.discard(e)
	if l != nil {
		s.block(l)
	}
}

// activate loads a deferred message, as a waiting entry at the head of its lane. It returns nil if the
// message is not deferred.
func (s *State) activate(ref Ref) *entry {
	key := s.key(keys.Deferred, ref)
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
	s.countDeferred(duePlace{h.due, ref}, -1)

	e := s.newEntry(ref)
	e.history = h
	e.reloaded = true
	if h.due == queued {
		s.dequeue(e)
	} else {
		s.remove(s.dueKey(h.due, ref))
	}
	if laneKey != "" {
		l := s.lane([]byte(laneKey))
		l.blocked = false
		e.lane = l
		l.insert(inLane, e, nil, l.first)
		s.laneChanged(l)
	}
	return e
}

// activateDue makes some of the retries that are due ready. It reports false if they are not in memory.
func (s *State) activateDue(now int64) (loaded bool) {
	if s.nextDue > now {
		return true
	}
	var due []Ref
	var next duePlace
	from := s.dueKey(s.nextDue, s.nextRef)
	plan := func() {
		due, next = nil, duePlace{due: Never}
		s.journal.Scan(from, s.dueKey(unclaimed, 0), func(key, _ []byte) bool {
			w := duePlaceOf(key)
			if w.due > now || len(due) == activateStep {
				next = w
				return false
			}
			due = append(due, w.ref)
			return true
		})
		for _, ref := range due {
			s.previewActivate(ref)
		}
	}
	if !s.journal.InMemory(plan) {
		return false
	}
	s.nextDue, s.nextRef = next.due, next.ref
	for _, ref := range due {
		if e := s.activate(ref); e != nil {
			e.retry = true
			s.requeue(e)
		} else {
			s.journal.Corrupt(s.key(keys.Deferred, ref))
		}
	}
	return true
}

// hold keeps a dead letter at the head of its lane, as a deferred message that never falls due.
func (s *State) hold(e *entry) {
	s.ended(e.ref.Seq(), Status{Stage: Held, Reason: e.reason}, "")
	e.deadline = deadline{due: Never}
	e.crashes = 0
	s.deferEntry(e)
}

// HoldsAny reports whether any message is held.
func (s *State) HoldsAny() bool { return s.held > 0 }

// IsHeld reports whether a message is held.
func (s *State) IsHeld(m topiclog.Message) bool {
	if s.held == 0 {
		return false
	}
	_, ok := s.journal.Get(s.dueKey(Never, RefOf(m)))
	return ok
}

// Held returns up to limit held messages, or fewer if they are large, from a sequence number on.
func (s *State) Held(from uint64, limit int) []topiclog.Message {
	if s.held == 0 {
		return nil
	}
	var refs []Ref
	s.journal.Scan(s.dueKey(Never, refAt(from)), keys.In(s.id, keys.Due).End(), func(key, _ []byte) bool {
		refs = append(refs, Ref(keys.Last(key)))
		return len(refs) < limit
	})
	return s.messages(refs)
}

// Unhold makes a held message ready at the head of its lane, with all of its attempts.
func (s *State) Unhold(m topiclog.Message) {
	if e := s.activate(RefOf(m)); e != nil {
		e.history = history{}
		s.requeue(e)
	}
}
