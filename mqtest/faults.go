package mqtest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

// Each fault that is asked for happens once. Ask again for more; they happen in order.

// FailSend makes the next send or prepare to a topic store nothing and fail with err, which by default is
// [mq.ErrUnavailable]. An empty topic stands for any.
func (b *Broker) FailSend(topic string, err error) {
	if err == nil {
		err = mq.ErrUnavailable
	}
	b.faults.add(&b.faults.sends, fault{call: "FailSend", name: topic, err: fmt.Errorf("mqtest made it fail: %w", err)})
}

// LoseSendReply makes the next send or prepare to a topic store its messages, and yet fail with
// [mq.ErrOutcomeUnknown]. For one that fails so without storing them, pass that error to [Broker.FailSend].
func (b *Broker) LoseSendReply(topic string) {
	err := fmt.Errorf("mqtest lost the reply: %w", mq.ErrOutcomeUnknown)
	b.faults.add(&b.faults.sends, fault{call: "LoseSendReply", name: topic, err: err, lost: true})
}

// DuplicateDelivery makes the next message that a group acks come again at once, as the same attempt. An
// empty group stands for any. Later messages of its message group that were received with it come again
// behind it, although their acks succeed too.
func (b *Broker) DuplicateDelivery(group string) {
	b.faults.add(&b.faults.acks, fault{call: "DuplicateDelivery", name: group})
}

// LoseAck makes a group's next ack seem to succeed, but never arrive. The message comes back as its next
// attempt when its lease runs out, which for a push consumer or [Broker.Drain] is at once.
func (b *Broker) LoseAck(group string) {
	b.faults.add(&b.faults.acks, fault{call: "LoseAck", name: group, lost: true})
}

// ExpireLeases ends a group's leases now, and returns how many there were. Each spends an attempt and is
// delivered again, even while the handler that held it is still running.
func (b *Broker) ExpireLeases(group string) int {
	b.tb.Helper()
	n, err := b.relay.Engine().ExpireLeases(context.Background(), group)
	b.check(err)
	return n
}

// Restart closes the engine and recovers a new one from what it has stored. Producers and consumers keep
// working. As after any restart, the messages of running push handlers are delivered again, pull consumers
// go back to their last commit, and broadcast consumers start anew.
func (b *Broker) Restart() {
	b.tb.Helper()
	b.check(b.relay.Restart())
	b.activity.mu.Lock()
	defer b.activity.mu.Unlock()
	clear(b.activity.startPolls)
}

type fault struct {
	call string
	name string // of a topic or group
	err  error
	lost bool
}

// faults is a backend that goes wrong on demand.
type faults struct {
	backend.Backend
	holds func(backend.Receipt) bool // whether a lease is in force
	chaos float64
	seed  uint64

	mu          sync.Mutex
	sends, acks []fault
	consumers   map[backend.ConsumerID]backend.ConsumerSpec
	behind      map[backend.Receipt][]backend.Lease // the rest of a receive with PerGroup
	repeated    map[backend.Receipt]bool            // messages that chaos is done with; the tokens are zero
	ended       map[backend.Receipt]bool            // simple leases that a fault has ended, whose acks must succeed
}

func newFaults(b backend.Backend, holds func(backend.Receipt) bool, chaos float64, seed uint64) *faults {
	return &faults{
		Backend: b, holds: holds, chaos: chaos, seed: seed, consumers: map[backend.ConsumerID]backend.ConsumerSpec{},
		behind: map[backend.Receipt][]backend.Lease{}, repeated: map[backend.Receipt]bool{}, ended: map[backend.Receipt]bool{},
	}
}

// waiting returns the calls whose faults have yet to happen.
func (f *faults) waiting() (calls []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, next := range slices.Concat(f.sends, f.acks) {
		calls = append(calls, fmt.Sprintf("%s(%q)", next.call, next.name))
	}
	return calls
}

func (f *faults) add(list *[]fault, next fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, next)
}

// take removes and returns the first fault that applies.
func take(list *[]fault, applies func(name string) bool) (taken fault, ok bool) {
	i := slices.IndexFunc(*list, func(f fault) bool { return f.name == "" || applies(f.name) })
	if i >= 0 {
		taken = (*list)[i]
		*list = slices.Delete(*list, i, i+1)
	}
	return taken, i >= 0
}

func (f *faults) send(messages []backend.Outgoing, store func(replyLost bool) error) error {
	f.mu.Lock()
	next, ok := take(&f.sends, func(topic string) bool {
		return slices.ContainsFunc(messages, func(m backend.Outgoing) bool { return m.Topic == topic })
	})
	f.mu.Unlock()
	if !ok || next.lost {
		if err := store(ok); err != nil {
			return err
		}
	}
	return next.err
}

func (f *faults) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	return f.send(messages, func(bool) error { return f.Backend.Send(ctx, messages, results) })
}

func (f *faults) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (tx backend.PendingTx, err error) {
	err = f.send(messages, func(replyLost bool) error {
		spec.Hold = spec.Hold && !replyLost
		tx, err = f.Backend.Prepare(ctx, spec, messages)
		return err
	})
	return tx, err
}
