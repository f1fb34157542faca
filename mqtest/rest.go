package mqtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// rest is what it takes, beyond what the engine knows, to tell whether the broker is at rest.
type rest struct {
	mu       sync.Mutex
	checkers map[string]int // open producers, by TxGroup
	// handlers has the slots of open push consumers whose handler is running. The engine loses sight of
	// one whose lease has gone, through a restart, an expiry or a reset.
	handlers map[backend.Receipt]handler
	closed   map[backend.ConsumerID]bool
	naps     map[backend.ConsumerID]int // spent waiting for a consumer to start
}

type handler struct {
	consumer backend.ConsumerID
	topic    string
	message  record.ID
	attempt  int
}

func newRest() *rest {
	return &rest{
		checkers: map[string]int{}, handlers: map[backend.Receipt]handler{},
		closed: map[backend.ConsumerID]bool{}, naps: map[backend.ConsumerID]int{},
	}
}

func (r *rest) countChecker(txGroup string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.checkers[txGroup] += change; r.checkers[txGroup] == 0 {
		delete(r.checkers, txGroup)
	}
}

// watched is a backend that notes which push handlers are running.
type watched struct {
	backend.Backend
	rest *rest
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
		w.rest.handlers[l.Receipt] = handler{c, l.Topic, l.ID, l.Attempt}
	}
	return leases, err
}

func (w watched) CloseConsumer(c backend.ConsumerID) error {
	w.rest.mu.Lock()
	w.rest.closed[c] = true
	maps.DeleteFunc(w.rest.handlers, func(_ backend.Receipt, h handler) bool { return h.consumer == c })
	w.rest.mu.Unlock()
	return w.Backend.CloseConsumer(c)
}

// runningHandlers describes the push handlers that are running.
func (b *Broker) runningHandlers() (lines []string) {
	b.rest.mu.Lock()
	defer b.rest.mu.Unlock()
	b.faults.mu.Lock()
	defer b.faults.mu.Unlock()
	for _, h := range b.rest.handlers {
		lines = append(lines, fmt.Sprintf("a handler of group %q, on message %s of topic %q, attempt %d",
			b.faults.consumers[h.consumer].Group, h.message, h.topic, h.attempt))
	}
	slices.Sort(lines)
	return lines
}
