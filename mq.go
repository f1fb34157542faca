package mq

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/engine/relay"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/local"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// Broker holds topics and consumer groups. Producers and consumers are made from it.
type Broker struct {
	backend backend.Backend
	parts   bridge.Parts
	host    *dispatch.Host
	closed  atomic.Bool
}

// Open opens the broker whose data is in dir, and creates it if dir is missing or empty. It returns
// [ErrLocked] if another broker still has dir open after [Options.WaitForLock], and [ErrInvalid] if dir
// holds other files or was written by a newer release.
func Open(dir string, opts *Options) (*Broker, error) {
	o, err := opts.resolve()
	if dir == "" {
		err = errs.Invalid("the directory is empty; for a broker in memory, use OpenStore with memstore.New()")
	}
	if err != nil {
		return nil, during("open", err)
	}
	if local.Has(dir) {
		b, err := o.openShards(dir)
		return b, during("open", err)
	}
	store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: o.MemoryBytes - o.cacheBytes(), Logger: o.Logger, WaitForLock: o.WaitForLock})
	if err != nil {
		return nil, during("open", err)
	}
	b, err := OpenStore(store, &o)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return b, nil
}

// openShards opens the backup of a cluster that has several.
func (opts *Options) openShards(dir string) (*Broker, error) {
	cfg, err := opts.engineConfig()
	if err != nil {
		return nil, err
	}
	var relays []*relay.Relay
	shards, err := local.Open(dir, local.Config{Engine: cfg, Open: func(dir string, cfg engine.Config) (backend.Part, error) {
		store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: 7 * cfg.CacheBytes, Logger: cfg.Logger, WaitForLock: opts.WaitForLock})
		if err != nil {
			return nil, err
		}
		r, err := relay.Open(store, cfg)
		if err != nil {
			return nil, errors.Join(err, store.Close())
		}
		relays = append(relays, r)
		return r, nil
	}})
	if err != nil {
		return nil, err
	}
	health := func() (well bool, note string) {
		for _, r := range relays {
			if well, note := r.Health(); !well {
				return false, note
			}
		}
		return true, ""
	}
	return assemble(bridge.Parts{Backend: shards, Clock: cfg.Clock, Logger: cfg.Logger, Health: health, Budget: quota.New(cfg.ServerBytes), Remote: true}), nil
}

// OpenStore opens the broker whose data is in s. If it succeeds, the broker owns s, and closes it. After an
// error from s it recovers as [Broker.Done] says, by reading its state from s again; see [storage.Reopener].
func OpenStore(s storage.Store, opts *Options) (*Broker, error) {
	cfg, err := opts.engineConfig()
	if s == nil {
		err = errs.Invalid("the store is nil")
	}
	if err != nil {
		return nil, during("open", err)
	}
	r, err := relay.Open(s, cfg)
	if err != nil {
		return nil, during("open", err)
	}
	return assemble(bridge.Parts{Backend: r, Clock: cfg.Clock, Logger: cfg.Logger, Health: r.Health, Budget: quota.New(cfg.ServerBytes)}), nil
}

func assemble(p bridge.Parts) *Broker {
	if p.Budget == nil {
		p.Budget = quota.New(defaultMemoryBytes)
	}
	host := &dispatch.Host{Backend: p.Backend, Clock: p.Clock, Logger: p.Logger, OnChecker: p.OnChecker, OnStuck: p.OnStuck, Remote: p.Remote}
	return &Broker{backend: p.Backend, parts: p, host: host}
}

func init() {
	bridge.Set(bridge.Hooks[Broker, Options]{
		Assemble: assemble, PartsOf: func(b *Broker) bridge.Parts { return b.parts }, Configure: (*Options).engineConfig,
		Outgoing: func(m any) backend.Outgoing { return m.(*Message).outgoing() },
	})
}

// Close stores what is still in memory and releases the directory. It cancels the contexts of running
// handlers, but does not wait for them; their messages are delivered again and spend no attempt.
// Repeating Close is harmless, and every other call returns [ErrClosed] afterwards.
func (b *Broker) Close() error {
	defer b.closed.Store(true)
	b.host.Flush()
	return during("close", b.backend.Close())
}

// Done returns a channel that is closed once the broker is closed or has failed for good.
//
// An error of the disk does not close it. The broker reopens its store by itself, calls return [ErrUnavailable]
// meanwhile, and the same producers and consumers go on. It fails for good if data is damaged, or if it has not
// recovered within 5 minutes. A lack of space, file descriptors or memory may last for any time.
func (b *Broker) Done() <-chan struct{} { return b.backend.Done() }

