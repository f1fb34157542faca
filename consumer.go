package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/dispatch"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
)

const maxConcurrency = 100_000

// PushConsumer calls a [Handler] for each message. It holds a message until the handler returns or times
// out, and keeps none waiting for a free handler for more than about a millisecond.
//
// A handler's ack is stored just after it returns, so a crash may repeat the last few messages, in
// order.
type PushConsumer struct {
	broker  *Broker
	id      backend.ConsumerID
	workers *dispatch.Consumer
	running atomic.Bool
}

// PushOptions configures a push consumer.
type PushOptions struct {
	// Concurrency is the most handlers that run at once, apart from those that have timed out. The
	// default is 20, and the limit 100,000.
	Concurrency int
	// HandlerTimeout is how long a handler may run; the default is 15 minutes. Then its context is
	// cancelled, its attempt fails at once, and its result is ignored. Its message group waits until it
	// returns, but any other message may be retried beside it. Its slot is replaced, unless 1,000
	// handlers that have timed out are still running. A negative value means no limit.
	HandlerTimeout time.Duration
	// DrainTimeout is how long a stopping Run waits for handlers before it cancels them. The default
	// is 10 s, and a negative value does not wait. It is real time, also on a test's clock.
	DrainTimeout time.Duration
	// Broadcast gives the consumer every message instead of a share, with a cursor of its own that
	// ends with it. Retries, order and dead letters follow the group's configuration. After a lost
	// connection or a failover it catches up. If it was away for longer than the topic's Retention,
	// taken as 10 minutes at least and a day at most, Run returns [ErrNotFound] instead.
	Broadcast bool
	// RateLimit, if positive, is the most handlers that start in a second.
	RateLimit float64
	// Name is what traces and statistics call the consumer. By default it is numbered.
	Name string
}

// NewPushConsumer joins a consumer group, which it creates and subscribes if need be. Nothing is
// delivered until Run. It returns [ErrConflict] if the group reads the topic with pull consumers, unless
// Broadcast is set.
func (b *Broker) NewPushConsumer(ctx context.Context, group string, sub Subscription, opts *PushOptions) (*PushConsumer, error) {
	o := orZero(opts)
	o.Concurrency = cmp.Or(o.Concurrency, 20)
	o.HandlerTimeout = cmp.Or(o.HandlerTimeout, 15*time.Minute)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, 10*time.Second)
	if o.Concurrency < 0 || o.Concurrency > maxConcurrency {
		return nil, during("new push consumer", errs.Invalid("Concurrency is %d; it must be between 1 and %d", o.Concurrency, maxConcurrency))
	}
	spec := backend.ConsumerSpec{Group: group, Name: o.Name, Kind: backend.Push, Broadcast: o.Broadcast, RateLimit: o.RateLimit}
	id, err := b.backend.OpenConsumer(ctx, spec, sub.plain())
	if err != nil {
		return nil, during("new push consumer", err)
	}
	workers := b.host.NewConsumer(dispatch.Config{
		ID: id, Group: group, Concurrency: o.Concurrency, HandlerTimeout: o.HandlerTimeout, DrainTimeout: o.DrainTimeout,
	})
	return &PushConsumer{broker: b, id: id, workers: workers}, nil
}

// Subscribe adds a topic, or changes the filter of one. It may be called while Run is running.
func (c *PushConsumer) Subscribe(ctx context.Context, sub Subscription) error {
	return during("subscribe", c.broker.backend.Subscribe(ctx, c.id, sub.plain()))
}

