package mqpubsub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"

	"github.com/pocketmq/mq"
)

// SubscriptionOptions configures a subscription.
type SubscriptionOptions struct {
	// AckTimeout is how long a message may go without an Ack or a Nack. That then counts as a Nack, but a message that
	// may still be in the CDK's buffer is given back without spending an attempt. The time starts anew whenever an earlier
	// message is acked or nacked, and is checked every 10 s. The default is 15 minutes, and a negative value means no limit.
	AckTimeout time.Duration
	// Logger hears of leases that have been lost or have timed out. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	// receiveWait is the longest that the CDK wants ReceiveBatch to block.
	receiveWait = time.Second
	// closeTime bounds giving messages back to a broker that does not answer.
	closeTime = 5 * time.Second
)

var (
	// With one receive at a time, the CDK hands out messages in the order of their leases.
	receiveBatching = batcher.Options{MaxHandlers: 1}
	ackBatching     = batcher.Options{MaxBatchSize: maxHeld, MaxHandlers: 2}
)

// OpenSubscription joins a consumer group, which it creates and subscribes if need be, as [mq.Broker.NewSimpleConsumer]
// does. As the CDK has it, a topic that is missing under [mq.Options.RequireTopics] is reported only by Receive.
//
// A message stays leased until it is acked or nacked. Nack spends an attempt, and the message comes back after the group's
// backoff. Shutdown gives back all other messages without spending one, and leaves b open.
func OpenSubscription(ctx context.Context, b *mq.Broker, group string, sub mq.Subscription, opts *SubscriptionOptions) (*pubsub.Subscription, error) {
	s, err := newSubscription(ctx, borrow(b), group, sub, opts)
	if err != nil {
		return nil, during("open subscription", err)
	}
	return s.portable(), nil
}

type subscription struct {
	handle
	leases   *leases
	join     func(context.Context) (*mq.SimpleConsumer, error)
	stopping func() bool // It reports whether the application can receive no more.

	receiving   sync.Mutex // It is held by ReceiveBatch and Close, and guards the fields below.
	consumer    *mq.SimpleConsumer
	closed      bool
	failed      bool            // The last receive has failed, so the next is the CDK's own retry.
	singly      bool            // The last receive has had a last attempt.
	lastAttempt <-chan struct{} // It is closed when that is over, and nil once it has been waited for.
}

func newSubscription(ctx context.Context, h handle, group string, sub mq.Subscription, opts *SubscriptionOptions) (*subscription, error) {
	o := *cmp.Or(opts, &SubscriptionOptions{})
	s := &subscription{
		handle:   h,
		leases:   newLeases(cmp.Or(o.AckTimeout, 15*time.Minute), cmp.Or(o.Logger, slog.Default()).With("group", group, "topic", sub.Topic)),
		stopping: func() bool { return false },
		join: func(ctx context.Context) (*mq.SimpleConsumer, error) {
			return h.broker.NewSimpleConsumer(ctx, group, sub, &mq.SimpleOptions{Invisible: leaseTime})
		},
	}
	if err := s.connect(ctx); err != nil && !errors.Is(err, mq.ErrNotFound) {
		return nil, err
	}
	return s, nil
}

func (s *subscription) connect(ctx context.Context) (err error) {
	if s.consumer != nil {
		return nil
	}
	s.consumer, err = s.join(ctx)
	if err == nil {
		s.leases.startRenewing(s.consumer)
	}
	return err
}

func (s *subscription) portable() *pubsub.Subscription {
	p := pubsub.NewSubscription(s, &receiveBatching, &ackBatching)
	// Shutdown nacks what it has prefetched just as the application would, and tells the driver only afterwards. But Receive
	// reports a shutdown before it looks at its context, and does nothing else if that has ended.
	// A deadline ends it, since a shutdown that has interrupted a receive is reported as context.Canceled.
	s.stopping = func() bool {
		ended, cancel := context.WithTimeout(context.Background(), 0)
		defer cancel()
		_, err := p.Receive(ended)
		return !errors.Is(err, context.DeadlineExceeded)
	}
	return p
}

func (s *subscription) ReceiveBatch(ctx context.Context, limit int) (_ []*driver.Message, err error) {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if s.closed {
		return nil, mq.ErrClosed
	}
	if !s.failed {
		s.leases.noteFetch()
	}
	defer func() { s.failed = err != nil }()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	if s.singly {
		limit = 1
		if !s.awaitLastAttempt(ctx) {
			return nil, nil
		}
	}
	ds, err := s.consumer.Receive(ctx, &mq.ReceiveOptions{Max: min(limit, s.leases.room()), Wait: receiveWait})
	if err != nil {
		return nil, err
	}
	return s.accept(ctx, ds), nil
}

// awaitLastAttempt reports whether to receive now. If not, the CDK asks again only when the application does.
func (s *subscription) awaitLastAttempt(ctx context.Context) bool {
	over := s.lastAttempt
	if over == nil {
		return true
	}
	s.lastAttempt = nil
	select {
	case <-over:
		return true
	case <-time.After(receiveWait):
	case <-ctx.Done():
	}
	return false
}

// accept holds deliveries for the application. A crash spends an attempt of all that is held, so a message that keeps
// crashing the process would make dead letters of those prefetched with it. That is why retries that are on their last
// attempt go out one at a time.
func (s *subscription) accept(ctx context.Context, ds []*mq.Delivery) (ms []*driver.Message) {
	var later []*lease
	s.singly = false
	for _, d := range ds {
		last := d.LastAttempt && d.Attempt > 1
		l := s.leases.add(d, last && s.singly)
		if l.withheld {
			later = append(later, l)
			continue
		}
		if last {
			s.singly, s.lastAttempt = true, l.over
		}
		ms = append(ms, &driver.Message{LoggableID: string(d.ID), Body: d.Body, Metadata: renamed(d.Properties, unescapeKey), AckID: l, AsFunc: as(d)})
	}
	_ = s.leases.nack(ctx, later, giveBack) // If this fails, they are held until their timeout or Close.
	return ms
}

func (s *subscription) SendAcks(ctx context.Context, ids []driver.AckID) error {
	batch := leasesOf(ids)
	s.leases.noteProgress(batch)
	return s.leases.ack(ctx, batch)
}

func (*subscription) CanNack() bool { return true }

func (s *subscription) SendNacks(ctx context.Context, ids []driver.AckID) error {
	batch := leasesOf(ids)
	if s.stopping() {
		return s.leases.nack(ctx, batch, giveBack)
	}
	s.leases.noteProgress(batch)
	return s.leases.nack(ctx, batch, nil)
}

func leasesOf(ids []driver.AckID) []*lease {
	ls := make([]*lease, len(ids))
	for i, id := range ids {
		ls[i] = id.(*lease)
	}
	return ls
}

func (s *subscription) IsRetryable(err error) bool { return s.transient(err) }

func (s *subscription) Close() error {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if s.closed { // The CDK may let a second Shutdown through.
		return nil
	}
	s.closed = true
	if s.consumer == nil {
		return s.release()
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	return errors.Join(s.leases.close(ctx), s.consumer.Close(), s.release())
}
