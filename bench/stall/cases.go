//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

const topic, group = "busy", "workers"

// stallCase is work on n messages or topics. Its name has a verb for that number.
type stallCase struct {
	name          string
	count         int
	prepare, work step
}

type step func(ctx context.Context, b *mq.Broker, n int) error

var errDown = errors.New("down")

var cases = []stallCase{
	{"Draining %d messages", 1_000_000, fill(256, ""), consume("*", nil)},
	{"Draining %d bodies of 4 MiB", 200, fill(4<<20, ""), consume("*", nil)},
	{"A filter over %d bodies of 4 MiB", 200, fill(4<<20, ""), func(ctx context.Context, b *mq.Broker, _ int) error {
		return consume("edge", nil)(ctx, b, 2)
	}},
	{"Purging all but 2 of %d messages", 2_000_000, fill(256, ""), func(ctx context.Context, b *mq.Broker, _ int) error {
		_, err := b.Purge(ctx, topic, &mq.PurgeOptions{Filter: mq.Tags("middle")})
		return err
	}},
	{"%d messages failing", 500_000, fill(256, ""), consume("*", mq.RetryAfter(time.Hour, errDown))},
	{"A wave of %d retries", 500_000, both(fill(256, ""), failUntilAllHave), consume("*", nil)},
	{"Resetting a queue while %d retry", 500_000, both(fill(256, ""), failUntilAllHave), func(ctx context.Context, b *mq.Broker, _ int) error {
		return b.ResetOffset(ctx, group, topic, mq.AtOffset(0, 1))
	}},
	{"Retention beside %d stuck bodies of 256 KiB", 2000, both(fill(256<<10, "stuck"), failHead), retain},
	{"A consumer of %d topics, from start to close", 20_000, declareTopics, consumeTopics},
}

func both(first, second step) step {
	return func(ctx context.Context, b *mq.Broker, n int) error {
		if err := first(ctx, b, n); err != nil {
			return err
		}
		return second(ctx, b, n)
	}
}

// fill sends messages, of which the first and the last have the tag "edge".
func fill(size int, of mq.MessageGroup) step {
	return func(ctx context.Context, b *mq.Broker, n int) error {
		body := make([]byte, size)
		_, _ = rand.Read(body) // It never fails.
		return send(ctx, b, n, max(128<<10/size, 1), func(i int) mq.Message {
			m := mq.Message{Topic: topic, Group: of, Tag: "middle", Body: body}
			if i == 0 || i == n-1 {
				m.Tag = "edge"
			}
			return m
		})
	}
}

func send(ctx context.Context, b *mq.Broker, n, batchLength int, message func(int) mq.Message) error {
	p := b.NewProducer(nil)
	var batch []mq.Message
	for i := range n {
		batch = append(batch, message(i))
		if len(batch) < batchLength && i < n-1 {
			continue
		}
		if _, err := p.SendBatch(ctx, batch); err != nil {
			return err
		}
		batch = batch[:0]
	}
	return nil
}

func consume(tags string, outcome error) step {
	return func(ctx context.Context, b *mq.Broker, n int) error {
		c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic, Filter: mq.Tags(tags)}, nil)
		if err != nil {
			return err
		}
		return run(ctx, c, n, func() error { return outcome })
	}
}

// run returns once the handler has been called n times.
func run(ctx context.Context, c *mq.PushConsumer, n int, handle func() error) error {
	ctx, stop := context.WithTimeout(ctx, 10*time.Minute)
	defer stop()
	var calls atomic.Int64
	err := c.Run(ctx, func(context.Context, *mq.Delivery) error {
		if calls.Add(1) == int64(n) {
			stop()
		}
		return handle()
	})
	if calls.Load() < int64(n) {
		return errors.Join(err, fmt.Errorf("only %d of %d messages came", calls.Load(), n))
	}
	return err
}

// failUntilAllHave fails each message once, and returns when all are due again.
func failUntilAllHave(ctx context.Context, b *mq.Broker, n int) error {
	c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return err
	}
	due := time.Now().Add(time.Duration(n) * 20 * time.Microsecond)
	err = run(ctx, c, n, func() error { return mq.RetryAfter(max(time.Until(due), time.Second), errDown) })
	time.Sleep(max(time.Until(due), time.Second))
	return err
}

// failHead leaves all other messages waiting behind the first.
func failHead(ctx context.Context, b *mq.Broker, _ int) error {
	c, err := b.NewSimpleConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return err
	}
	head, err := c.Receive(ctx, nil)
	if err != nil {
		return err
	}
	if err := c.Nack(ctx, head[0], mq.RetryAfter(time.Hour, errDown)); err != nil {
		return err
	}
	_, err = c.Receive(ctx, &mq.ReceiveOptions{Wait: -1})
	return err
}

func retain(ctx context.Context, b *mq.Broker, n int) error {
	t, err := b.DeclareTopic(ctx, topic, &mq.TopicConfig{Retention: time.Millisecond})
	for deadline := time.Now().Add(10 * time.Minute); err == nil && time.Now().Before(deadline); t, err = b.Topic(ctx, topic) {
		var passed int64
		for _, q := range t.Queues {
			passed += q.FirstOffset
		}
		if passed == int64(n) {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.Join(err, errors.New("the retention has not passed them"))
}

func topicName(i int) string { return fmt.Sprint(topic, i) }

func declareTopics(ctx context.Context, b *mq.Broker, n int) error {
	return send(ctx, b, 10*n, 100, func(i int) mq.Message { return mq.Message{Topic: topicName(i % n), Body: make([]byte, 256)} })
}

func consumeTopics(ctx context.Context, b *mq.Broker, n int) error {
	c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topicName(0)}, nil)
	for i := 1; err == nil && i < n; i++ {
		err = c.Subscribe(ctx, mq.Subscription{Topic: topicName(i)})
	}
	if err != nil {
		return err
	}
	if _, err := b.Stats(ctx); err != nil {
		return err
	}
	return run(ctx, c, 10*n, func() error { return nil })
}