// Err returns nil until Done is closed, and then [ErrClosed] or what made the broker fail. That is also the
// failure if the broker was closed before it had recovered from one.
func (b *Broker) Err() error { return b.backend.Err() }

// closedOrErr is Err, but for a broker that has failed and has been closed since.
func (b *Broker) closedOrErr() error {
	if b.closed.Load() {
		return fmt.Errorf("the broker is %w", ErrClosed)
	}
	return b.Err()
}

// Now returns the time on the broker's clock, so that code which uses it also follows a test's clock.
func (b *Broker) Now() time.Time {
	wall, _ := b.parts.Clock.Read()
	return time.Unix(0, wall)
}

// Options configures a broker.
type Options struct {
	// Flush defaults to FlushSync.
	Flush FlushMode
	// FlushInterval is how often FlushAsync syncs. The default is 500 ms, and a negative value makes it FlushSync.
	FlushInterval time.Duration
	// MaxBodyBytes limits a message's body. The default is 4 MiB, and the most is 64 MiB.
	MaxBodyBytes int
	// MemoryBytes is the budget for all caches and write buffers. The broker's servers, if it has any, share as much
	// again for requests and answers. The default is 128 MiB, and the least is 1 MiB.
	MemoryBytes int64
	// MinFreeDiskBytes is the free space at which sends stop with [ErrFull], so that acks and deletes
	// still have room. Consumed messages are deleted first. The default is 128 MiB, and a negative
	// value means none.
	MinFreeDiskBytes int64
	// BacklogAlert is the number of unfinished messages in one queue at which a warning is logged
	// and OnBacklogAlert is called. That happens again once the backlog has been down to half. The
	// default is 100,000, and a negative value means never.
	BacklogAlert int64
	// OnBacklogAlert is called from a goroutine of the broker, one alert at a time. It may call the broker.
	OnBacklogAlert func(BacklogAlert)
	// RequireTopics refuses topics that have not been declared. Otherwise their first use creates
	// them with the defaults.
	RequireTopics bool
	// WaitForLock is how long opening waits for another broker to let go of the directory, as the old
	// process of a deploy will. By default it does not wait.
	WaitForLock time.Duration
	// Logger hears of failures, recoveries, dead letters, timeouts, backlogs and jumps of the clock, a few times a minute at most for
	// each. It never gets a body. The default is [slog.Default].
	Logger *slog.Logger
}

const defaultMemoryBytes = 128 << 20

// resolve returns the options with their defaults filled in.
func (opts *Options) resolve() (Options, error) {
	o := orZero(opts)
	o.FlushInterval = cmp.Or(o.FlushInterval, 500*time.Millisecond)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 4<<20)
	o.MemoryBytes = cmp.Or(o.MemoryBytes, defaultMemoryBytes)
	o.MinFreeDiskBytes = cmp.Or(o.MinFreeDiskBytes, 128<<20)
	o.BacklogAlert = cmp.Or(o.BacklogAlert, 100_000)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	switch {
	case o.Flush != FlushSync && o.Flush != FlushAsync:
		return o, errs.Invalid("Flush mode %d is unknown", o.Flush)
	case o.MaxBodyBytes < 0 || o.MaxBodyBytes > 64<<20:
		return o, errs.Invalid("MaxBodyBytes is %d; it must be between 1 and 64 MiB", o.MaxBodyBytes)
	case o.MemoryBytes < 1<<20:
		return o, errs.Invalid("MemoryBytes is %d; it must be at least 1 MiB", o.MemoryBytes)
	case o.WaitForLock < 0:
		return o, errs.Invalid("WaitForLock is %v; it cannot be negative", o.WaitForLock)
	}
	return o, nil
}

// cacheBytes is the engine's share of the memory. The rest is the store's.
func (opts *Options) cacheBytes() int64 { return opts.MemoryBytes / 8 }

func (opts *Options) engineConfig() (engine.Config, error) {
	o, err := opts.resolve()
	cfg := engine.Config{
		Confirm: storage.Synced, SyncInterval: o.FlushInterval,
		MaxBodyBytes: o.MaxBodyBytes, CacheBytes: o.cacheBytes(), ServerBytes: o.MemoryBytes, RequireTopics: o.RequireTopics,
		MinFreeBytes: o.MinFreeDiskBytes, AlertAt: o.BacklogAlert, OnAlert: o.OnBacklogAlert,
		Logger: o.Logger, Clock: clock.System(), LongestSleep: time.Minute, Random: rand.Uint64,
	}
	if o.Flush == FlushAsync && o.FlushInterval > 0 {
		cfg.Confirm = storage.Written
	}
	return cfg, err
}

// orZero returns a copy of the options that p points to, if any.
func orZero[T any](p *T) (options T) {
	if p != nil {
		options = *p
	}
	return options
}
