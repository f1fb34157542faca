package mqtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// rest is what it takes, beyond what the engine knows, to tell whether the broker is at rest.
type rest struct {
	mu       sync.Mutex
	checkers map[string]int // open producers, by TxGroup
	// The engine loses sight of a handler or checker that runs on after a restart, an expiry or a reset.
	handlers map[backend.Receipt]*handler // of open push consumers
	checks   map[record.ID][]*check       // by transaction
	closed   map[backend.ConsumerID]bool
	naps     map[backend.ConsumerID]int // spent waiting for a consumer to start

	stuck     int // handlers and checkers that have been cancelled, and have yet to return
	stuckNaps int // spent waiting for the last of them
}

// handler is a push handler that is running.
type handler struct {
	consumer backend.ConsumerID
	topic    string
	message  record.ID
	attempt  int
	naps     int // that Elapse has spent waiting for it
}

// check is a checker that is running.
type check struct {
	txGroup string
	naps    int
}

func newRest() *rest {
	return &rest{
		checkers: map[string]int{}, handlers: map[backend.Receipt]*handler{}, checks: map[record.ID][]*check{},
		closed: map[backend.ConsumerID]bool{}, naps: map[backend.ConsumerID]int{},
	}
}

// graces yields the naps of each handler and checker.
func (r *rest) graces(yield func(naps *int) bool) {
	for _, h := range r.handlers {
		if !yield(&h.naps) {
			return
		}
	}
	for _, checks := range r.checks {
		for _, c := range checks {
			if !yield(&c.naps) {
				return
			}
		}
	}
}

// running counts the handlers and checkers, and reports whether one has yet to use up its graceNaps.
func (r *rest) running(napping bool) (n int, fresh bool) {
	for naps := range r.graces {
		n, fresh = n+1, fresh || *naps < graceNaps
		if napping {
			*naps++
		}
	}
	return n, fresh
}

func (r *rest) countChecker(txGroup string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkers[txGroup] += change
	if r.checkers[txGroup] == 0 {
		delete(r.checkers, txGroup)
	}
}

// countStuck gives a handler or checker that has just been cancelled its graceNaps to return.
func (r *rest) countStuck(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stuck += change
	if change > 0 {
		r.stuckNaps = 0
	}
}

// unwinding reports whether a handler or checker that has been cancelled may yet return in time.
func (r *rest) unwinding(napping bool) bool {
	fresh := r.stuck > 0 && r.stuckNaps < graceNaps
	if fresh && napping {
		r.stuckNaps++
	}
	return fresh
}

// watched is a backend that notes which push handlers and checkers are running.
type watched struct {
	backend.Backend
	rest *rest
}

// OpenConsumer leaves a RocketMQ client's handlers to the engine, which reports them apart.
func (w watched) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	c, err := w.Backend.OpenConsumer(ctx, spec, first)
	if err == nil && spec.Foreign {
		w.rest.forget(c)
	}
	return c, err
}

func (w watched) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	w.rest.mu.Lock()
	for i := range done {
		delete(w.rest.handlers, done[i].Receipt)
	}
	w.rest.mu.Unlock()
	leases, err := w.Backend.Next(ctx, c, done, leases)
	w.rest.mu.Lock()
	defer w.rest.mu.Unlock()
	for i := 0; i < len(leases) && !w.rest.closed[c]; i++ {
		l := &leases[i]
		w.rest.handlers[l.Receipt] = &handler{consumer: c, topic: l.Topic, message: l.ID, attempt: l.Attempt}
	}
	return leases, err
}

func (w watched) CloseConsumer(c backend.ConsumerID) error {
	w.rest.forget(c)
	return w.Backend.CloseConsumer(c)
}

func (w watched) AbandonConsumer(c backend.ConsumerID) error {
	w.rest.forget(c)
	return w.Backend.AbandonConsumer(c)
}

func (r *rest) forget(c backend.ConsumerID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed[c] = true
	maps.DeleteFunc(r.handlers, func(_ backend.Receipt, h *handler) bool { return h.consumer == c })
}

func (w watched) NextCheck(ctx context.Context, txGroup string) (backend.PendingTx, error) {
	tx, err := w.Backend.NextCheck(ctx, txGroup)
	if err == nil {
		w.rest.mu.Lock()
		defer w.rest.mu.Unlock()
		w.rest.checks[tx.ID] = append(w.rest.checks[tx.ID], &check{txGroup: txGroup})
	}
	return tx, err
}

// Resolve is how every check ends.
func (w watched) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	err := w.Backend.Resolve(ctx, id, state)
	w.rest.mu.Lock()
	defer w.rest.mu.Unlock()
	if checks := w.rest.checks[id]; len(checks) > 1 {
		w.rest.checks[id] = checks[1:]
	} else {
		delete(w.rest.checks, id)
	}
	return err
}

// describeRunning has a line for each piece of the user's code that is running.
func (b *Broker) describeRunning() (lines []string) {
	if b.relay.Engine().Activity(nil).Alerting {
		lines = append(lines, "OnBacklogAlert")
	}
	b.rest.mu.Lock()
	defer b.rest.mu.Unlock()
	b.faults.mu.Lock()
	defer b.faults.mu.Unlock()
	for _, h := range b.rest.handlers {
		lines = append(lines, fmt.Sprintf("a handler of group %q, on message %s of topic %q, attempt %d",
			b.faults.consumers[h.consumer].Group, h.message, h.topic, h.attempt))
	}
	for id, checks := range b.rest.checks {
		lines = append(lines, fmt.Sprintf("the checker of TxGroup %q, on transaction %s", checks[0].txGroup, id))
	}
	slices.Sort(lines)
	return lines
}
