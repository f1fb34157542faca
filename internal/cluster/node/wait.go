package node

import (
	"context"
	"math"
	"sync"
	"time"
)

// signal tells any number of waiters of a change. They take its channel before they look at what may change.
type signal struct {
	mu      sync.Mutex
	changed chan struct{}
}

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// forever is a pause that only a change ends.
const forever = time.Duration(math.MaxInt64)

// await reports whether d has passed, or a change has come, before ctx has ended.
func await(ctx context.Context, change <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-change:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff returns the pause after so many tries, which doubles from a few milliseconds up to a limit.
func backoff(tries int, limit time.Duration) time.Duration {
	return min(4*time.Millisecond<<min(tries, 40), limit)
}
