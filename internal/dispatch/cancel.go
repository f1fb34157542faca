package dispatch

import (
	"errors"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// The broker has ended the lease of a cancelled message, and ignores its outcome. All that is left to do here is to tell
// the handler, or not to start it.

// cancellationsPause is the time until a broker that could not name the cancelled leases is asked again. A server of an
// earlier release cannot, but may be upgraded.
const cancellationsPause = 5 * time.Second

// cancelled is the cancelled leases that the broker has last named, by receipt without its token. A consumer in another
// process may have been given a second token for a message while its handler ran.
type cancelled map[backend.Receipt]backend.Claim

func (c cancelled) find(l *backend.Lease) (claim backend.Claim, ok bool) {
	claim, ok = c[backend.Receipt{Subscription: l.Receipt.Subscription, Ref: l.Receipt.Ref}]
	return claim, ok && claim.ID == l.ID
}

// watchCancellations has a call of its own, since no worker may be fetching. It runs from the first lease until the handlers
// are cancelled.
func (p *pool) watchCancellations() {
	c := p.consumer
	var known []backend.Claim
	for p.handling.Err() == nil {
		claims, err := c.host.Backend.Cancellations(p.handling, c.cfg.ID, known)
		switch {
		case err == nil:
			known = claims
			p.cancelHandlers(claims)
		case errors.Is(err, errs.ErrClosed):
			return
		default:
			select {
			case <-p.handling.Done():
			case <-time.After(cancellationsPause):
			}
		}
	}
}

func (p *pool) cancelHandlers(claims []backend.Claim) {
	set := make(cancelled, len(claims))
	for _, claim := range claims {
		set[backend.Receipt{Subscription: claim.Subscription, Ref: claim.Ref}] = claim
	}
	p.cancelled.Store(&set) // first, for the workers that have a lease and have yet to begin
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.workers {
		w.cancelHandler(set)
	}
}

func (w *worker) cancelHandler(set cancelled) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isCancelled := func(l backend.Lease) bool {
		_, ok := set.find(&l)
		return ok
	}
	if w.running && slices.ContainsFunc(w.current(), isCancelled) {
		w.ctx.cancelled = true
		w.ctx.cancel(errs.ErrCancelled)
	}
}

// nextIsCancelled reports whether a lease has been cancelled before its handler could start. All that has not started
// then goes back. The caller holds the lock.
func (w *worker) nextIsCancelled() bool {
	set := w.pool.cancelled.Load()
	if set == nil {
		return false
	}
	next := w.leases[w.started:]
	if w.pool.batching == nil {
		next = next[:1]
	}
	return slices.ContainsFunc(next, func(l backend.Lease) bool {
		claim, ok := set.find(&l)
		return ok && claim.Token == l.Receipt.Token
	})
}
