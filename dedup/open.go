package dedup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// formatVersion is the version of the keys and values that this release writes.
const formatVersion = 2

// Options configures a guard. Nil and zero mean the default.
type Options struct {
	// Window is how long a key is remembered, from the moment its function succeeds. A key keeps
	// the window under which it was marked. The default is 7 days, which outlasts a topic's default
	// retention and a group's default retries. No option may be negative.
	Window time.Duration
	// ExpectedKeys is about how many keys a window holds. Without it the Bloom filter starts small,
	// and is rebuilt as the keys grow. A filter never takes more than 16 MiB.
	ExpectedKeys int
	// FalsePositiveRate is the share of new keys that may cost a look-up in the store. It affects
	// only speed and memory, and is exceeded once the filter has its full size. The default is 0.01.
	FalsePositiveRate float64
	// Logger hears of failures of the store and jumps of the clock. The default is [slog.Default].
	Logger *slog.Logger
}

// resolve returns the options with their defaults filled in.
func (opts *Options) resolve() (o Options, err error) {
	if opts != nil {
		o = *opts
	}
	o.Window = cmp.Or(o.Window, scope.DefaultWindow)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	switch rate := o.FalsePositiveRate; {
	case o.Window < 0:
		err = errs.Invalid("Window is %v; it must not be negative", o.Window)
	case o.ExpectedKeys < 0:
		err = errs.Invalid("ExpectedKeys is %d; it must not be negative", o.ExpectedKeys)
	case rate < 0 || rate >= 1 || math.IsNaN(rate):
		err = errs.Invalid("FalsePositiveRate is %v; it must be between 0 and 1", rate)
	}
	return o, err
}

// Open opens the guard whose keys are in dir, and creates it if dir is missing or empty. It returns
// [ErrLocked] if dir is already open, and [ErrInvalid] if dir holds a broker or other files, or was
// written by a newer release.
func Open(dir string, opts *Options) (*Guard, error) {
	if dir == "" {
		return nil, during("open", errs.Invalid("the directory is empty; for a guard in memory, use OpenStore with memstore.New()"))
	}
	o, err := opts.resolve()
	if err != nil {
		return nil, during("open", err)
	}
	store, err := pebblestore.Open(dir, &pebblestore.Options{Logger: o.Logger})
	if err != nil {
		return nil, during("open", err)
	}
	g, err := OpenStore(store, opts)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return g, nil
}

// OpenStore opens the guard whose keys are in s. If it succeeds, the guard owns s, and closes it.
func OpenStore(s storage.Store, opts *Options) (*Guard, error) {
	if s == nil {
		return nil, during("open", errs.Invalid("the store is nil"))
	}
	o, err := opts.resolve()
	if err == nil {
		err = checkFormat(s)
	}
	if err != nil {
		return nil, during("open", err)
	}
	g := &Guard{
		window: o.Window, store: s, indexConfig: marks.Config{ExpectedKeys: o.ExpectedKeys, FalsePositiveRate: o.FalsePositiveRate},
		log: o.Logger, clock: clock.System(), claims: map[string][]*claim{}, wake: make(chan struct{}, 1),
	}
	g.journal = g.newJournal()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.loadTime()
	g.index = marks.Open(g.journal, &g.steady.History, g.indexConfig)
	if err := g.journal.Err(); err != nil {
		return nil, during("open", err)
	}
	g.lifetime, g.end = context.WithCancelCause(context.Background())
	g.closeOnce = sync.OnceValue(g.close)
	g.journal.Start()
	g.upkeep.Go(g.maintain)
	return g, nil
}

// checkFormat makes sure that s is a guard's store of the current version, and makes it one if it is empty or older.
func checkFormat(s storage.Store) error {
	stored, err := s.Get(marks.GuardFormat)
	if errors.Is(err, storage.ErrNotFound) {
		return format(s)
	} else if err != nil {
		return err
	}
	if err := keys.CheckVersion(stored, formatVersion); err != nil {
		return err
	}
	if !bytes.Equal(stored, keys.Version(formatVersion)) {
		return writeVersion(s)
	}
	// A process that was killed may have left marks that a power cut could still erase.
	return s.Sync()
}

func format(s storage.Store) error {
	if _, err := s.Get(keys.Format); err == nil {
		return errs.Invalid("the store belongs to a broker; give the guard a directory of its own")
	} else if !errors.Is(err, storage.ErrNotFound) {
		return err
	}
	empty := true
	if err := s.Scan(storage.Range{}, func(_, _ []byte) bool {
		empty = false
		return false
	}); err != nil {
		return err
	}
	if !empty {
		return fmt.Errorf("%w: it holds other data", storage.ErrForeign)
	}
	return writeVersion(s)
}

func writeVersion(s storage.Store) error {
	var b storage.Batch
	b.Set(marks.GuardFormat, keys.Version(formatVersion))
	return s.Apply(&b, storage.Synced)
}

// closeTimeout is how long Close waits for running calls, in real time.
const closeTimeout = 10 * time.Second

// Close releases the directory. It waits up to 10 s for functions that are running, so that their keys are marked.
// One that succeeds later gets [ErrOutcomeUnknown]. New calls of Do, Seen and Forget return [ErrClosed] at once.
// Repeating Close is harmless.
func (g *Guard) Close() error { return during("close", g.closeOnce()) }

func (g *Guard) close() error {
	g.mu.Lock()
	g.closing = true
	g.end(g.closedOrErr())
	g.awaitClaims()
	failed := g.failure() != nil
	g.closed = true
	g.mu.Unlock()
	g.upkeep.Wait()
	err := errors.Join(g.journal.Close(), g.store.Close())
	if failed {
		return nil // Calls have had the error already.
	}
	return err
}

// awaitClaims lets go of the lock until the present claims are released, or closeTimeout is over.
func (g *Guard) awaitClaims() {
	var running []*claim
	for _, claims := range g.claims {
		running = append(running, claims...)
	}
	g.mu.Unlock()
	defer g.mu.Lock()
	timeout := time.After(closeTimeout)
	for _, c := range running {
		select {
		case <-c.released:
		case <-timeout:
			return
		}
	}
}
