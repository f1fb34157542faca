package mqtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/delivery"
)

// Each fault that is asked for happens once. Ask again for more; they happen in order.

// FailSend makes the next send or prepare to a topic store nothing and fail with err, which by default is
// [mq.ErrUnavailable]. An empty topic stands for any.
func (b *Broker) FailSend(topic string, err error) {
	if err == nil {
		err = mq.ErrUnavailable
	}
	b.faults.add(&b.faults.sends, fault{name: topic, err: fmt.Errorf("mqtest made it fail: %w", err)})
}

// LoseSendReply makes the next send or prepare to a topic store its messages, and yet fail with
// [mq.ErrOutcomeUnknown]. For one that fails so without storing them, pass that error to [Broker.FailSend].
func (b *Broker) LoseSendReply(topic string) {
	b.faults.add(&b.faults.sends, fault{name: topic, err: fmt.Errorf("mqtest lost the reply: %w", mq.ErrOutcomeUnknown), lost: true})
}

// DuplicateDelivery makes the next message that a group acks come again at once, as the same attempt. An
// empty group stands for any. If later messages of its message group were received with it, their leases end.
func (b *Broker) DuplicateDelivery(group string) { b.faults.add(&b.faults.acks, fault{name: group}) }

// LoseAck makes a group's next ack seem to succeed, but never arrive. The message comes back as its next
// attempt when its lease runs out, which for a push consumer or [Broker.Drain] is at once.
func (b *Broker) LoseAck(group string) { b.faults.add(&b.faults.acks, fault{name: group, lost: true}) }

// ExpireLeases ends a group's leases now, and returns how many there were. Each spends an attempt and is
// delivered again, even while the handler that held it is still running.
func (b *Broker) ExpireLeases(group string) int {
	b.tb.Helper()
	n, err := b.engine.Load().ExpireLeases(context.Background(), group)
	b.check(err)
	return n
}

// Restart closes the engine and recovers a new one from what it has stored. Producers and consumers keep
// working. As after any restart, the messages of running push handlers are delivered again, pull consumers
// go back to their last commit, and broadcast consumers start anew.
func (b *Broker) Restart() {
	b.tb.Helper()
	b.check(b.relay.Replace(b.open))
	b.rest.mu.Lock()
	defer b.rest.mu.Unlock()
	clear(b.rest.naps)
}

type fault struct {
	name string // of a topic or group
	err  error
	lost bool
}

// faults is a backend that goes wrong on demand.
type faults struct {
	backend.Backend
	chaos float64
	seed  uint64

	mu          sync.Mutex
	sends, acks []fault
	consumers   map[backend.ConsumerID]backend.ConsumerSpec
	repeated    map[backend.Receipt]bool // by chaos; the tokens are zero
	diverted    map[backend.Receipt]bool // acks that seemed to succeed, and so must when they are repeated
}

func newFaults(b backend.Backend, chaos float64, seed uint64) *faults {
	return &faults{
		Backend: b, chaos: chaos, seed: seed, consumers: map[backend.ConsumerID]backend.ConsumerSpec{},
		repeated: map[backend.Receipt]bool{}, diverted: map[backend.Receipt]bool{},
	}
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

func (f *faults) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	id, err := f.Backend.OpenConsumer(ctx, spec, first)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.consumers[id] = spec
	return id, err
}

// arrives returns what becomes of an outcome on its way, and whether anything arrives at all.
func (f *faults) arrives(c backend.ConsumerID, o backend.Outcome) (backend.Outcome, bool) {
	if o.Verdict != delivery.Ack {
		return o, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.diverted[o.Receipt] {
		return o, false
	}
	spec, message := f.consumers[c], backend.Receipt{Subscription: o.Receipt.Subscription, Ref: o.Receipt.Ref}
	next, ok := take(&f.acks, func(group string) bool { return group == spec.Group })
	switch {
	case next.lost && spec.Kind == backend.Simple && spec.Name != drainName:
		return o, false
	case next.lost:
		o.Outcome = delivery.Outcome{Verdict: delivery.RetryAfter, Reason: "mqtest lost the ack"}
	case ok:
		o.Verdict = delivery.Release
	case !f.repeated[message] && f.dooms(message):
		o.Verdict, f.repeated[message] = delivery.Release, true
	}
	if o.Verdict != delivery.Ack && spec.Kind == backend.Simple {
		f.diverted[o.Receipt] = true
	}
	return o, true
}

// dooms depends on the message alone, not on the order in which goroutines get here.
func (f *faults) dooms(message backend.Receipt) bool {
	return f.chaos > 0 && rand.New(rand.NewPCG(f.seed, message.Ref.Seq()<<16^uint64(message.Subscription))).Float64() < f.chaos
}

func (f *faults) Settle(ctx context.Context, c backend.ConsumerID, outcomes []backend.Outcome) error {
	var arrived, released []backend.Outcome
	for _, sent := range outcomes {
		if o, ok := f.arrives(c, sent); ok && o.Verdict == sent.Verdict {
			arrived = append(arrived, o)
		} else if ok {
			released = append(released, o)
		}
	}
	// Last, and from the back: taking a lease back also ends those behind it in its message group.
	slices.Reverse(released)
	return f.Backend.Settle(ctx, c, append(arrived, released...))
}

// Next leases one message at a time, so that real time has no say in what a test sees.
func (f *faults) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	done = slices.Clone(done)
	for i := range done {
		done[i], _ = f.arrives(c, done[i])
	}
	return f.Backend.Next(ctx, c, done, leases[:0:min(cap(leases), 1)])
}
