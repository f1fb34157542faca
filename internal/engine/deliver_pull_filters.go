package engine

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// A consumer that reads by offset cannot leave a message to another. So while filters differ, a queue has to be with
// a member that wants its next message.

// widest returns the members that are known to want all that their subscription does, or else all.
func widest(members []*member) []*member {
	wide := slices.DeleteFunc(slices.Clone(members), func(m *member) bool {
		return slices.ContainsFunc(m.subscription.filters.inForce, func(f filter.Filter) bool { return !m.filter.Covers(f) })
	})
	if len(wide) == 0 {
		return members
	}
	return wide
}

// leavesToOthers reports whether a message that the subscription wants is for members with another filter.
func (m *member) leavesToOthers(message topiclog.Message) bool {
	return len(m.subscription.filters.inForce) > 1 && !m.subscription.Matches(m.filterIndex(), message.Payload)
}

// handOverQueue gives a message's queue to a member that wants it, once all that this one had from there is committed.
func (m *member) handOverQueue(message topiclog.Message) bool {
	s, queue := m.subscription, message.Queue
	i := slices.IndexFunc(s.members, func(other *member) bool { return !other.evicted && !other.leavesToOthers(message) })
	if i < 0 || m.returned[queue] > s.Floor(queue) {
		return false
	}
	m.moveTo(queue, never)
	s.members[i].moveTo(queue, s.Floor(queue))
	s.pollers.raise()
	return true
}

// refilterPolls makes the members look again at what they have passed over since their last message. It returns the
// offsets below which the old filters stay the ones that counted.
func (s *subscription) refilterPolls() []int64 {
	passed := s.floors()
	for _, m := range s.members {
		for queue := range min(len(m.polled), len(passed)) {
			if m.polled[queue] != never {
				passed[queue] = max(passed[queue], m.returned[queue])
				m.polled[queue], m.lost = passed[queue], true
			}
		}
	}
	return passed
}
