package admin

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

// Statistics that took longer than slowStats are shared for reuseFactor times as long, up to longestReuse.
// So open pages keep a large broker busy for about a tenth of the time, however many they are.
const (
	slowStats    = 50 * time.Millisecond
	reuseFactor  = 10
	longestReuse = 10 * time.Second
)

// snapshot holds the latest statistics, which every page needs.
type snapshot struct {
	mu        sync.Mutex
	stats     mq.Stats
	at, until time.Time
	// outdated is set by an action, whose result has to show at once.
	outdated atomic.Bool
}

// statsSource is the part of a broker that a snapshot needs.
type statsSource interface {
	Now() time.Time
	Stats(context.Context) (mq.Stats, error)
}

// get returns statistics, which must not be changed, and their time.
func (s *snapshot) get(ctx context.Context, b statsSource) (mq.Stats, time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	began := b.Now()
	if !s.outdated.Swap(false) && !began.Before(s.at) && began.Before(s.until) {
		return s.stats, s.at, nil
	}
	stats, err := b.Stats(ctx)
	s.stats, s.at, s.until = stats, b.Now(), time.Time{}
	if took := s.at.Sub(began); err == nil && took > slowStats {
		s.until = s.at.Add(min(reuseFactor*took, longestReuse))
	}
	return stats, s.at, err
}
