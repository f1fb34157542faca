package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

const (
	// Each customer is a message group, whose orders are numbered from 1.
	customers = 16
	// ordersPerStep is how many are confirmed before the first step, and after each.
	ordersPerStep = 200
)

// ledger checks that each customer's orders arrive without a gap.
type ledger struct {
	mu                sync.Mutex
	last              map[mq.MessageGroup]int
	consumed, repeats int64
}

func (l *ledger) record(d *mq.Delivery) error {
	n, err := strconv.Atoi(string(d.Body))
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch last := l.last[d.Group]; {
	case n <= last: // Its ack was lost in a change of leader.
		l.repeats++
	case n == last+1:
		l.last[d.Group] = n
		l.consumed++
	default:
		return fmt.Errorf("%s got order %d after order %d", d.Group, n, last)
	}
	return nil
}

func (l *ledger) counts() (consumed, repeats int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.consumed, l.repeats
}

// underLoad takes some steps while orders are sent and consumed. It fails if one is refused, lost or out of order.
func underLoad(ctx context.Context, out io.Writer, b *mq.Broker, steps ...func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	consumer, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	book := &ledger{last: map[mq.MessageGroup]int{}}
	go func() {
		fail(consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
			if err := book.record(d); err != nil {
				fail(err)
			}
			return nil
		}))
	}()

	var sent atomic.Int64
	var enough atomic.Bool
	var senders sync.WaitGroup
	producer := b.NewProducer(nil)
	for customer := range customers {
		senders.Go(func() {
			group := mq.MessageGroup(fmt.Sprint("customer-", customer))
			for n := 1; !enough.Load(); n++ {
				if _, err := producer.Send(ctx, mq.Message{Topic: "orders", Group: group, Body: []byte(strconv.Itoa(n))}); err != nil {
					fail(err)
					return
				}
				sent.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	sendMore := func() {
		goal := sent.Load() + ordersPerStep
		await(ctx, func() bool { return sent.Load() >= goal })
		fmt.Fprintf(out, "%d orders are confirmed so far\n", sent.Load())
	}
	sendMore()
	for _, step := range steps {
		if err := step(ctx); err != nil {
			fail(err)
			break
		}
		sendMore()
	}
	enough.Store(true)
	senders.Wait()

	await(ctx, func() bool {
		consumed, _ := book.counts()
		return consumed >= sent.Load()
	})
	consumed, repeats := book.counts()
	if ctx.Err() != nil {
		return fmt.Errorf("after %d orders sent and %d consumed: %w", sent.Load(), consumed, context.Cause(ctx))
	}
	fmt.Fprintf(out, "sent %d orders and consumed %d, each customer's in order; %d came again\n", sent.Load(), consumed, repeats)
	return nil
}

// await returns once something is so, or ctx has ended.
func await(ctx context.Context, done func() bool) {
	for ctx.Err() == nil && !done() {
		time.Sleep(pollEvery)
	}
}
