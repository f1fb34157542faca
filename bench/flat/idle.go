//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/load"
)

const idleTopics, settleTime, idleTime = 1000, 5 * time.Second, 20 * time.Second

func idle(ctx context.Context) error {
	r, err := inTempDir(ctx, *small, "timers", "rest")
	if err == nil {
		printFigure("idle with 1,000 topics and far timers: no CPU", r[1].CPUShare < 0.001, "%.4f%% of a core over %v", 100*r[1].CPUShare, idleTime)
	}
	return err
}

func idleTopic(i int) string { return "topic-" + strconv.Itoa(i%idleTopics) }

func fillTimers(ctx context.Context, b *mq.Broker, t task) (result, error) {
	return result{}, sendAll(ctx, b, t.Count, func(i int, m *mq.Message) { m.Topic, m.Delay = idleTopic(i), 24*time.Hour })
}

func checkTimers(ctx context.Context, b *mq.Broker, want int) error {
	stats, err := b.Stats(ctx)
	if err != nil {
		return err
	}
	var timers int64
	for _, t := range stats.Topics {
		timers += t.Delayed
	}
	if timers != int64(want) {
		return fmt.Errorf("%d of %d timers are pending", timers, want)
	}
	return nil
}

// rest has a push consumer wait on every topic.
func rest(ctx context.Context, b *mq.Broker, t task) (result, error) {
	if err := checkTimers(ctx, b, t.Count); err != nil {
		return result{}, err
	}
	c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: idleTopic(0)}, nil)
	for i := 1; i < idleTopics && err == nil; i++ {
		err = c.Subscribe(ctx, mq.Subscription{Topic: idleTopic(i)})
	}
	if err != nil {
		return result{}, err
	}
	running, stop := context.WithTimeout(ctx, settleTime+idleTime)
	defer stop()
	before := make(chan time.Duration, 1)
	time.AfterFunc(settleTime, func() { before <- load.CPUTime() })
	err = c.Run(running, func(context.Context, *mq.Delivery) error { return nil })
	after := load.CPUTime() // includes the consumer's stop
	return result{CPUShare: float64(after-<-before) / float64(idleTime)}, err
}
