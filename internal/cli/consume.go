package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/input"
)

const (
	receiveBatch = 64
	// settleTimeout is how long acks may take after a signal.
	settleTimeout = 30 * time.Second
)

// consumeOptions is what the consume command is asked to do.
type consumeOptions struct {
	filter         filterFlags
	start          position
	create, follow bool
	limit          int
	wait, lease    time.Duration
}

func (a *app) consumeCommand() *cobra.Command {
	c := consumeOptions{wait: 200 * time.Millisecond, lease: time.Minute}
	cmd := a.command("consume GROUP TOPIC", "Print a group's messages, and ack each once it is written", func(ctx context.Context, b *mq.Broker, args []string) error {
		return a.consume(ctx, b, &c, args[0], args[1])
	})
	cmd.Long = cmd.Short + ".\n\nThe group's other consumers do not get these messages. To look without taking, use 'pocketmq tail'."
	flags := cmd.Flags()
	flags.BoolVar(&c.create, "create", false, "create the group and its subscription, if need be")
	flags.Var(startFlag(&c.start), "from", "where a new subscription starts: "+input.PositionForms)
	flags.VarP(positive(countFlag(&c.limit)), "limit", "n", "stop after this many messages")
	flags.BoolVarP(&c.follow, "follow", "f", false, "wait for messages until interrupted")
	flags.Var(durationFlag(&c.wait), "wait", "stop when no message has come for this long (default 200ms)")
	flags.Var(positive(durationFlag(&c.lease)), "lease", "the lease on each batch; a reader has half of it for a message (default 1m)")
	cmd.MarkFlagsMutuallyExclusive("follow", "wait")
	c.filter.addTo(cmd)
	return cmd
}

// subscription returns what to join with. The filter belongs to the group, so by default it stays as it is.
func (a *app) subscription(ctx context.Context, b *mq.Broker, c *consumeOptions, group, topic string) (mq.Subscription, error) {
	sub := mq.Subscription{Topic: topic, Filter: c.filter.filter(), Start: c.start.Position}
	if _, err := b.Topic(ctx, topic); err != nil {
		return sub, err
	}
	g, err := b.ConsumerGroup(ctx, group)
	if err != nil && !errors.Is(err, mq.ErrNotFound) {
		return sub, err
	}
	i := slices.IndexFunc(g.Subscriptions, func(s mq.Subscription) bool { return s.Topic == topic })
	switch {
	case i < 0 && c.create:
		return sub, c.filter.check(ctx, b, topic)
	case err != nil:
		return sub, fail(exitNotFound, "there is no group %q; add --create to start one", group)
	case i < 0:
		return sub, fail(exitNotFound, "group %q does not subscribe to topic %q; add --create to subscribe it", group, topic)
	case c.start.set && !c.create:
		return sub, fail(exitInvalid, "--from applies to a new subscription; move this one with 'pocketmq reset'")
	case !c.filter.isSet() || sub.Filter == g.Subscriptions[i].Filter:
		return g.Subscriptions[i], nil
	}
	if err := c.filter.check(ctx, b, topic); err != nil {
		return sub, err
	}
	return sub, a.confirm(ctx, "replace the filter of group %q on topic %q with %q, so that the group skips all other messages", group, topic, sub.Filter)
}

func (a *app) consume(ctx context.Context, b *mq.Broker, c *consumeOptions, group, topic string) error {
	sub, err := a.subscription(ctx, b, c, group, topic)
	if err != nil {
		return err
	}
	consumer, err := b.NewSimpleConsumer(ctx, group, sub, &mq.SimpleOptions{Name: "pocketmq consume", Invisible: c.lease})
	if err != nil {
		return err
	}
	return cmp.Or(a.receive(ctx, b, consumer, c), consumer.Close())
}

func (a *app) receive(ctx context.Context, b *mq.Broker, consumer *mq.SimpleConsumer, c *consumeOptions) error {
	wait := cmp.Or(c.wait, -1)
	if c.follow {
		wait = 0
	}
	for n := 0; c.limit == 0 || n < c.limit; {
		size := receiveBatch
		if c.limit > 0 {
			size = min(size, c.limit-n)
		}
		batch, err := consumer.Receive(ctx, &mq.ReceiveOptions{Max: size, PerGroup: size, Wait: wait})
		if err != nil && c.follow {
			return unlessStopped(ctx, err)
		} else if err != nil {
			return err
		} else if len(batch) == 0 {
			if n == 0 && !a.json {
				a.note("No message is ready.")
			}
			return nil
		}
		written, writeErr := a.printBatch(ctx, b, batch, c.lease)
		if err := settle(ctx, consumer, batch[:written], batch[written:]); err != nil {
			return err
		}
		if c.follow && errors.Is(writeErr, context.Canceled) {
			return nil
		} else if writeErr != nil {
			return writeErr
		}
		n += written
	}
	return nil
}

// printBatch returns how many messages have reached their reader. It stops once half of the lease has passed, so that
// a slow reader's messages are acked in time.
func (a *app) printBatch(ctx context.Context, b *mq.Broker, batch []*mq.Delivery, lease time.Duration) (written int, _ error) {
	deadline := b.Now().Add(lease / 2)
	for _, d := range batch {
		if err := a.printMessage(&d.Record, d.Attempt); err != nil {
			return written, err
		}
		if err := awaitDrain(ctx, a.Stdout); err != nil {
			return written, err
		}
		written++
		if !b.Now().Before(deadline) {
			break
		}
	}
	return written, nil
}

// settle acks what was written, and returns the rest without spending an attempt.
func settle(ctx context.Context, consumer *mq.SimpleConsumer, written, rest []*mq.Delivery) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	if len(written) > 0 {
		if ackErr := consumer.Ack(ctx, written...); errors.Is(ackErr, mq.ErrStaleReceipt) {
			err = fail(exitConflict, "messages were printed but will come again, because their lease had ended; for a slow reader, raise --lease")
		} else if ackErr != nil {
			err = fmt.Errorf("messages were printed but may come again: %w", ackErr)
		}
	}
	if len(rest) > 0 {
		_ = consumer.NackBatch(ctx, rest, mq.Postpone(0)) // If this fails, the leases have ended or will.
	}
	return err
}