// Run delivers messages to h, and blocks. A handler's context has the values of ctx, but does not end
// with it.
//
// When ctx ends, Run stops fetching, gives running handlers DrainTimeout, cancels them, records what
// finished, closes the consumer and returns nil. A message whose handler was cancelled spends no
// attempt. Run also returns nil after [PushConsumer.Close]. It waits while the broker recovers from
// an error of its disk. It returns an error if the broker closes or fails for good, or if all of its
// subscriptions are deleted. A consumer runs once: a second Run is an
// [ErrConflict] meanwhile, and an [ErrClosed] afterwards.
//
// Run returns [ErrOutcomeUnknown] if it leaves handlers running, 100 ms after it has cancelled them. Their
// messages come again, but their message groups wait until they return or the broker is closed. It does so
// too if a broker that is dialled, in a cluster or recovering cannot store the last acks; those messages
// may come again.
func (c *PushConsumer) Run(ctx context.Context, h Handler) error {
	if h == nil {
		return during("run", errNilHandler)
	}
	return c.run(func() error {
		return c.workers.Run(ctx, func(ctx context.Context, lease backend.Lease) backend.Outcome {
			d := deliveryOf(&lease)
			return d.outcome(h(ctx, d))
		})
	})
}

// RunBatch is [PushConsumer.Run] for a handler of batches. A batch goes to h once it has Max messages or 16 MiB, or its
// first message has waited for Linger. It is filled before the next is begun, and may have several messages of one
// message group, in order. It does not linger while messages wait for the TenantConcurrency that it uses.
//
// Concurrency, HandlerTimeout and RateLimit count calls of h, not messages. A batch that has not begun when the
// consumer stops goes back, and spends no attempts. After a crash, each message that may have caused it is a batch by
// itself.
func (c *PushConsumer) RunBatch(ctx context.Context, h BatchHandler, opts *BatchOptions) error {
	o := orZero(opts)
	req := backend.BatchRequest{Max: cmp.Or(o.Max, backend.DefaultHandlerBatch), Linger: cmp.Or(o.Linger, 100*time.Millisecond)}
	if h == nil {
		return during("run", errNilHandler)
	}
	if err := req.Check(); err != nil {
		return during("run", err)
	}
	return c.run(func() error { return c.workers.RunBatch(ctx, h.handleLeases, req) })
}

var errNilHandler = errs.Invalid("the handler is nil")

// run calls work, unless the consumer cannot run, and then closes the consumer.
func (c *PushConsumer) run(work func() error) error {
	switch {
	case c.workers.Closed():
		return during("run", fmt.Errorf("the consumer is %w", ErrClosed))
	case c.broker.Err() != nil:
		return during("run", c.broker.closedOrErr())
	case c.running.Swap(true):
		return during("run", fmt.Errorf("%w: the consumer is already running; raise its Concurrency instead", ErrConflict))
	}
	err := work()
	return errors.Join(during("run", err), c.Close())
}

// Close stops the consumer at once. It cancels the contexts of running handlers but does not wait for
// them; their messages spend no attempt, and are ready again, those of a message group once the handler
// has returned. The acks of those that have returned are kept. To stop gracefully, end Run's context
// instead. Repeating Close is harmless.
func (c *PushConsumer) Close() error {
	return during("close consumer", c.workers.Close())
}

// Handler processes one delivery. Nil acks it. An error or a panic spends an attempt, and the message
// comes back after the group's backoff; [RetryAfter], [Postpone] and [DeadLetter] choose otherwise,
// also when they are wrapped. The context is for this call alone: work that outlives it needs its own.
type Handler func(ctx context.Context, d *Delivery) error

// outcome returns what a handler's result stands for.
func (d *Delivery) outcome(err error) backend.Outcome {
	if err == nil && d.onAck != nil {
		err = backend.CheckResult(d.onAck.result) // before it can weigh on a request
	}
	if err != nil {
		return backend.Outcome{Outcome: dispatch.Failure(err)}
	}
	onAck := orZero(d.onAck)
	return backend.Outcome{Outcome: delivery.Outcome{Verdict: delivery.Ack, Result: onAck.result}, Sends: onAck.sends}
}

// BatchHandler processes deliveries together. Nil acks them all, and a [BatchError] fails some. Any other error, or a
// panic, is the failure of each, as for a [Handler].
//
// A message that follows a failed one of its message group comes back after that and spends no attempt, whatever the
// handler has made of it. If one message is cancelled, the context ends, and the others spend no attempt if they fail.
type BatchHandler func(ctx context.Context, ds []*Delivery) error

