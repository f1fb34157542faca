package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// Statistics that took longer than slowStats are shared for reuseFactor times as long, up to longestReuse.
// So open pages keep a large broker busy for about a tenth of the time, however many they are.
const (
	slowStats    = 50 * time.Millisecond
	reuseFactor  = 10
	longestReuse = 10 * time.Second
)

// leaderTimeout is how long a request waits for a broker that may be a cluster without a leader. With shards, the
// statistics wait for 3 s before they do without one.
const leaderTimeout = 5 * time.Second

// statsCache holds the latest statistics, which every page needs.
type statsCache struct {
	mu        sync.Mutex
	stats     mq.Stats
	at, until time.Time
	// outdated is set by an action, whose result has to show at once.
	outdated atomic.Bool
}

// statsSource is the part of a broker that a statsCache needs.
type statsSource interface {
	Now() time.Time
	Stats(context.Context) (mq.Stats, error)
}

// get returns statistics, which must not be changed, and their time.
func (s *statsCache) get(ctx context.Context, b statsSource) (mq.Stats, time.Time, error) {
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

// readStats returns the statistics and their time. Unless the broker is known to be a single one it gives up soon,
// since a cluster's would go on waiting for a leader.
func (v *request) readStats() (mq.Stats, time.Time, error) {
	ctx, last := v.ctx, v.lastCluster.Load()
	if last == nil || last.Node != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, leaderTimeout)
		defer cancel()
	}
	stats, at, err := v.statsCache.get(ctx, v.broker)
	if err == nil {
		v.lastCluster.Store(new(stats.Cluster))
	} else if errors.Is(err, context.DeadlineExceeded) && v.ctx.Err() == nil {
		err = fmt.Errorf("%w: no answer within %s. A cluster gives none while it has no leader, which takes a majority of its voters; "+
			"'pocketmq cluster status' shows what a node knows", mq.ErrUnavailable, span(leaderTimeout))
	}
	return stats, at, err
}

// checkLeader is for the requests that need no statistics, and would otherwise wait for a leader.
func (v *request) checkLeader() (err error) {
	if last := v.lastCluster.Load(); last == nil || last.Node != "" {
		_, _, err = v.readStats()
	}
	return err
}

// lacksShards reports whether a call that needs every shard would wait in vain.
func (v *request) lacksShards() bool { return len(operator.MissingShards(v.stats)) > 0 }
