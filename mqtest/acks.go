package mqtest

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
)

// This file is what faults and chaos do to acks.

func (f *faults) OpenConsumer(ctx context.Context, spec backend.ConsumerSpec, first backend.Subscription) (backend.ConsumerID, error) {
	id, err := f.Backend.OpenConsumer(ctx, spec, first)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.consumers[id] = spec
	return id, err
}

func (f *faults) Receive(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	leases, err := f.Backend.Receive(ctx, c, req)
	if req.PerGroup > 1 {
		f.mu.Lock()
		defer f.mu.Unlock()
		for i := range leases {
			f.behind[leases[i].Receipt] = leases[i+1:]
		}
	}
	return leases, err
}

// messageOf returns what all leases of one message have in common.
func messageOf(r backend.Receipt) backend.Receipt {
	return backend.Receipt{Subscription: r.Subscription, Ref: r.Ref}
}

// intercept returns what becomes of an outcome on its way, and whether anything arrives at all. An ack that is
// stale, or repeats another, is left alone and uses up no fault.
func (f *faults) intercept(c backend.ConsumerID, o backend.Outcome) (backend.Outcome, bool) {
	if o.Verdict != delivery.Ack {
		return o, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended[o.Receipt] {
		return o, false
	}
	spec, message := f.consumers[c], messageOf(o.Receipt)
	picked := !f.repeated[message] && f.chaosPicks(spec.Group, message.Ref)
	if !picked && len(f.acks) == 0 || !f.holds(o.Receipt) {
		return o, true
	}
	next, ok := take(&f.acks, func(group string) bool { return group == spec.Group })
	switch {
	case next.lost && spec.Kind == backend.Simple && spec.Name != strict.DrainName:
		return o, false
	case next.lost:
		o.Outcome = delivery.Outcome{Verdict: delivery.RetryAfter, Reason: "mqtest lost the ack"}
	case ok:
		o.Verdict = delivery.Release
	case picked:
		o.Verdict = delivery.Release
		f.repeated[message] = true
	}
	return o, true
}

// chaosPicks depends on the group's name and the message's place in its topic, and not on the order in which
// goroutines subscribe or get here.
func (f *faults) chaosPicks(group string, message delivery.Ref) bool {
	return f.chaos > 0 && rand.New(rand.NewPCG(f.seed, uint64(crc32.ChecksumIEEE([]byte(group)))<<32^message.Seq())).Float64() < f.chaos
}

func (f *faults) Settle(ctx context.Context, c backend.ConsumerID, outcomes []backend.Outcome) (err error) {
	if ctx.Err() != nil {
		return f.Backend.Settle(ctx, c, outcomes)
	}
	var arrived []backend.Outcome
	for _, sent := range outcomes {
		if o, ok := f.intercept(c, sent); ok && o.Verdict == sent.Verdict {
			arrived = append(arrived, o)
		} else if ok {
			err = errors.Join(err, f.Backend.Settle(ctx, c, arrived), f.replaceAck(ctx, c, o))
			arrived = nil
		}
	}
	return errors.Join(err, f.Backend.Settle(ctx, c, arrived))
}

// replaceAck applies what stands in for an ack. That also ends the leases behind it in its message group.
func (f *faults) replaceAck(ctx context.Context, c backend.ConsumerID, o backend.Outcome) error {
	f.mu.Lock()
	behind := slices.Clone(f.behind[o.Receipt])
	f.mu.Unlock()
	behind = slices.DeleteFunc(behind, func(l backend.Lease) bool { return !f.holds(l.Receipt) })
	if err := f.Backend.Settle(ctx, c, []backend.Outcome{o}); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended[o.Receipt] = true
	for i := range behind {
		if r := behind[i].Receipt; !f.holds(r) {
			f.ended[r] = true
			f.repeated[messageOf(r)] = true
		}
	}
	return nil
}

// Next leases one message at a time, so that real time has no say in what a test sees.
func (f *faults) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	done = slices.Clone(done)
	for i := range done {
		done[i], _ = f.intercept(c, done[i])
	}
	return f.Backend.Next(ctx, c, done, leases[:0:min(cap(leases), 1)])
}
