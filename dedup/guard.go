package dedup

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/outage"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

// MaxKeyBytes is the length of the longest key. A key may hold any bytes, but must not be empty.
const MaxKeyBytes = 1024

// Guard remembers the keys whose work has succeeded. It is safe for concurrent use.
//
// Each consumer group has marks of its own. A call belongs to the group that its context names: that of
// the push handler, or the one given to [WithGroup]. A call that names none stands for every group: it sees
// and forgets the marks of all, and its own mark holds for all.
type Guard struct {
	window      time.Duration
	store       storage.Store
	indexConfig marks.Config
	log         *slog.Logger

	lifetime  context.Context // ends, with the reason, when the guard closes or fails for good
	end       context.CancelCauseFunc
	closeOnce func() error
	upkeep    sync.WaitGroup
	wake      chan struct{} // tells maintain that due has moved, or that the store has failed

	mu        sync.Mutex
	journal   *journal.Journal
	index     *marks.Index
	clock     clock.Clock
	testClock *clock.Fake // nil unless clock follows one
	steady    *clock.Steady
	savedTime int64
	due       int64               // of the next maintenance
	closing   bool                // No new call is admitted.
	closed    bool                // Running calls cannot finish either.
	claims    map[string][]*claim // by key
	outage    error               // the answer to calls from a failure until the guard has recovered
	unstored  []*claim            // whose functions have succeeded, and whose marks wait for the recovery

	succeeded, failed, duplicates int64
	filtered, lookups             int64 // of the indexes that a recovery has replaced
}

// Do runs fn unless key already succeeded for the caller's group within the window, and reports whether
// it did. It marks key only if fn succeeds, and returns fn's error as it is. A panic in fn leaves no
// mark, and goes on to the caller.
//
// Once fn has succeeded, Do waits until the mark is on the disk, even if ctx has ended; concurrent
// calls share one sync. If the mark cannot be stored, it returns true and [ErrOutcomeUnknown]; a guard
// that recovers stores the mark then, before it admits any call.
//
// A concurrent call with the same key and group waits for the first one's outcome, and runs its own
// fn if that one failed. So fn must not call Do or Forget with its own key.
func (g *Guard) Do(ctx context.Context, key string, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, during("do", errs.Invalid("the function is nil"))
	}
	c, err := g.begin(ctx, key)
	if c == nil {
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
		g.release(c)
	}()
	if err := fn(ctx); err != nil {
		return true, err
	}
	succeeded = true
	if err := g.finish(c); err != nil {
		return true, during("do", fmt.Errorf("%w: the function has succeeded, but its key may not be marked: %w", ErrOutcomeUnknown, err))
	}
	return true, nil
}

// begin claims key, or returns nil if it is marked.
func (g *Guard) begin(ctx context.Context, key string) (*claim, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	group, err := g.awaitTurn(ctx, key)
	if err != nil {
		return nil, err
	}
	live, err := g.load(key)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(live, func(m mark) bool { return scope.Overlap(m.group, group) }) {
		g.duplicates++
		return nil, nil
	}
	return g.claim(key, group), nil
}

// finish stores the mark of a claim, or leaves that to the recovery.
func (g *Guard) finish(c *claim) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var err error
	for g.failure() == nil { // The guard may have failed and recovered during a round.
		g.addMark(c)
		err = g.await(g.journal.Confirm())
		if err == nil {
			return nil
		}
	}
	g.unstored = append(g.unstored, c)
	return cmp.Or(err, g.failure())
}

// Seen reports whether key has succeeded for the caller's group within the window. It neither waits for a
// call that is working on key, nor counts it. To act on the answer without a race, use [Guard.Do].
func (g *Guard) Seen(ctx context.Context, key string) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	group, err := g.admit(ctx, key)
	if err != nil {
		return false, during("seen", err)
	}
	live, err := g.load(key)
	seen := slices.ContainsFunc(live, func(m mark) bool {
		return scope.Overlap(m.group, group) && g.conflict(key, m.group) == nil
	})
	return seen, during("seen", err)
}

// Forget removes the marks of key that hold for the caller's group, so that its next [Guard.Do] runs. It waits
// for a call that is working on key, and then until the change is on the disk.
func (g *Guard) Forget(ctx context.Context, key string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	group, err := g.awaitTurn(ctx, key)
	if err != nil {
		return during("forget", err)
	}
	live, err := g.load(key)
	kept := slices.DeleteFunc(live, func(m mark) bool { return scope.Overlap(m.group, group) })
	if len(kept) == len(live) {
		return during("forget", err)
	}
	c := g.claim(key, group)
	defer g.release(c)
	g.put(key, kept)
	if err := g.await(g.journal.Confirm()); err != nil {
		return during("forget", fmt.Errorf("%w: %w", ErrOutcomeUnknown, err))
	}
	return nil
}

// closedOrErr returns why the guard takes no more calls, or nil.
func (g *Guard) closedOrErr() error {
	if g.closing {
		return errGuardClosed
	}
	return g.failure()
}

// failure returns why the store cannot be used, or nil.
func (g *Guard) failure() error {
	switch cause := g.journal.Err(); {
	case g.closed:
		return errGuardClosed
	case cause != nil && g.outage == nil:
		return outage.RecoveringError(guardName, cause)
	}
	return g.outage
}

// admit returns a call's group, or why the call cannot go on. It also takes up a test's clock.
func (g *Guard) admit(ctx context.Context, key string) (group string, err error) {
	if err := cmp.Or(scope.CheckKey(key, MaxKeyBytes), ctx.Err(), g.closedOrErr()); err != nil {
		return scope.None, err
	}
	g.followTestClock(ctx)
	return scope.Group(ctx)
}

// await lets go of the lock until a commit is over.
func (g *Guard) await(c *journal.Commit) error {
	g.mu.Unlock()
	defer g.mu.Lock()
	return c.Wait(context.Background())
}

// WithGroup returns a context whose calls to a guard count for one consumer group. A push handler's context
// already names its group. Use WithGroup in the loop of a simple or pull consumer, and to act for one group
// from outside its handlers.
//
// The name may be any text of 1 to 255 bytes. With another, the guard's calls return [ErrInvalid].
func WithGroup(ctx context.Context, group string) context.Context { return scope.WithGroup(ctx, group) }
