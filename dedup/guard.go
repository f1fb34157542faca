package dedup

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/journal"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/marks"
)

// MaxKeyBytes is the length of the longest key. A key may hold any bytes, but must not be empty.
const MaxKeyBytes = 1024

// owner is the number under which a guard's marks lie.
const owner keys.ID = 1

// Guard remembers the keys whose work has succeeded. It is safe for concurrent use.
type Guard struct {
	window time.Duration

	life   context.Context // ends, with the reason, when the guard closes or fails
	end    context.CancelCauseFunc
	closed func() error
	upkeep sync.WaitGroup
	wake   chan struct{} // tells maintain that due has moved

	mu        sync.Mutex
	journal   *journal.Journal
	index     *marks.Index
	steady    *clock.Steady
	savedTime int64
	due       int64 // of the next maintenance
	closing   bool
	// held has the keys that a call is working on, until its change is synced, so that nobody
	// relies on a mark that may yet be lost. The channel is closed then.
	held map[string]chan struct{}

	succeeded, failed, duplicates int64
}

// Do runs fn unless key already succeeded within the window, and reports whether it did. It marks
// key only if fn succeeds, and returns fn's error as it is. A panic in fn leaves no mark, and goes
// on to the caller.
//
// Once fn has succeeded, Do waits until the mark is on the disk, even if ctx has ended; concurrent
// calls share one sync. If the mark cannot be stored, it returns true and [ErrOutcomeUnknown].
//
// A concurrent call with the same key waits for the first one's outcome, and runs its own fn if
// that one failed. So fn must not call Do or Forget with its own key.
func (g *Guard) Do(ctx context.Context, key string, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, during("do", errs.Invalid("the function is nil"))
	}
	if isNew, err := g.begin(ctx, key); !isNew {
		return false, during("do", err)
	}
	succeeded := false
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if succeeded {
			g.succeeded++
		} else {
			g.failed++
		}
		g.release(key)
	}()
	if err := fn(ctx); err != nil {
		return true, err
	}
	succeeded = true
	if err := g.mark(key); err != nil {
		return true, during("do", fmt.Errorf("%w: the function has succeeded, but its key may not be marked: %w", ErrOutcomeUnknown, err))
	}
	return true, nil
}

// begin holds key if it is new.
func (g *Guard) begin(ctx context.Context, key string) (isNew bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.awaitTurn(ctx, key); err != nil {
		return false, err
	}
	switch seen, err := g.marked(key); {
	case err != nil:
		return false, err
	case seen:
		g.duplicates++
		return false, nil
	}
	g.held[key] = make(chan struct{})
	return true, nil
}

func (g *Guard) mark(key string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.refusal(); err != nil {
		return err
	}
	now := g.now()
	g.index.Put(owner, []byte(key), nil, now+min(int64(g.window), math.MaxInt64-now))
	g.schedule(now)
	return g.await(g.journal.Confirm())
}

// Seen reports whether key has succeeded within the window. It does not wait for a call that is
// working on key, and reports false meanwhile. To act on the answer without a race, use [Guard.Do].
func (g *Guard) Seen(ctx context.Context, key string) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.admit(ctx, key); err != nil || g.held[key] != nil {
		return false, during("seen", err)
	}
	seen, err := g.marked(key)
	return seen, during("seen", err)
}

// Forget removes the mark of key, if it has one, so that the next [Guard.Do] runs. It waits for a
// call that is working on key, and then until the change is on the disk.
func (g *Guard) Forget(ctx context.Context, key string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.awaitTurn(ctx, key); err != nil {
		return during("forget", err)
	}
	if seen, err := g.marked(key); !seen {
		return during("forget", err)
	}
	g.held[key] = make(chan struct{})
	defer g.release(key)
	g.index.Delete(owner, []byte(key))
	if err := g.await(g.journal.Confirm()); err != nil {
		return during("forget", fmt.Errorf("%w: %w", ErrOutcomeUnknown, err))
	}
	return nil
}

func (g *Guard) now() int64 { return g.steady.Now().Steady }

func (g *Guard) marked(key string) (bool, error) {
	_, ok := g.index.Get(owner, []byte(key), g.now())
	return ok, g.refusal() // after a failed read, a mark only seems to be missing
}

// refusal returns why the guard takes no more calls, or nil.
func (g *Guard) refusal() error {
	switch cause := g.journal.Err(); {
	case g.closing:
		return fmt.Errorf("the guard is %w", ErrClosed)
	case cause != nil:
		return fmt.Errorf("%w: the guard has failed and must be reopened: %w", ErrUnavailable, cause)
	}
	return nil
}

// admit returns why a call cannot go on, or nil.
func (g *Guard) admit(ctx context.Context, key string) error {
	switch {
	case key == "":
		return errs.Invalid("the key is empty")
	case len(key) > MaxKeyBytes:
		return fmt.Errorf("%w: the key has %d bytes, and the most is %d; use a hash of it", ErrTooLarge, len(key), MaxKeyBytes)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return g.refusal()
}

// awaitTurn admits a call, and lets go of the lock for as long as another holds key.
func (g *Guard) awaitTurn(ctx context.Context, key string) error {
	for {
		released := g.held[key]
		if err := g.admit(ctx, key); err != nil || released == nil {
			return err
		}
		g.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		case <-g.life.Done():
		}
		g.mu.Lock()
	}
}

func (g *Guard) release(key string) {
	close(g.held[key])
	delete(g.held, key)
}

// await lets go of the lock until a commit is over.
func (g *Guard) await(c *journal.Commit) error {
	g.mu.Unlock()
	defer g.mu.Lock()
	return c.Wait(context.Background())
}
