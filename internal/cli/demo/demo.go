// Package demo fills a broker with the traffic of a made-up shop, in which some things go wrong.
package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

// Run produces and consumes until ctx ends, and then returns nil. Every topic is limited in age and
// size, so it can run for good. An operator may pause, reset, redrive or delete a group meanwhile.
func Run(ctx context.Context, b *mq.Broker) error {
	running, stop := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	stop(start(running, b, func(task func() error) {
		wg.Go(func() {
			if err := task(); err != nil {
				stop(err)
			}
		})
	}))
	wg.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("demo: %w", context.Cause(running))
}

// start spawns the consumers, and then sells until ctx ends.
func start(ctx context.Context, b *mq.Broker, spawn func(task func() error)) error {
	if err := declare(ctx, b); err != nil {
		return err
	}
	for _, s := range services() {
		for i := range s.replicas {
			c, err := b.NewPushConsumer(ctx, s.group, s.sub, &mq.PushOptions{
				Name: fmt.Sprintf("%s-%d", s.group, i+1), Concurrency: 4, RateLimit: s.rateLimit, DrainTimeout: time.Second,
			})
			if err != nil {
				return err
			}
			spawn(func() error { return s.run(ctx, b, c) })
		}
	}
	return sell(ctx, b)
}

// run ends without an error if the group is deleted. A deleted topic has to end the demo, since a send
// would create it anew, without limits.
func (s service) run(ctx context.Context, b *mq.Broker, c *mq.PushConsumer) error {
	err := c.Run(ctx, s.handle)
	if errors.Is(err, mq.ErrNotFound) {
		if t, _ := b.Topic(ctx, s.sub.Topic); t.Config.MaxBytes > 0 {
			return nil
		}
	}
	return err
}

func declare(ctx context.Context, b *mq.Broker) error {
	topics := map[string]mq.TopicConfig{
		"orders":     {Queues: 8, Trace: true},
		"payments":   {Trace: true},
		"shipments":  {Trace: true},
		"emails":     {Queues: 2},
		"reminders":  {Queues: 2, Trace: true},
		"page-views": {Queues: 8},
	}
	for _, s := range services() {
		if _, err := b.DeclareConsumerGroup(ctx, s.group, &s.config); err != nil {
			return err
		}
		if s.config.MaxAttempts > 0 {
			topics[mq.DeadLetterTopic(s.group)] = mq.TopicConfig{}
		}
	}
	for name, cfg := range topics {
		cfg.Retention, cfg.MaxAge, cfg.MaxBytes, cfg.WhenFull = 30*time.Minute, 2*time.Hour, 16<<20, mq.DropOldestWhenFull
		if _, err := b.DeclareTopic(ctx, name, &cfg); err != nil {
			return err
		}
	}
	return nil
}
