//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pocketmq/mq"
)

const (
	topic, group = "orders", "billing"
	batchSize    = 1000
	// restTime lets a reopened broker do what it does in the background.
	restTime = 5 * time.Second
)

type step func(context.Context, *mq.Broker, memoryCase) error

type memoryCase struct {
	name                    string
	fullCount, bodyBytes    int
	fill, reopened, workOff step
}

var cases = []memoryCase{
	{"timers", 5_000_000, 256, fillTimers, resting(func(s mq.TopicStats) int64 { return s.Delayed }), drain},
	{"dedup", 10_000_000, 16, fillKeys, resting(func(s mq.TopicStats) int64 { return s.Messages }), repeatKeys},
	{"blocked", 1_000_000, 256, fillBlocked, resting(func(s mq.TopicStats) int64 { return s.Messages }), unblock},
}

func (c memoryCase) count() int { return max(1, int(float64(c.fullCount)**scale)) }

// send sends n messages as shape leaves them, and returns how many were duplicates.
func (c memoryCase) send(ctx context.Context, b *mq.Broker, n int, shape func(i int, m *mq.Message)) (duplicates int, err error) {
	producer, body, batch := b.NewProducer(nil), make([]byte, c.bodyBytes), make([]mq.Message, 0, batchSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // never fails
	for i := range n {
		batch = append(batch, mq.Message{Topic: topic, Body: body})
		shape(i, &batch[len(batch)-1])
		if len(batch) < batchSize && i < n-1 {
			continue
		}
		results, err := producer.SendBatch(ctx, batch)
		if err != nil {
			return 0, err
		}
		for _, r := range results {
			if r.Duplicate {
				duplicates++
			}
		}
		batch = batch[:0]
	}
	return duplicates, nil
}

func consumer(ctx context.Context, b *mq.Broker) (*mq.SimpleConsumer, error) {
	return b.NewSimpleConsumer(ctx, group, mq.Subscription{Topic: topic}, &mq.SimpleOptions{Invisible: time.Hour})
}

// resting leaves the broker alone for a while, and checks that it then holds all of the messages.
func resting(held func(mq.TopicStats) int64) step {
	return func(ctx context.Context, b *mq.Broker, c memoryCase) error {
		time.Sleep(restTime)
		stats, err := b.Stats(ctx)
		if err != nil {
			return err
		}
		for _, t := range stats.Topics {
			if t.Name == topic && held(t) == int64(c.count()) {
				return nil
			}
		}
		return fmt.Errorf("%d messages should wait (if timers fell due, raise -lead): %+v", c.count(), stats.Topics)
	}
}

// drain receives and acks all of the messages.
func drain(ctx context.Context, b *mq.Broker, c memoryCase) error {
	from, err := consumer(ctx, b)
	for left := c.count(); err == nil && left > 0; {
		var ds []*mq.Delivery
		ds, err = from.Receive(ctx, &mq.ReceiveOptions{Max: batchSize, PerGroup: batchSize, Wait: dueIn() + time.Minute})
		if err != nil {
			return err
		}
		if len(ds) == 0 {
			return fmt.Errorf("%d messages never came", left)
		}
		left -= len(ds)
		err = from.Ack(ctx, ds...)
	}
	return err
}

func dueIn() time.Duration { return max(time.Duration(float64(*lead)**scale), 3*restTime) }

// fillTimers makes all timers fall due within one second, in another order than they were sent.
func fillTimers(ctx context.Context, b *mq.Broker, c memoryCase) error {
	due := time.Now().Add(dueIn())
	_, err := c.send(ctx, b, c.count(), func(i int, m *mq.Message) { m.DeliverAt = due.Add(time.Duration(i%1000) * time.Millisecond) })
	return err
}

// dedupKey scatters the keys, as random IDs would be.
func dedupKey(i int) string { return fmt.Sprintf("order-%016x", uint64(i)*0x9e3779b97f4a7c15) }

func fillKeys(ctx context.Context, b *mq.Broker, c memoryCase) error {
	duplicates, err := c.send(ctx, b, c.count(), func(i int, m *mq.Message) { m.DedupKey = dedupKey(i) })
	if duplicates > 0 {
		return fmt.Errorf("%d new keys were taken for duplicates", duplicates)
	}
	return err
}

// repeatKeys sends every hundredth key again, and then consumes the originals.
func repeatKeys(ctx context.Context, b *mq.Broker, c memoryCase) error {
	n := c.count() / 100
	duplicates, err := c.send(ctx, b, n, func(i int, m *mq.Message) { m.DedupKey = dedupKey(100 * i) })
	if err != nil {
		return err
	}
	if duplicates != n {
		return fmt.Errorf("only %d of %d repeated keys were known", duplicates, n)
	}
	return drain(ctx, b, c)
}

// fillBlocked dead-letters the head of one message group, and has a consumer look at all that is behind it.
func fillBlocked(ctx context.Context, b *mq.Broker, c memoryCase) error {
	if _, err := b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{MaxAttempts: 1, OnExhausted: mq.HoldGroup}); err != nil {
		return err
	}
	if _, err := c.send(ctx, b, c.count(), func(_ int, m *mq.Message) { m.Group = "stuck" }); err != nil {
		return err
	}
	from, err := consumer(ctx, b)
	if err != nil {
		return err
	}
	head, err := from.Receive(ctx, nil)
	if err != nil {
		return err
	}
	if err := from.Nack(ctx, head[0], nil); err != nil {
		return err
	}
	// To find that nothing is ready, the consumer has to pass all of the blocked messages.
	behind, err := from.Receive(ctx, &mq.ReceiveOptions{Wait: -1})
	if len(behind) > 0 {
		return errors.New("a message overtook the head of its group")
	}
	return err
}

func unblock(ctx context.Context, b *mq.Broker, c memoryCase) error {
	if _, err := b.Redrive(ctx, group, nil); err != nil {
		return err
	}
	return drain(ctx, b, c)
}
