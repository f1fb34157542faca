package server

import (
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
)

// scratch is the slices of one call, which no backend keeps. They are used again, since they take as much as small bodies do.
type scratch struct {
	messages []backend.Outgoing
	results  []backend.Sent
	outcomes []backend.Outcome
}

// maxScratchItems is the most that a slice may have room for and be used again. The next call may wait for days, and is not
// charged for that room.
const maxScratchItems = 2048

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) recycle() {
	if max(cap(s.messages), cap(s.results), cap(s.outcomes)) > maxScratchItems {
		*s = scratch{}
	}
	s.messages = slices.Delete(s.messages, 0, len(s.messages))
	s.outcomes = slices.Delete(s.outcomes, 0, len(s.outcomes))
	scratches.Put(s)
}
