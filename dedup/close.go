package dedup

import (
	"errors"
	"time"
)

// closeTimeout is how long Close waits for running calls, in real time.
const closeTimeout = 10 * time.Second

// Close releases the directory. It waits up to 10 s for functions that are running, so that their keys are marked.
// One that succeeds later gets [ErrOutcomeUnknown]. New calls of Do, Seen and Forget return [ErrClosed] at once.
// Repeating Close is harmless.
func (g *Guard) Close() error { return during("close", g.closeOnce()) }

func (g *Guard) close() error {
	g.mu.Lock()
	g.closing = true
	g.end(g.refusal())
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
