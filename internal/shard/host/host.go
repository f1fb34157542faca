// Package host makes a shard of an engine. It does all that the engine has to do with other shards: it claims names, keeps the
// parts of a topic in line, sees spans through, opens gates and moves schedules.
//
// Invariants:
//   - A host keeps nothing that matters in memory. Each step is stored by an engine first and may be repeated, so the next
//     leader's host goes on from the engine's chores.
//   - A part asks its home what to be, one request for a name at a time. So no late message can bring back what has been deleted.
//   - A topic is created only by the shard that holds its name, and the name is freed only after that has proved to lack it.
package host

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

// Config is what a host is given.
type Config struct {
	Shard int
	// Directory reaches the other shards, and stays open.
	Directory *directory.Directory
	// These are the engine's.
	MaxBodyBytes  int
	RequireTopics bool
	Logger        *slog.Logger
	// View is set for an engine that only looks at a copy, and so has no chores.
	View bool
}

// Host is a shard. Closing it closes its engine.
type Host struct {
	backend.Part
	cfg Config
	dir *directory.Directory

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	names      nameLocks
	turn       atomic.Uint64 // for round robin
	seeded     chan struct{} // closed once the shard has copied shard 0's groups
	loads      loads

	mu      sync.Mutex
	open    map[record.ID]bool // the spans that are being prepared or decided here
	running map[string]*chore
}

var _ backend.Shard = (*Host)(nil)

// New starts a host.
func New(part backend.Part, cfg Config) *Host {
	h := &Host{Part: part, cfg: cfg, dir: cfg.Directory, seeded: make(chan struct{}), open: map[record.ID]bool{}, running: map[string]*chore{}}
	h.life, h.end = context.WithCancel(context.Background())
	h.loads.turn = make(chan struct{}, 1)
	if layout, err := part.Layout(h.life, backend.Layout{}); err == nil && cfg.Shard == 0 {
		h.dir.Raise(layout.Shards)
	}
	if cfg.View {
		return h
	}
	h.spawn(h.followChores)
	h.spawn(h.checkBranches)
	if cfg.Shard > 0 {
		h.spawn(h.followShardZero)
	}
	return h
}

// spawn runs f in a goroutine that Close waits for, unless it is too late for that.
func (h *Host) spawn(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() == nil {
		h.background.Go(f)
	}
}

// Stop ends the host's own work, and leaves the engine open.
func (h *Host) Stop() {
	h.mu.Lock()
	h.end()
	h.mu.Unlock()
	h.background.Wait()
}

func (h *Host) Close() error {
	h.Stop()
	return h.Part.Close()
}

func (h *Host) sharded() bool { return h.cfg.Shard > 0 || h.dir.Known() > 1 }

// shard returns another, or this one.
func (h *Host) shard(n int) backend.Shard {
	if n == h.cfg.Shard {
		return h
	}
	return h.dir.Shard(n)
}

// detached returns a context for what has to be done even if the caller has gone. It ends with the host.
func (h *Host) detached(patience time.Duration) context.Context {
	return backend.WithPatience(h.life, patience)
}

// finishing returns a context for the rest of a call that has taken effect. Cutting that short would only hide its outcome.
func (h *Host) finishing(ctx context.Context) context.Context {
	return h.detached(backend.Patience(ctx))
}

// KeysAsker returns what an engine's configuration needs to ask other shards.
func KeysAsker(dir *directory.Directory) func(context.Context, int, backend.KeyQuery) (backend.HeldKeys, error) {
	return func(ctx context.Context, shard int, q backend.KeyQuery) (backend.HeldKeys, error) {
		return dir.Shard(shard).HeldKeys(ctx, q)
	}
}

// OneAtATime returns an OnAlert, or nil, that several engines can share.
func OneAtATime(alert func(mqtype.BacklogAlert)) func(mqtype.BacklogAlert) {
	if alert == nil {
		return nil
	}
	turn := make(chan struct{}, 1)
	return func(a mqtype.BacklogAlert) {
		turn <- struct{}{}
		defer func() { <-turn }()
		alert(a)
	}
}

// checkShard checks a number that has come over the network.
func checkShard(n int) error {
	if n < 0 || n >= backend.MaxShards {
		return errs.Invalid("there is no shard %d", n)
	}
	return nil
}
