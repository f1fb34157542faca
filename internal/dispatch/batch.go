package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// A worker fetches one message at a time, unless its handler is so quick that fetching would be most of the
// work. Then it fetches what it can handle in batchTime. Whatever it has not started by then goes back
// unseen, so a batch cannot keep a message from an idle worker, or an ack from the store, for long.
//
// This is real time. Where that stands still, as in a testing/synctest bubble, there are no batches.
const (
	maxBatch  = 64
	batchTime = 200 * time.Microsecond
	// clockEvery is how many handlers start for each look at the clock, which costs as much as an ack.
	clockEvery = 8
	// batchTimeout is when a batch is ended from outside, because its handler has not returned.
	batchTimeout = time.Millisecond
)

// batch is a worker's leases. It is guarded by the worker's lock.
type batch struct {
	leases   []backend.Lease
	room     []backend.Lease // what leases is cut from
	started  int
	over     bool // no more are to start
	outcomes []backend.Outcome
	began    time.Duration // by the pool's age
	size     int           // of the next
	watchdog *time.Timer
}

func (w *worker) beginBatch(leases []backend.Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.outcomes)
	w.outcomes = w.outcomes[:0]
	w.leases, w.started, w.over = leases, 0, false
	w.began = w.pool.age()
	switch {
	case len(leases) == 1 || w.pool.batching != nil:
	case w.watchdog == nil:
		w.watchdog = time.AfterFunc(batchTimeout, w.cutBatch)
	default:
		w.watchdog.Reset(batchTimeout)
	}
}

// needsHelp reports whether a quick worker has got a full batch over a network. It is done with that before the others are
// all busy, so the pool would never grow, although each further worker makes a round trip bring more.
func (w *worker) needsHelp(leases int) bool {
	return w.pool.consumer.host.Remote && leases > 1 && leases == w.size
}

// mayStartNext reports whether the next lease may start.
func (w *worker) mayStartNext() bool {
	if w.over || w.started == len(w.leases) {
		return false
	}
	return w.started == 0 || w.pool.fetching.Err() == nil && (w.started%clockEvery != 0 || w.pool.age()-w.began < batchTime)
}

// current returns the leases of the handler that was started last.
func (w *worker) current() []backend.Lease {
	if w.pool.batching != nil {
		return w.leases
	}
	return w.leases[w.started-1 : w.started]
}

// record notes the outcomes of the current leases, or one that stands for all. Only a plain ack may wait for the others.
func (w *worker) record(outcomes ...backend.Outcome) {
	leases, from := w.current(), len(w.outcomes)
	for i := range leases {
		o := outcomes[min(i, len(outcomes)-1)]
		o.Receipt = leases[i].Receipt
		w.outcomes = append(w.outcomes, o)
		w.over = w.over || o.Verdict != delivery.Ack || len(o.Sends) > 0
	}
	if len(leases) > 1 {
		releaseFollowers(leases, w.outcomes[from:])
	}
}

// giveBack adds an outcome for each lease that has not started.
func (b *batch) giveBack() {
	b.outcomes = append(b.outcomes, backend.Unused(b.leases[b.started:])...)
	clear(b.leases[b.started:])
	b.leases = b.leases[:b.started]
}

// endBatch returns the outcomes to report, and room for the next leases.
func (w *worker) endBatch() ([]backend.Outcome, []backend.Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watchdog != nil {
		w.watchdog.Stop()
	}
	w.giveBack()
	fits := 1
	timeout := w.pool.consumer.cfg.HandlerTimeout
	if took := w.pool.age() - w.began; took > 0 && (timeout <= 0 || timeout > 100*batchTime) {
		fits = int(batchTime / 2 * time.Duration(w.started) / took)
	}
	if w.over { // Where handlers fail, each batch would end at its first lease.
		fits = min(fits, w.started)
	}
	w.size = max(1, min(fits, 2*w.size, maxBatch))
	clear(w.leases) // an idle worker should not pin their payloads
	w.leases, w.started = nil, 0
	w.room = slices.Grow(w.room, w.size)
	return w.outcomes, w.room[:0:w.size]
}

// cutBatch ends a batch whose handler has not returned in time.
func (w *worker) cutBatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over { // or else the worker is about to report
		w.reportEarly(context.Background())
	}
}

// flush ends the batch of a worker that has stopped fetching.
func (w *worker) flush() {
	w.fetch.Lock()
	defer w.fetch.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reportEarly(w.pool.fetching)
}

// reportEarly reports all but the lease whose handler is running. The caller holds the lock, so that the worker
// cannot fetch past what goes back.
func (w *worker) reportEarly(ctx context.Context) {
	if len(w.leases) == 0 {
		return // the worker has reported
	}
	w.giveBack()
	if len(w.outcomes) > 0 {
		c := w.pool.consumer
		_, _ = c.host.Backend.Next(ctx, c.cfg.ID, w.outcomes, nil) // if it fails, they are delivered again
		w.outcomes = w.outcomes[:0]
	}
}
