package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// While consumers have different filters, one may come upon a message that only others want. It leaves that message
// deferred, where it keeps its place in its lane until one of them claims it.

// unclaimed is the due time of such a message.
const unclaimed = Never - 1

const noRef = ^Ref(0)

const unwantedReason = "the group's filter changed before it was finished"

// claims is what memory knows of the filters, and of the unclaimed messages.
type claims struct {
	wantsAll  bool
	claimFrom []Ref // for each filter, a ref below which none is for it
	// The messages below this sequence number may have been taken up under other filters.
	refilterBelow uint64
}

// resetClaims follows a change of the filters, or of all else.
func (s *State) resetClaims() {
	s.claims = claims{wantsAll: s.policy.Filters.All(), claimFrom: make([]Ref, len(s.policy.Filters)), refilterBelow: s.Frontier()}
	for _, f := range s.policy.Ended {
		s.refilterBelow = max(s.refilterBelow, f.Below)
	}
}

// HasUnclaimed reports whether a message waits for a consumer with some filter.
func (s *State) HasUnclaimed() bool { return s.unclaimed > 0 }

// MayClaim reports whether Take could find such a message for a filter, given by its index.
func (s *State) MayClaim(filter int) bool {
	return s.unclaimed > 0 && s.claimFrom[filter] != noRef && !s.clearing.running && s.limits.refusedUntil(s) == Never
}

// Matches reports whether a message that the subscription wants may go to a consumer with a filter. An operator has asked
// for a redrive, so its copy goes to any if it matches none.
func (s *State) Matches(filter int, p record.Payload) bool {
	return s.policy.Filters[filter].Match(p) || p.Has(record.OnlyFor) && !s.policy.Filters.Match(p)
}

// mayNotMatch is false for a message that was taken up under the only filter there is.
func (s *State) mayNotMatch(seq uint64) bool { return len(s.claimFrom) > 1 || seq < s.refilterBelow }

// offer reports whether a waiting entry may go to a consumer with a filter. If not, and it heads its lane, it is left for
// another. If there is no other any more, it becomes a dead letter, since the group had taken it up.
func (s *State) offer(e *entry, filter int, m *topiclog.Message) bool {
	if s.Matches(filter, m.Payload) {
		return true
	}
	switch {
	case e.before() != nil:
	case !s.Wants(m.Payload):
		e.reason = unwantedReason
		if s.mayCopy(e) {
			s.deadLetter(e)
			s.finishDead(e)
		} else {
			s.putOffDeadLetter(e)
		}
	default:
		for i := range s.claimFrom {
			if s.unclaimed == 0 {
				s.claimFrom[i] = noRef
			}
			if s.Matches(i, m.Payload) {
				s.claimFrom[i] = min(s.claimFrom[i], e.ref)
			}
		}
		e.deadline = deadline{due: unclaimed}
		s.deferEntry(e)
	}
	return false
}

// claim returns the oldest unclaimed message that matches a filter, or that none wants any more.
func (s *State) claim(filter int, budget *int) *entry {
	for ; s.MayClaim(filter) && *budget > 0; *budget-- {
		var ref Ref
		from := s.claimFrom[filter]
		if !s.journal.InMemory(func() { ref = s.firstUnclaimed(from) }) {
			*budget = -1
			break
		}
		if ref == noRef {
			s.claimFrom[filter] = noRef
			break
		}
		s.claimFrom[filter] = ref + 1
		m, ok := s.message(ref)
		if !ok || !s.Matches(filter, m.Payload) && s.Wants(m.Payload) {
			continue
		}
		if e := s.activate(ref); e != nil {
			e.deadline = deadline{}
			s.persist(e)
			return e
		}
	}
	return nil
}

// firstUnclaimed also previews the claim.
func (s *State) firstUnclaimed(from Ref) Ref {
	key := s.journal.First(s.dueKey(unclaimed, from), s.dueKey(Never, 0))
	if key == nil {
		return noRef
	}
	ref := Ref(keys.Last(key))
	s.log.Get(ref.Seq())
	s.previewActivate(ref)
	return ref
}
