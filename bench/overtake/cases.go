//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/load"
)

const topic, group, mark = "jobs", "workers", "overtaker"

// backlog is a case: what waits, and what has to get past it.
type backlog struct {
	name      string
	shape     func(i int, m *mq.Message)
	overtaker mq.Message
}

// phases has one more where the backlog is that of one big tenant.
func (c backlog) phases() []string {
	if c.overtaker.Tenant == "" {
		return []string{"running", "reopened"}
	}
	return []string{"running", "reopened", "throttled"}
}

func name(i int) string { return strconv.FormatUint(uint64(i)*0x9e3779b97f4a7c15, 36) } // scattered, as random IDs are

func inGroups(tenant string, groups int) func(int, *mq.Message) {
	return func(i int, m *mq.Message) { m.Tenant, m.Group = tenant, mq.MessageGroup(name(i%groups)) }
}

func ofTenants(tenants int) func(int, *mq.Message) {
	return func(i int, m *mq.Message) { m.Tenant = name(i % tenants) }
}

const unique = 1 << 62

var cases = []backlog{
	{"plain", func(int, *mq.Message) {}, mq.Message{Priority: 9, Group: "own"}},
	{"plain-in-groups", inGroups("", 1000), mq.Message{Priority: 9}},
	{"plain-in-groups-too", inGroups("", 1000), mq.Message{Priority: 9, Group: "own"}},
	{"priorities", func(i int, m *mq.Message) { m.Priority = i % 5 }, mq.Message{Priority: 9}},
	{"tenant", ofTenants(1), mq.Message{Tenant: "small"}},
	{"tenant-in-25-groups", inGroups("big", 25), mq.Message{Tenant: "small", Group: "own"}},
	{"tenant-in-own-groups", inGroups("big", unique), mq.Message{Tenant: "small", Group: "own"}},
	{"100000-tenants", ofTenants(100_000), mq.Message{Priority: 9}},
	{"a-tenant-each", ofTenants(unique), mq.Message{Priority: 9}},
}

func (c backlog) fill(ctx context.Context, p *mq.Producer) error {
	body, batch := make([]byte, 256), make([]mq.Message, 0, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // never fails
	for i := range *messages {
		batch = append(batch, mq.Message{Topic: topic, Body: body})
		c.shape(i, &batch[len(batch)-1])
		if len(batch) == cap(batch) || i == *messages-1 {
			if _, err := p.SendBatch(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return nil
}

func (c backlog) sendOvertaker(ctx context.Context, p *mq.Producer) error {
	m := c.overtaker
	m.Topic, m.Tag = topic, mark
	_, err := p.Send(ctx, m)
	return err
}

// fillAndOvertake subscribes only after the backlog is there. It leaves a second overtaker for the next phase.
func (c backlog) fillAndOvertake(ctx context.Context, b *mq.Broker) error {
	p, began := b.NewProducer(nil), time.Now()
	if err := c.fill(ctx, p); err != nil {
		return err
	}
	fmt.Printf("fills at %.0f/s; ", float64(*messages)/time.Since(began).Seconds())
	if err := c.sendOvertaker(ctx, p); err != nil {
		return err
	}
	if err := awaitOvertaker(ctx, b); err != nil {
		return err
	}
	fmt.Println()
	return c.sendOvertaker(ctx, p)
}

// awaitOvertaker times a new consumer with one handler, up to the overtaker.
func awaitOvertaker(ctx context.Context, b *mq.Broker) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	consumer, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, &mq.PushOptions{Concurrency: 1})
	if err != nil {
		return err
	}
	before, began := 0, time.Now()
	return consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		if d.Tag == mark {
			fmt.Printf("starts after %v and %d others", time.Since(began).Round(100*time.Microsecond), before)
			stop()
		}
		before++
		return nil
	})
}

// overtakeAndDrain also works on the backlog for a while.
func (c backlog) overtakeAndDrain(ctx context.Context, b *mq.Broker) error {
	const drainTime = 5 * time.Second
	if err := awaitOvertaker(ctx, b); err != nil {
		return err
	}
	consumer, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return err
	}
	draining, stop := context.WithTimeout(ctx, drainTime)
	defer stop()
	var handled atomic.Int64
	began := time.Now()
	err = consumer.Run(draining, func(context.Context, *mq.Delivery) error {
		if handled.Add(1) == int64(*messages*9/10) {
			stop()
		}
		return nil
	})
	fmt.Printf("; drains at %.0f/s\n", float64(handled.Load())/time.Since(began).Seconds())
	return errors.Join(err, ctx.Err())
}

// throttle measures what a tenant costs while it waits at its limit.
func throttle(ctx context.Context, b *mq.Broker) error {
	const settleTime, measuredTime = 3 * time.Second, 5 * time.Second
	if _, err := b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{TenantRateLimit: 1}); err != nil {
		return err
	}
	consumer, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return err
	}
	running, stop := context.WithTimeout(ctx, settleTime+measuredTime)
	defer stop()
	var handled atomic.Int64
	settled := make(chan time.Duration, 1)
	time.AfterFunc(settleTime, func() {
		handled.Store(0)
		settled <- load.CPUTime()
	})
	err = consumer.Run(running, func(context.Context, *mq.Delivery) error {
		handled.Add(1)
		return nil
	})
	share := float64(load.CPUTime()-<-settled) / float64(measuredTime)
	fmt.Printf("at 1/s, %d deliveries in %v take %.2f%% of a core\n", handled.Load(), measuredTime, 100*share)
	return errors.Join(err, ctx.Err())
}
