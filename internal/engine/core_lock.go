package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/errs"
)

func (e *core) lock() {
	e.mu.Lock()
	e.timed = false
}

func (e *core) unlock() {
	e.journal.EndSection()
	e.cache.Shrink()
	e.inherited = nil
	e.mu.Unlock()
}

// call runs op under the lock, and then waits for the commit that op returns, if any. Op may let go
// of the lock through await, and must then check whatever it still relies on.
func (e *core) call(ctx context.Context, op func() (*journal.Commit, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.lock()
	if err := e.closedOrErr(); err != nil {
		e.unlock()
		return err
	}
	commit, err := op()
	if e.journal.Err() != nil { // whatever op concluded rests on a failed read
		commit, err = nil, e.closedOrErr()
	}
	e.unlock()
	if waitErr := commit.Wait(ctx); waitErr != nil {
		return unfinished(waitErr)
	}
	return err
}

// read is call for an op that changes nothing.
func (e *core) read(ctx context.Context, op func() error) error {
	return e.call(ctx, func() (*journal.Commit, error) { return nil, op() })
}

// change is call for an op whose success is to be confirmed.
func (e *core) change(ctx context.Context, op func() error) error {
	return e.call(ctx, func() (*journal.Commit, error) {
		if err := op(); err != nil {
			return nil, err
		}
		return e.journal.Confirm(), nil
	})
}

// inspect is call for an op that reads what may not be confirmed yet, and so must wait for that.
func (e *core) inspect(ctx context.Context, op func() error) error {
	return e.read(ctx, func() error {
		err := op()
		return cmp.Or(e.awaitConfirmed(ctx), err)
	})
}

// awaitConfirmed lets go of the lock until all that has been recorded is confirmed. It asks for no empty commit.
func (e *core) awaitConfirmed(ctx context.Context) error {
	ticket := e.journal.Ticket()
	if !e.dirty() {
		ticket--
	}
	return e.await(ctx, e.journal.Demand(ticket, e.cfg.Confirm))
}

// await lets go of the lock until a commit is over, and until the store's data is in memory for the probes that have
// failed. With neither, it only gives others a turn.
func (e *core) await(ctx context.Context, c *journal.Commit) error {
	if e.journal.Missed() {
		e.loading++
		e.journal.Load(ctx, c, e.lock, e.unlock)
		e.loading--
		return e.checkInterrupted(ctx)
	}
	e.unlock()
	if c == nil {
		runtime.Gosched() // or this goroutine would have the lock again before one that waits for it runs
	}
	_ = c.Wait(ctx) // either failure shows below
	e.lock()
	return e.checkInterrupted(ctx)
}

// loadMayUnlock lets go of the lock if it has to, until all that preview reads is in memory. It stays there until the lock is next
// let go. Preview must change nothing, and must allow for whatever happens meanwhile.
func (e *core) loadMayUnlock(ctx context.Context, preview func()) error {
	if e.journal.Probe(preview) {
		return nil
	}
	return e.await(ctx, nil)
}

// unfinished is the error of a call that was interrupted after it had changed something.
func unfinished(err error) error { return fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err) }

// checkInterrupted returns why a call that has let go of the lock cannot go on, or nil.
func (e *core) checkInterrupted(ctx context.Context) error {
	if err := e.closedOrErr(); err != nil {
		return err
	}
	return ctx.Err()
}

// signal wakes all who wait for some change. It is guarded by the lock.
type signal struct{ raised chan struct{} }

func (s *signal) raise() {
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}

// awaitSignal lets go of the lock until s is raised.
func (e *core) awaitSignal(ctx context.Context, s *signal) error {
	_, err := e.awaitSignalUntil(ctx, s, nil)
	return err
}

func (e *core) awaitSignalUntil(ctx context.Context, s *signal, timeout <-chan time.Time) (timedOut bool, err error) {
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	raised := s.raised
	e.unlock()
	select {
	case <-raised:
	case <-ctx.Done():
	case <-e.life.Done():
	case <-timeout:
		timedOut = true
	}
	e.lock()
	return timedOut, e.checkInterrupted(ctx)
}
