package mq

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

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