func (h BatchHandler) handleLeases(ctx context.Context, leases []backend.Lease) []backend.Outcome {
	ds := make([]*Delivery, len(leases))
	for i := range leases {
		ds[i] = deliveryOf(&leases[i])
	}
	clear(leases) // The deliveries have copies of the bodies.
	failures := dispatch.CallBatch[BatchError](ds, func(ds []*Delivery) error { return h(ctx, ds) })
	outcomes := make([]backend.Outcome, len(ds))
	for i, d := range ds {
		outcomes[i] = d.outcome(failures[i])
	}
	return outcomes
}

// BatchOptions configures [PushConsumer.RunBatch].
type BatchOptions struct {
	// Max is the most messages in a batch. The default is 100, and the limit 10,000.
	Max int
	// Linger is how long a batch's first message waits for others, on the broker's clock. The default is 100 ms, and a
	// negative value takes only what is ready.
	Linger time.Duration
}

// BatchError has the failures of a batch, by index in the handler's slice as the handler has left it. The other
// messages, and those whose error is nil, are acked, so an empty BatchError acks all. An error may be [RetryAfter],
// [Postpone] or [DeadLetter].
//
// A BatchError may be wrapped. RetryAfter or DeadLetter around it apply to its failures alone. The whole batch fails if
// an index is out of range, if the BatchError is joined to another error, or if it is wrapped and has no failure.
type BatchError map[int]error

// Error counts the failures, and describes the first.
func (e BatchError) Error() string {
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(i int) bool { return e[i] == nil })
	if len(failed) == 0 {
		return "a BatchError without failures"
	}
	return fmt.Sprintf("%d of the batch failed; at index %d: %v", len(failed), failed[0], e[failed[0]])
}

// RetryAfter fails an attempt, and brings the message back after d instead of the group's backoff.
func RetryAfter(d time.Duration, cause error) error {
	return &delivery.Choice{Verdict: delivery.RetryAfter, Delay: d, Cause: cause}
}

// Postpone brings the message back after d, and spends no attempt. Its message group waits with it. The text of an
// error that wraps it is shown as the message's reason, unless an attempt has failed.
func Postpone(d time.Duration) error { return &delivery.Choice{Verdict: delivery.Postpone, Delay: d} }

// DeadLetter gives up on the message at once, whatever attempts it has left.
func DeadLetter(cause error) error { return &delivery.Choice{Verdict: delivery.Dead, Cause: cause} }

// OutcomeOf says what a handler's result asks for, so that code around a handler can tell: [TraceAcked], [TraceFailed],
// [TracePostponed] or [TraceDeadLettered]. A failure of a delivery's LastAttempt makes a dead letter too. The wait is
// that of [RetryAfter] or [Postpone], and is negative if the result names none.
func OutcomeOf(err error) (outcome TraceKind, wait time.Duration) {
	if err == nil {
		return TraceAcked, -1
	}
	choice, chosen := errors.AsType[*delivery.Choice](err)
	switch {
	case !chosen:
		return TraceFailed, -1
	case choice.Verdict == delivery.Dead:
		return TraceDeadLettered, -1
	case choice.Verdict == delivery.Postpone:
		return TracePostponed, max(choice.Delay, 0)
	}
	return TraceFailed, max(choice.Delay, 0)
}

// SetTimeout gives the push handler that has ctx the time d from now, on the broker's clock, in place of its
// HandlerTimeout. A d that is not positive means no limit. Once the time is up, failure is the [context.Cause] of ctx and
// counts as the handler's result, so it may be [RetryAfter] or [DeadLetter]. Nil is the usual error of a timeout. With any
// other context, SetTimeout does nothing.
func SetTimeout(ctx context.Context, d time.Duration, failure error) {
	dispatch.SetTimeout(ctx, d, failure)
}
