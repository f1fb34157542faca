package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
)

// A held message is a dead letter that still blocks its lane. It is cold, and never falls due.

func (s *State) hold(e *entry) {
	e.deadline, e.crashes = deadline{due: Never}, 0
	s.freeze(e)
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
	if e := s.thaw(RefOf(m)); e != nil {
		e.history = history{}
		s.requeue(e)
	}
}
