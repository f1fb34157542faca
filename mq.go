package mq

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/bridge"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/relay"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// Broker holds topics and consumer groups. Producers and consumers are made from it.
type Broker struct {
	backend   backend.Backend
	clock     clock.Clock
	log       *slog.Logger
	onChecker func(txGroup string, change int) // may be nil
	onStuck   func(change int)                 // may be nil
	front     http.Handler                     // nil unless the broker is a cluster's
	health    func() (well bool, note string)  // may be nil
	budget    *quota.Budget                    // of its servers

	crews sync.Map // the keys are the *crew of each running push consumer
	// halts counts the calls after which the rest of a push worker's batch must not start.
	halts  atomic.Uint64
	closed atomic.Bool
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
	return &Broker{backend: p.Backend, clock: p.Clock, log: p.Logger, onChecker: p.OnChecker, onStuck: p.OnStuck, front: p.Front, health: p.Health, budget: p.Budget}
}

func (b *Broker) parts() bridge.Parts {
	return bridge.Parts{Backend: b.backend, Clock: b.clock, Logger: b.log, OnChecker: b.onChecker, OnStuck: b.onStuck, Front: b.front, Health: b.health, Budget: b.budget}
}

func init() {
	bridge.Set(bridge.Hooks[Broker, Options]{
		Assemble: assemble, PartsOf: (*Broker).parts, Configure: (*Options).engineConfig,
		Outgoing: func(m any) backend.Outgoing { return m.(*Message).outgoing() },
	})
}

// Close stores what is still in memory and releases the directory. It cancels the contexts of running
// handlers, but does not wait for them; their messages are delivered again and spend no attempt.
// Repeating Close is harmless, and every other call returns [ErrClosed] afterwards.
func (b *Broker) Close() error {
	defer b.closed.Store(true)
	for c := range b.crews.Range {
		c.(*crew).handIn()
	}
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

// refusal is Err, but for a broker that has failed and has been closed since.
func (b *Broker) refusal() error {
	if b.closed.Load() {
		return fmt.Errorf("the broker is %w", ErrClosed)
	}
	return b.Err()
}

// Now returns the time on the broker's clock, so that code which uses it also follows a test's clock.
func (b *Broker) Now() time.Time {
	wall, _ := b.clock.Read()
	return time.Unix(0, wall)
}
