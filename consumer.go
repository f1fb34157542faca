package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	switch {
	case h == nil:
		return during("run", errs.Invalid("the handler is nil"))
	case c.workers.Closed():
		return during("run", fmt.Errorf("the consumer is %w", ErrClosed))
	case c.broker.Err() != nil:
		return during("run", c.broker.closedOrErr())
	case c.running.Swap(true):
		return during("run", fmt.Errorf("%w: the consumer is already running; raise its Concurrency instead", ErrConflict))
	}
	err := c.workers.Run(ctx, func(ctx context.Context, lease backend.Lease) ([]backend.Outgoing, error) {
		d := deliveryOf(&lease)
		err := h(ctx, d)
		return orZero(d.onAck), err
	})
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

// RetryAfter fails an attempt, and brings the message back after d instead of the group's backoff.
func RetryAfter(d time.Duration, cause error) error {
	return &delivery.Choice{Verdict: delivery.RetryAfter, Delay: d, Cause: cause}
}

// Postpone brings the message back after d, and spends no attempt. Its message group waits with it.
func Postpone(d time.Duration) error { return &delivery.Choice{Verdict: delivery.Postpone, Delay: d} }

// DeadLetter gives up on the message at once, whatever attempts it has left.
func DeadLetter(cause error) error { return &delivery.Choice{Verdict: delivery.Dead, Cause: cause} }
