// Package directory finds the shards of a topic, for routers and for the shards themselves.
//
// It asks shard 0 for a topic's home, and the home for its route. If either does not answer, it asks all others, since each part
// of a topic knows the route. What it remembers may be out of date, which is safe: a shard refuses what is not its own.
package directory

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

// How long a shard may have been out of reach before a call does without it; see backend.WithPatience.
const (
	// Brief is for a call that another shard can take, or that will be made again.
	Brief = 100 * time.Millisecond
	// Election is for a call whose answer would lack something. It outlasts an ordinary failover.
	Election = 3 * time.Second
)

// Config is what a directory is given.
type Config struct {
	// Open returns a shard. It is called once for each, and must not wait.
	Open func(shard int) backend.Shard
	// Count is the number of shards, or zero if shard 0 has to be asked.
	Count int
	// RetryFor is how long a call goes on trying while what it is about is on its way between shards.
	RetryFor time.Duration
	// Stale is set if the shards are copies that do not tell of changes. Nothing is remembered then.
	Stale bool
	// Changed, if set, is called after a route, a name or the number of shards may have changed. It must not wait. Without
	// it, the owner has to Raise that number.
	Changed func()
}

// Directory is safe for concurrent use.
type Directory struct {
	cfg   Config
	count atomic.Int32
	slots [backend.MaxShards]slot

	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup

	mu     sync.RWMutex
	topics map[string]*Topic
}

type slot struct {
	open    sync.Once
	shard   backend.Shard
	opened  atomic.Bool
	watched bool          // guarded by the directory's lock
	epoch   atomic.Uint64 // rises when the routes that the shard has told may have changed
}

// New returns a directory, which has to be closed.
func New(cfg Config) *Directory {
	d := &Directory{cfg: cfg, topics: map[string]*Topic{}}
	d.life, d.end = context.WithCancel(context.Background())
	d.count.Store(int32(cfg.Count))
	if cfg.Changed != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.watch(0)
	}
	return d
}

// Close leaves the shards open.
func (d *Directory) Close() {
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	d.watchers.Wait()
}

// Shard returns one, which it opens if need be.
func (d *Directory) Shard(n int) backend.Shard {
	s := &d.slots[n]
	if !s.opened.Load() {
		s.open.Do(func() {
			s.shard = d.cfg.Open(n)
			s.opened.Store(true)
		})
	}
	return s.shard
}

// Opened yields the shards that have been opened.
func (d *Directory) Opened(yield func(backend.Shard) bool) {
	for n := range max(d.Known(), 1) {
		if s := &d.slots[n]; s.opened.Load() && !yield(s.shard) {
			return
		}
	}
}

// Known returns the number of shards as far as that is known, or zero.
func (d *Directory) Known() int { return int(d.count.Load()) }

// Raise takes news of the number of shards, which never falls.
func (d *Directory) Raise(count int) {
	for known := d.count.Load(); int(known) < min(count, backend.MaxShards); known = d.count.Load() {
		if d.count.CompareAndSwap(known, int32(min(count, backend.MaxShards))) {
			d.changed()
		}
	}
}

// Count returns the number of shards.
func (d *Directory) Count(ctx context.Context) (int, error) {
	if n := d.Known(); n > 1 || n == 1 && !d.cfg.Stale {
		return n, nil
	}
	err := d.Recount(ctx)
	return d.Known(), err
}

// Recount asks shard 0 for that number.
func (d *Directory) Recount(ctx context.Context) error {
	layout, err := d.Shard(0).Layout(ctx, backend.Layout{})
	if errors.Is(err, errors.ErrUnsupported) { // The leader runs a release without shards.
		layout.Shards, err = 1, nil
	}
	d.Raise(layout.Shards)
	return err
}

// All returns the numbers of all shards.
func (d *Directory) All(ctx context.Context) ([]int, error) {
	n, err := d.Count(ctx)
	return numbers[:n:n], err
}

var numbers = func() (all [backend.MaxShards]int) {
	for n := range all {
		all[n] = n
	}
	return all
}()

func (d *Directory) changed() {
	if d.cfg.Changed != nil {
		d.cfg.Changed()
	}
}

// watchPause is the time until a shard that has refused to be watched is asked again.
const watchPause = 5 * time.Second

// watch follows a shard's layout from now on. The caller holds the lock.
func (d *Directory) watch(n int) {
	s := &d.slots[n]
	if s.watched || d.cfg.Stale || d.life.Err() != nil {
		return
	}
	s.watched = true
	d.watchers.Go(func() {
		known := backend.Layout{Shards: -1} // It differs from any, but unlike zero it lets the call wait for the shard.
		for d.life.Err() == nil {
			layout, err := d.Shard(n).Layout(d.life, known)
			if err != nil {
				Sleep(d.life, watchPause)
				continue
			}
			if layout.Routes != known.Routes {
				s.epoch.Add(1)
			}
			d.Raise(layout.Shards)
			if layout.Routes != known.Routes || layout.Names != known.Names {
				d.changed()
			}
			known = layout
		}
	})
}
