package dispatch

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
)

const (
	// minFetcherWorkers is the size from which a pool gains by a fetcher.
	minFetcherWorkers = 4
	// maxFetch is the most leases that it asks for at once.
	maxFetch = 256
)

// fetcher calls the backend for all of a pool's workers that take one lease at a time, so that they need not each take the
// engine's lock. It asks for no more leases than there are workers waiting.
//
// While its goroutine waits for messages, one of the workers reports the acks that come meanwhile. Either way some worker
// stays in next until each ack is with the backend, which flush relies on.
type fetcher struct {
	pool  *pool
	start func()        // starts the goroutine, once
	work  chan struct{} // tells it of a waiter
	// suspects is set while the pool's last lease was one. Workers then fetch for themselves, so that they share commits.
	suspects atomic.Bool

	mu        sync.Mutex
	waiters   []*waiter // The last is served first, since its stack is still warm.
	acks      []backend.Outcome
	calling   bool              // the goroutine is in the backend
	reporting bool              // a worker is about to report the acks
	reported  []backend.Outcome // that worker's buffer
}

// waiter is a worker's place at the fetcher.
type waiter struct {
	leases []backend.Lease
	err    error
	served chan struct{}
}

func newFetcher(p *pool) *fetcher {
	f := &fetcher{pool: p, work: make(chan struct{}, 1)}
	f.start = sync.OnceFunc(func() { go f.run() })
	return f
}

// suits reports whether a call of Next is one to share. Any outcome but a plain ack may have to wait for the disk or for room.
func (f *fetcher) suits(done []backend.Outcome, room []backend.Lease) bool {
	if f.pool.consumer.host.Remote || f.pool.live.Load() < minFetcherWorkers || f.suspects.Load() {
		return false
	}
	return cap(room) == 1 && (len(done) == 0 || len(done) == 1 && done[0].IsPlainAck())
}

// note takes the leases that any worker has got.
func (f *fetcher) note(leases []backend.Lease) {
	if len(leases) > 0 && leases[0].Suspect != f.suspects.Load() {
		f.suspects.Store(leases[0].Suspect)
	}
}

// next is the backend's Next.
func (f *fetcher) next(w *waiter, done []backend.Outcome, room []backend.Lease) ([]backend.Lease, error) {
	f.start()
	f.mu.Lock()
	f.acks = append(f.acks, done...)
	f.reportMayUnlock()
	w.leases, w.err = room, nil
	f.waiters = append(f.waiters, w)
	first := len(f.waiters) == 1
	f.mu.Unlock()
	if first {
		select {
		case f.work <- struct{}{}:
		default:
		}
	}
	<-w.served
	return w.leases, w.err
}

// reportMayUnlock reports the acks if nobody else is about to. It first lets the other handlers that have returned add theirs.
func (f *fetcher) reportMayUnlock() {
	if len(f.acks) == 0 || !f.calling || f.reporting {
		return
	}
	f.reporting = true
	f.mu.Unlock()
	runtime.Gosched()
	f.mu.Lock()
	for len(f.acks) > 0 && f.calling {
		f.acks, f.reported = f.reported[:0], f.acks
		f.mu.Unlock()
		_, _ = f.pool.next(f.reported, nil) // If it fails, they are delivered again.
		f.mu.Lock()
	}
	f.reporting = false
}

func (f *fetcher) run() {
	var acks []backend.Outcome
	var room []backend.Lease
	for {
		select {
		case <-f.work:
		case <-f.pool.done:
			return
		}
		runtime.Gosched() // Other handlers may have returned too.
		f.mu.Lock()
		for len(f.waiters) > 0 {
			wanted := min(len(f.waiters), maxFetch)
			acks, f.acks, f.calling = f.acks, acks[:0], true
			f.mu.Unlock()
			room = slices.Grow(room, wanted)
			leases, err := f.pool.next(acks, room[:0:wanted])
			f.mu.Lock()
			f.calling = false
			f.serve(leases, err)
		}
		f.mu.Unlock()
	}
}

// serve hands out leases or an error. The error waits for another call if there are acks for that to carry.
func (f *fetcher) serve(leases []backend.Lease, err error) {
	n := len(leases)
	if err != nil && len(f.acks) == 0 {
		n = len(f.waiters)
	}
	served := f.waiters[len(f.waiters)-n:]
	for i, w := range served {
		w.err = err
		if err == nil {
			w.leases = append(w.leases, leases[i])
		}
		w.served <- struct{}{}
	}
	clear(leases)
	clear(served)
	f.waiters = f.waiters[:len(f.waiters)-n]
}
