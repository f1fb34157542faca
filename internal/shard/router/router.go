// Package router is a backend over the shards of a cluster. It runs in each client, and on each node for the clients that
// know of no shards.
//
// It stores nothing, and may die at any point. A call whose messages span shards, and a change to a topic that has several, go
// to one shard, whose host sees them through. With one shard, each call goes there as it is.
package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// Config is what a router is given. It sets the directory's Changed itself, and owns the shards that are opened.
type Config struct {
	directory.Config
	Clock  clock.Clock
	Logger *slog.Logger
	// Node, if set, is the one that statistics name as having answered.
	Node string
	// Closed, if set, is called once all shards are closed.
	Closed func()
}

// Router is a backend whose calls go to the shards that they concern.
type Router struct {
	cfg  Config
	dir  *directory.Directory
	turn atomic.Uint64 // for round robin

	life       context.Context
	end        context.CancelCauseFunc
	closed     func() error
	background sync.WaitGroup
	freezing   sync.WaitGroup // the exports that have shards frozen

	mu           sync.RWMutex
	closing      bool
	consumers    map[backend.ConsumerID]*consumer
	lastConsumer backend.ConsumerID
	checks       map[string]*checks // by TxGroup
	holds        map[record.ID]int  // the shards of the held transactions whose IDs do not tell
	cursors      cursors
}

var _ backend.Backend = (*Router)(nil)

var errClosed = fmt.Errorf("the broker is %w", errs.ErrClosed)

// New returns a router, which connects to each shard when it first needs that.
func New(cfg Config) *Router {
	r := &Router{cfg: cfg, consumers: map[backend.ConsumerID]*consumer{}, checks: map[string]*checks{}, holds: map[record.ID]int{}}
	r.life, r.end = context.WithCancelCause(context.Background())
	r.closed = sync.OnceValue(r.close)
	r.turn.Store(rand.Uint64() >> 1) // Short-lived clients must not all start at the same shard.
	cfg.Open, cfg.Changed = r.open, r.layoutChanged
	r.dir = directory.New(cfg.Config)
	return r
}

// failer is a shard that can be told to refuse all calls.
type failer interface{ Fail(cause error) }

// open has a shard end with the router, and the other way round.
func (r *Router) open(n int) backend.Shard {
	s := r.cfg.Open(n)
	if started := r.spawn(func() { r.follow(s) }); !started {
		_ = s.Close() // Nothing has been asked of it.
	}
	return s
}

func (r *Router) follow(s backend.Shard) {
	select {
	case <-s.Done():
		if !errors.Is(s.Err(), errs.ErrClosed) {
			r.Fail(s.Err())
		}
	case <-r.life.Done():
	}
}

// spawn runs f in a goroutine that Close waits for, and reports false if it is too late for that.
func (r *Router) spawn(f func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() == nil {
		r.background.Go(f)
	}
	return r.life.Err() == nil
}

func (r *Router) layoutChanged() {
	r.mu.RLock()
	consumers := slices.Collect(maps.Values(r.consumers))
	for _, c := range r.checks {
		c.wake()
	}
	r.mu.RUnlock()
	for _, c := range consumers {
		c.review()
	}
}

// Raise takes news of the number of shards.
func (r *Router) Raise(count int) { r.dir.Raise(count) }

// Fail makes all calls return an error from now on. The router still has to be closed.
func (r *Router) Fail(cause error) {
	r.mu.Lock()
	r.end(cause)
	r.mu.Unlock()
	for s := range r.dir.Opened {
		if f, ok := s.(failer); ok {
			f.Fail(cause)
		}
	}
}

func (r *Router) Done() <-chan struct{} { return r.life.Done() }

func (r *Router) Err() error { return context.Cause(r.life) }

func (r *Router) Close() error { return r.closed() }

func (r *Router) close() error {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	r.freezing.Wait()
	closeShards := func() error {
		return errors.Join(directory.Each(slices.Collect(r.dir.Opened), func(_ int, s backend.Shard) error { return s.Close() })...)
	}
	err := closeShards() // first, since they have the last outcomes to report
	r.Fail(errClosed)
	r.dir.Close()
	_ = closeShards() // Those that have been opened meanwhile have had no outcomes.
	r.background.Wait()
	if r.cfg.Closed != nil {
		r.cfg.Closed()
	}
	return err
}

func (r *Router) Revocations() (n uint64) {
	for s := range r.dir.Opened {
		n += s.Revocations()
	}
	return n
}

// shardOf returns the shard of a subscription. Shard 0 answers for one that no shard can have.
func (r *Router) shardOf(id keys.ID) int {
	if id.Shard() >= r.dir.Known() {
		return 0
	}
	return id.Shard()
}

func (r *Router) PauseLane(l backend.Lane) { r.dir.Shard(r.shardOf(l.Subscription)).PauseLane(l) }

func (r *Router) ResumeLane(l backend.Lane) { r.dir.Shard(r.shardOf(l.Subscription)).ResumeLane(l) }

func (r *Router) RemoveMember(ctx context.Context, id string) error {
	return r.dir.Shard(0).RemoveMember(ctx, id)
}
