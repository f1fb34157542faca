package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pocketmq/mq"
)

// Client enqueues jobs. It is safe for concurrent use, and needs no closing.
type Client struct {
	broker    *mq.Broker
	producer  *mq.Producer
	declared  sync.Map // The keys are the names of queues.
	scheduled sync.Map // It has the name of a kind for that of each schedule.
}

// NewClient returns a client of a broker, which may be local, dialled, in a cluster or a test's.
func NewClient(b *mq.Broker) *Client { return &Client{broker: b, producer: b.NewProducer(nil)} }

// groupAttempts leaves room for the delivery in which a worker finds that a crash has spent a job's last attempt.
const groupAttempts = 2 * maxAttempts

// declareOnce is declare, for the first call that succeeds.
func (c *Client) declareOnce(ctx context.Context, queue string) error {
	if _, done := c.declared.Load(queue); done {
		return nil
	}
	err := c.declare(ctx, queue)
	if err == nil {
		c.declared.Store(queue, nil)
	}
	return err
}

// declare subscribes a queue's group. So the jobs that come before any worker are a backlog, which is kept and shown
// whoever else reads the topic.
func (c *Client) declare(ctx context.Context, queue string) error {
	group, err := c.broker.ConsumerGroup(ctx, queue)
	if err != nil && !errors.Is(err, mq.ErrNotFound) {
		return err
	}
	for _, sub := range group.Subscriptions {
		if sub.Topic != queue {
			return fmt.Errorf("%w: the consumer group %q reads the topic %q; give the kind another Queue", mq.ErrConflict, queue, sub.Topic)
		}
	}
	if len(group.Subscriptions) == 0 {
		if err := c.broker.Subscribe(ctx, queue, mq.Subscription{Topic: queue}); err != nil {
			return err
		}
	}
	if group.Config.MaxAttempts == groupAttempts {
		return nil
	}
	_, err = c.broker.DeclareConsumerGroup(ctx, queue, &mq.ConsumerGroupConfig{MaxAttempts: groupAttempts})
	return err
}
