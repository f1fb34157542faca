package mq

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// Broker holds topics and consumer groups. Producers and consumers are made from it.
type Broker struct {
	backend backend.Backend
	clock   clock.Clock
	log     *slog.Logger
}

// FlushMode says what a confirmed call has survived.
type FlushMode int

const (
	// FlushSync confirms a call once it is on the disk, so it survives a power cut.
	FlushSync FlushMode = iota
	// FlushAsync confirms a call once the operating system has it, so it survives the death of the
	// process. A power cut may lose the last [Options.FlushInterval].
	FlushAsync
)

// Options configures a broker.
type Options struct {
	// Flush defaults to FlushSync.
	Flush FlushMode
	// FlushInterval is how often FlushAsync syncs. The default is 500 ms.
	FlushInterval time.Duration
	// MaxBodyBytes limits a message's body. The default is 4 MiB, and the most is 64 MiB.
	MaxBodyBytes int
	// MemoryBytes is the budget for all caches and write buffers. The default is 128 MiB, and the
	// least is 1 MiB.
	MemoryBytes int64
	// MinFreeDiskBytes is the free space at which sends stop with [ErrFull], so that acks and deletes
	// still have room. Consumed messages are deleted first. The default is 128 MiB, and a negative
	// value means none.
	MinFreeDiskBytes int64
	// BacklogAlert is the number of unfinished messages in one queue at which a warning is logged
	// and OnBacklogAlert is called. That happens again once the backlog has been down to half. The
	// default is 100,000, and a negative value means never.
	BacklogAlert int64
	// OnBacklogAlert is called from a goroutine of the broker, one alert at a time.
	OnBacklogAlert func(BacklogAlert)
	// RequireTopics refuses topics that have not been declared. Otherwise their first use creates
	// them with the defaults.
	RequireTopics bool
	// Logger hears of failures, panics, backlogs and parked transactions. It never gets a body. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// resolve returns the options with their defaults filled in.
func (opts *Options) resolve() (Options, error) {
	o := orZero(opts)
	o.FlushInterval = cmp.Or(o.FlushInterval, 500*time.Millisecond)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 4<<20)
	o.MemoryBytes = cmp.Or(o.MemoryBytes, 128<<20)
	o.MinFreeDiskBytes = cmp.Or(o.MinFreeDiskBytes, 128<<20)
	o.BacklogAlert = cmp.Or(o.BacklogAlert, 100_000)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	switch {
	case o.Flush != FlushSync && o.Flush != FlushAsync:
		return o, invalid("Flush mode %d is unknown", o.Flush)
	case o.MaxBodyBytes < 0 || o.MaxBodyBytes > 64<<20:
		return o, invalid("MaxBodyBytes is %d; it must be between 1 and 64 MiB", o.MaxBodyBytes)
	case o.MemoryBytes < 1<<20:
		return o, invalid("MemoryBytes is %d; it must be at least 1 MiB", o.MemoryBytes)
	}
	return o, nil
}

// cacheBytes is the engine's share of the memory. The rest is the store's.
func (opts *Options) cacheBytes() int64 { return opts.MemoryBytes / 8 }

// Open opens the broker whose data is in dir, and creates it if dir is missing or empty. It returns
// [ErrLocked] if another broker has dir open, and [ErrInvalid] if dir holds other files or was
// written by a newer release.
func Open(dir string, opts *Options) (*Broker, error) {
	o, err := opts.resolve()
	if dir == "" {
		err = invalid("the directory is empty; for a broker in memory, use OpenStore with memstore.New()")
	}
	if err != nil {
		return nil, during("open", err)
	}
	store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: o.MemoryBytes - o.cacheBytes(), Logger: o.Logger})
	if err != nil {
		return nil, openError(err)
	}
	b, err := OpenStore(store, &o)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return b, nil
}

// OpenStore opens the broker whose data is in s. If it succeeds, the broker owns s, and closes it.
func OpenStore(s storage.Store, opts *Options) (*Broker, error) {
	return openStore(s, opts, clock.System(), rand.Uint64)
}

func openStore(s storage.Store, opts *Options, c clock.Clock, random func() uint64) (*Broker, error) {
	o, err := opts.resolve()
	if s == nil {
		err = invalid("the store is nil")
	}
	if err != nil {
		return nil, during("open", err)
	}
	cfg := engine.Config{
		Confirm: storage.Synced, SyncInterval: o.FlushInterval,
		MaxBodyBytes: o.MaxBodyBytes, CacheBytes: o.cacheBytes(), RequireTopics: o.RequireTopics,
		MinFreeBytes: o.MinFreeDiskBytes, AlertAt: o.BacklogAlert,
		Logger: o.Logger, Clock: c, Random: random,
	}
	if o.OnBacklogAlert != nil {
		cfg.OnAlert = func(a backend.Alert) { o.OnBacklogAlert(BacklogAlert(a)) }
	}
	if o.Flush == FlushAsync && o.FlushInterval > 0 {
		cfg.Confirm = storage.Written
	}
	e, err := engine.Open(s, cfg)
	if err != nil {
		return nil, openError(err)
	}
	return &Broker{backend: e, clock: c, log: o.Logger}, nil
}

func openError(err error) error {
	if errors.Is(err, storage.ErrForeign) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return during("open", err)
}

// Close stores what is still in memory and releases the directory. It cancels the contexts of running
// handlers, but does not wait for them; their messages are delivered again and spend no attempt.
// Repeating Close is harmless, and every other call returns [ErrClosed] afterwards.
func (b *Broker) Close() error { return during("close", b.backend.Close()) }

// Done returns a channel that is closed once the broker is closed or has failed. It fails when the
// disk refuses a write or returns damaged data, and stays so until it is opened again.
func (b *Broker) Done() <-chan struct{} { return b.backend.Done() }

// Err returns nil until Done is closed, and then [ErrClosed] or what made the broker fail.
func (b *Broker) Err() error { return b.backend.Err() }

// orZero returns a copy of the options that p points to, if any.
func orZero[T any](p *T) (options T) {
	if p != nil {
		options = *p
	}
	return options
}

// convert applies f to each item.
func convert[From, To any](items []From, f func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}

// nameOf returns the name of an enumeration's value, which counts from zero.
func nameOf(value int, names ...string) string {
	if value < 0 || value >= len(names) || names[value] == "" {
		return strconv.Itoa(value)
	}
	return names[value]
}
