package engine

import (
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/journal"
)

// handovers keeps a lane's next message from a consumer until the end of the one before is confirmed.
// Only the push consumer that ended it may go ahead at once: after a crash it repeats both, in order.
//
// Two batches at most are unconfirmed, so two maps from lane to that consumer are enough.
type handovers struct {
	ticket          journal.Ticket
	current, before map[string]backend.ConsumerID // of that batch, and of the one before
}

// noConsumer is the consumer that may go ahead when none may.
const noConsumer backend.ConsumerID = 0

// handOver notes that a consumer has settled the head of a lane.
func (s *subscription) handOver(lane string, c *consumer) {
	switch {
	case c.Kind != backend.Push:
		s.fence(lane, noConsumer)
	case len(s.members) > 1: // a consumer that joins later waits for all progress to be saved
		s.fence(lane, c.id)
	}
}

func (s *subscription) fence(lane string, except backend.ConsumerID) {
	s.MustSave()
	s.saved()
	h := &s.handovers
	if h.current == nil {
		h.current, h.before = map[string]backend.ConsumerID{}, map[string]backend.ConsumerID{}
	}
	if h.ticket != s.SavedIn() {
		if h.ticket+1 != s.SavedIn() {
			clear(h.current)
		}
		clear(h.before)
		h.ticket, h.current, h.before = s.SavedIn(), h.before, h.current
	}
	h.current[lane] = except
}

// needed returns the batch that must be confirmed before a consumer may use a message of a lane.
func (h *handovers) needed(lane string, c backend.ConsumerID) journal.Ticket {
	if except, ok := h.current[lane]; ok && except != c {
		return h.ticket
	}
	if except, ok := h.before[lane]; ok && except != c {
		return h.ticket - 1
	}
	return 0
}
