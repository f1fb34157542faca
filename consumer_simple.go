package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/dispatch"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
)

// SimpleConsumer receives messages when it asks for them. Each comes with a lease, during which no other
// consumer of the group sees it. A lease that runs out spends an attempt, and the message is ready
// again at once. Leases outlast the consumer, and a restart; a power cut may end the newest.
type SimpleConsumer struct {
	backend   backend.Consuming
	id        backend.ConsumerID
	invisible time.Duration
}

// SimpleOptions configures a simple consumer.
type SimpleOptions struct {
	// Invisible is the length of a lease, up to 100 years. The default is 30 s.
	Invisible time.Duration
	// Name is what traces and statistics call the consumer. By default it is numbered.
	Name string
}

// ReceiveOptions configures one receive.
type ReceiveOptions struct {
	// Max is the most messages to return; the default is 1. A receive also stops at 32 MiB.
	Max int
	// PerGroup is the most messages of one message group to return; the default is 1. They come in
	// order. When one fails, the leases of those after it end too, without spending an attempt.
	PerGroup int
	// Invisible overrides the consumer's length of a lease.
	Invisible time.Duration
	// Wait is how long to wait for a first message. Zero waits until one comes or the context ends,
	// and a negative value does not wait. It is real time, also on a test's clock. If it runs out
	// while the broker is recovering from an error of its disk, the call returns [ErrUnavailable].
	Wait time.Duration
}

// NewSimpleConsumer joins a consumer group, which it creates and subscribes if need be. It returns
// [ErrConflict] if the group reads the topic with pull consumers.
func (b *Broker) NewSimpleConsumer(ctx context.Context, group string, sub Subscription, opts *SimpleOptions) (*SimpleConsumer, error) {
	invisible := cmp.Or(orZero(opts).Invisible, 30*time.Second)
	if invisible < 0 || invisible > backend.MaxDuration {
		return nil, during("new simple consumer", errs.Invalid("Invisible is %v; it must be between 0 and 100 years", invisible))
	}
	id, err := b.backend.OpenConsumer(ctx, backend.ConsumerSpec{Group: group, Name: orZero(opts).Name, Kind: backend.Simple}, sub.plain())
	if err != nil {
		return nil, during("new simple consumer", err)
	}
	return &SimpleConsumer{b.backend, id, invisible}, nil
}

// Subscribe adds a topic, or changes the filter of one.
func (c *SimpleConsumer) Subscribe(ctx context.Context, sub Subscription) error {
	return during("subscribe", c.backend.Subscribe(ctx, c.id, sub.plain()))
}

// Receive leases messages that are ready, and waits if there are none. When the wait runs out it returns
// no messages and no error. If it fails, it holds nothing; but after [ErrOutcomeUnknown] its leases may have
// been stored, and then have to run out.
func (c *SimpleConsumer) Receive(ctx context.Context, opts *ReceiveOptions) ([]*Delivery, error) {
	o := orZero(opts)
	leases, err := c.backend.Receive(ctx, c.id, backend.ReceiveRequest{
		Max: cmp.Or(o.Max, 1), PerGroup: cmp.Or(o.PerGroup, 1), Invisible: cmp.Or(o.Invisible, c.invisible), Wait: o.Wait,
	})
	return convert(leases, func(l backend.Lease) *Delivery { return deliveryOf(&l) }), during("receive", err)
}

// Ack finishes deliveries for good. It acks those whose lease is in force, and joins an error for each
// other, which is [ErrStaleReceipt] if its lease is over. Repeating an ack is harmless: it succeeds
// while the broker remembers the first, which it does for the last 32,768 since it was opened.
func (c *SimpleConsumer) Ack(ctx context.Context, ds ...*Delivery) error {
	return during("ack", c.settle(ctx, delivery.Outcome{Verdict: delivery.Ack}, ds...))
}

// Nack fails a delivery, as if a [Handler] had returned cause. With a nil cause it is retried after the
// group's backoff.
func (c *SimpleConsumer) Nack(ctx context.Context, d *Delivery, cause error) error {
	return c.NackBatch(ctx, []*Delivery{d}, cause)
}

// NackBatch is [SimpleConsumer.Nack] for several deliveries, in order and with one commit. It fails those whose lease is in
// force, and joins an error for each other. A failure ends the leases behind it in its message group, which are then stale.
func (c *SimpleConsumer) NackBatch(ctx context.Context, ds []*Delivery, cause error) error {
	if cause == nil {
		cause = errors.New("nacked by its consumer")
	}
	return during("nack", c.settle(ctx, dispatch.Failure(cause), ds...))
}

// ChangeInvisible makes a lease end the given time from now. The receipt stays the same. With zero
// the lease runs out at once, which spends an attempt; to spend none, Nack with [Postpone].
func (c *SimpleConsumer) ChangeInvisible(ctx context.Context, d *Delivery, invisible time.Duration) error {
	return during("change invisible", c.settle(ctx, delivery.Outcome{Verdict: delivery.Extend, Delay: invisible}, d))
}

func (c *SimpleConsumer) settle(ctx context.Context, o delivery.Outcome, ds ...*Delivery) error {
	var refused []error
	outcomes := make([]backend.Outcome, 0, len(ds))
	for i, d := range ds {
		if d == nil {
			refused = append(refused, errs.Invalid("delivery %d is nil", i))
		} else if receipt, ok := backend.ParseReceipt(string(d.Receipt)); !ok {
			refused = append(refused, errs.Invalid("%.64q is not a receipt", d.Receipt))
		} else if err := backend.CheckResult(orZero(d.onAck).result); err != nil && o.Verdict == delivery.Ack {
			refused = append(refused, fmt.Errorf("receipt %s: %w", d.Receipt, err))
		} else {
			outcome := backend.Outcome{Outcome: o}
			if o.Verdict == delivery.Ack {
				outcome = d.outcome(nil)
			}
			outcome.Receipt = receipt
			outcomes = append(outcomes, outcome)
		}
	}
	return errors.Join(append(refused, c.backend.Settle(ctx, c.id, outcomes))...)
}

// Close ends waiting receives, and makes later calls fail with [ErrClosed]. Leases run on. Repeating it
// is harmless.
func (c *SimpleConsumer) Close() error {
	return during("close consumer", c.backend.CloseConsumer(c.id))
}
