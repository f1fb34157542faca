package mqtest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/dispatch"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
)

// Drain runs a handler over a group's messages of one topic, one at a time and in the test's goroutine, until
// none is ready. Outcomes count as they do for a push consumer. The clock does not move, so a retry comes with
// a later Drain, as does what a group's rate limit holds back. It subscribes the group if need be, and returns the
// number of deliveries. If messages keep coming, or coming back, the test fails.
func (b *Broker) Drain(group, topic string, h mq.Handler) (deliveries int) {
	b.tb.Helper()
	return b.drain(group, topic, 1, func(ctx context.Context, ds []*mq.Delivery) []error { return []error{h(ctx, ds[0])} })
}

// DrainBatch is [Broker.Drain] for the handler of a RunBatch. Each batch has what is ready, up to Max, and does not linger.
func (b *Broker) DrainBatch(group, topic string, h mq.BatchHandler, opts *mq.BatchOptions) (deliveries int) {
	b.tb.Helper()
	req := backend.BatchRequest{Max: backend.DefaultHandlerBatch}
	if opts != nil && opts.Max != 0 {
		req.Max = opts.Max
	}
	b.check(req.Check())
	return b.drain(group, topic, req.Max, func(ctx context.Context, ds []*mq.Delivery) []error {
		return dispatch.CallBatch[mq.BatchError](ds, func(ds []*mq.Delivery) error { return h(ctx, ds) })
	})
}

// drainHandler returns the failure of each delivery, or nil.
type drainHandler func(context.Context, []*mq.Delivery) []error

func (b *Broker) drain(group, topic string, size int, h drainHandler) (deliveries int) {
	b.tb.Helper()
	ctx := context.Background()
	opts := &mq.SimpleOptions{Name: strict.DrainName, Invisible: backend.MaxDuration}
	if b.strict {
		opts.Invisible = strict.MaxInvisible
	}
	c, err := b.NewSimpleConsumer(ctx, group, b.subscription(group, topic), opts)
	b.check(err)
	defer c.Close()
	backlog, err := b.Backlog(ctx, group, topic)
	b.check(err)
	var beyond time.Time // since when it has been far beyond that backlog
	seen := map[mq.MessageID]int{}
	for {
		ds, err := c.Receive(ctx, &mq.ReceiveOptions{Max: size, PerGroup: size, Wait: -1})
		b.check(err)
		if len(ds) == 0 {
			return deliveries
		}
		deliveries += len(ds)
		for _, d := range ds {
			seen[d.ID]++
			if seen[d.ID] > maxRepeats {
				b.tb.Fatalf("mqtest: Drain has had message %s %d times, since it keeps coming back without a delay\n%s", d.ID, maxRepeats, b.Dump())
			}
		}
		if int64(len(seen)) <= operator.Unfinished(backlog)+maxRepeats {
			beyond = time.Now()
		} else if b.overdue(beyond) {
			b.tb.Fatalf("mqtest: Drain has had %d messages, and new ones keep coming\n%s", len(seen), b.Dump())
		}
		b.handle(c, group, h, ds)
	}
}

// handle calls the handler, and settles the deliveries in order. A failure ends the leases behind it in its message group.
func (b *Broker) handle(c *mq.SimpleConsumer, group string, h drainHandler, ds []*mq.Delivery) {
	b.tb.Helper()
	ctx := context.Background()
	receipts := make([]mq.Receipt, len(ds)) // The handler may change its deliveries.
	for i, d := range ds {
		receipts[i] = d.Receipt
	}
	for i, err := range b.call(group, h, ds) {
		if err == nil {
			ds[i].Receipt = receipts[i]
			err = c.Ack(ctx, ds[i])
		}
		if err != nil {
			err = c.Nack(ctx, &mq.Delivery{Receipt: receipts[i]}, err)
		}
		if !errors.Is(err, mq.ErrStaleReceipt) {
			b.check(err)
		}
	}
}

const maxRepeats = 10_000

// subscription returns the group's subscription to a topic, or a new one.
func (b *Broker) subscription(group, topic string) mq.Subscription {
	g, _ := b.ConsumerGroup(context.Background(), group) // making the consumer reports what matters
	for _, sub := range g.Subscriptions {
		if sub.Topic == topic {
			return sub
		}
	}
	return mq.Subscription{Topic: topic}
}

func (b *Broker) call(group string, h drainHandler, ds []*mq.Delivery) (failures []error) {
	ctx := scope.WithTestClock(context.Background(), b.clock)
	ctx, end := b.activity.watchDrain(scope.WithGroup(ctx, group), ds)
	defer end()
	defer func() {
		if value := recover(); value != nil {
			err := fmt.Errorf("the handler panicked: %v", value)
			failures = slices.Repeat([]error{err}, len(ds))
			b.tb.Logf("mqtest: %v\n%s", err, debug.Stack())
		}
		if errors.Is(context.Cause(ctx), mq.ErrCancelled) {
			spareCancelled(failures)
		}
	}()
	return h(ctx, ds)
}
