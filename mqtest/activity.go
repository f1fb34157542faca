package mqtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// activity is what it takes, beyond what the engine knows, to tell whether the broker is idle.
type activity struct {
	mu       sync.Mutex
	checkers map[string]int                // open producers, by TxGroup
	groups   map[backend.ConsumerID]string // of the open consumers whose handlers run in this process
	// The engine loses sight of a handler or checker that runs on after a restart, an expiry or a reset.
	running    map[work][]*call
	startPolls map[backend.ConsumerID]int // spent waiting for a consumer to start

	draining map[*drainCall]struct{}

	stuck      int // handlers and checkers that have been cancelled, and have yet to return
	stuckPolls int // spent waiting for the last of them
}

// work is a handler's lease, or a checker's transaction. Several checks of one transaction may run at once.
type work struct {
	lease backend.Receipt
	tx    record.ID
}

// call is a handler or checker that is running.
type call struct {
	consumer    backend.ConsumerID // of a handler
	description string
	polls       int // that Elapse has spent waiting for it
}

func newActivity() *activity {
	return &activity{
		checkers: map[string]int{}, groups: map[backend.ConsumerID]string{}, running: map[work][]*call{}, startPolls: map[backend.ConsumerID]int{},
		draining: map[*drainCall]struct{}{},
	}
}

// countRunning counts the handlers and checkers, and reports whether one has yet to use up its returnPolls.
func (r *activity) countRunning(polling bool) (n int, mayReturn bool) {
	for _, calls := range r.running {
		for _, c := range calls {
			n++
			mayReturn = mayReturn || c.polls < returnPolls
			if polling {
				c.polls++
			}
		}
	}
	return n, mayReturn
}

func (r *activity) countChecker(txGroup string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkers[txGroup] += change
	if r.checkers[txGroup] == 0 {
		delete(r.checkers, txGroup)
	}
}

// countStuck gives a handler or checker that has just been cancelled its returnPolls to return.
func (r *activity) countStuck(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stuck += change
	if change > 0 {
		r.stuckPolls = 0
	}
}

// stuckMayReturn reports whether a handler or checker that has been cancelled may yet return in time.
func (r *activity) stuckMayReturn(polling bool) bool {
	soon := r.stuck > 0 && r.stuckPolls < returnPolls
	if soon && polling {
		r.stuckPolls++
	}
	return soon
}

// trackingBackend is a backend that notes which push handlers and checkers are running.
type trackingBackend struct {
	backend.Backend
	*activity
}

// OpenConsumer leaves a RocketMQ client's handlers to the engine, which reports them apart.
func (w trackingBackend) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	c, err := w.Backend.OpenConsumer(ctx, spec, first)
	if err == nil && !spec.Foreign {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.groups[c] = spec.Group
	}
	return c, err
}

func (w trackingBackend) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	w.mu.Lock()
	for i := range done {
		delete(w.running, work{lease: done[i].Receipt})
	}
	w.mu.Unlock()
	leases, err := w.Backend.Next(ctx, c, done, leases)
	w.noteRunning(c, leases)
	return leases, err
}

func (w trackingBackend) NextBatch(ctx context.Context, c backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	leases, err := w.Backend.NextBatch(ctx, c, req)
	w.noteRunning(c, leases)
	return leases, err
}

func (w trackingBackend) noteRunning(c backend.ConsumerID, leases []backend.Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if group, open := w.groups[c]; open {
		for _, l := range leases {
			description := fmt.Sprintf("a handler of group %q, on message %s of topic %q, attempt %d", group, l.ID, l.Topic, l.Attempt)
			w.running[work{lease: l.Receipt}] = []*call{{consumer: c, description: description}}
		}
	}
}

func (w trackingBackend) CloseConsumer(c backend.ConsumerID) error {
	w.forget(c)
	return w.Backend.CloseConsumer(c)
}

func (w trackingBackend) AbandonConsumer(c backend.ConsumerID) error {
	w.forget(c)
	return w.Backend.AbandonConsumer(c)
}

func (r *activity) forget(c backend.ConsumerID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.groups, c)
	maps.DeleteFunc(r.running, func(w work, calls []*call) bool { return w.tx == record.ID{} && calls[0].consumer == c })
}

func (w trackingBackend) NextCheck(ctx context.Context, txGroup string) (backend.PendingTx, error) {
	tx, err := w.Backend.NextCheck(ctx, txGroup)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		description := fmt.Sprintf("the checker of TxGroup %q, on transaction %s", txGroup, tx.ID)
		w.running[work{tx: tx.ID}] = append(w.running[work{tx: tx.ID}], &call{description: description})
	}
	return tx, err
}

// Resolve is how every check ends.
func (w trackingBackend) Resolve(ctx context.Context, id record.ID, state mq.TxState) error {
	err := w.Backend.Resolve(ctx, id, state)
	w.mu.Lock()
	defer w.mu.Unlock()
	if checks := w.running[work{tx: id}]; len(checks) > 1 {
		w.running[work{tx: id}] = checks[1:]
	} else {
		delete(w.running, work{tx: id})
	}
	return err
}

// describeRunning has a line for each piece of the user's code that is running.
func (b *Broker) describeRunning() (lines []string) {
	if b.relay.Engine().Activity(nil).Alerting {
		lines = append(lines, "OnBacklogAlert")
	}
	b.activity.mu.Lock()
	defer b.activity.mu.Unlock()
	for _, calls := range b.activity.running {
		lines = append(lines, calls[0].description)
	}
	slices.Sort(lines)
	return lines
}
