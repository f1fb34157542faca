//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

const (
	// idleLimit is the percentage of a core that an idle node stays under.
	idleLimit = 5
	// startTime lets the compaction pass that each store makes 15 s after it has opened.
	startTime  = 18 * time.Second
	settleTime = 2 * time.Second
)

// measureIdle has three nodes, so that each holds every shard.
func measureIdle(ctx context.Context) error {
	fmt.Println("Idle with 16 shards: % of a core on each of three nodes")
	l := layout{3, 16}
	return withProcesses(l, func(ps *processes) error {
		return errors.Join(restAlone(ctx, l, ps), restWithConsumer(ctx, l, ps))
	})
}

func restAlone(ctx context.Context, l layout, ps *processes) error {
	b, err := l.dial(ctx, ps.peers)
	if err != nil {
		return err
	}
	if err := b.Close(); err != nil {
		return err
	}
	return rest(ctx, ps, startTime, "no client")
}

func restWithConsumer(ctx context.Context, l layout, ps *processes) (err error) {
	q, _, err := l.openQueue(ctx, ps.peers, queue.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }()
	if err := q.Consume(ctx, func([]byte) {}); err != nil {
		return err
	}
	return rest(ctx, ps, settleTime, "a push consumer on all shards")
}

// rest prints what the nodes use while nothing happens, after a pause.
func rest(ctx context.Context, ps *processes, after time.Duration, title string) error {
	first, err := usageAfter(ctx, ps, after)
	if err != nil {
		return err
	}
	last, err := usageAfter(ctx, ps, *duration)
	if err != nil {
		return err
	}
	var shares []float64
	for i := range last {
		shares = append(shares, 100*float64(last[i].CPU-first[i].CPU)/float64(*duration))
	}
	slices.Sort(shares)
	fmt.Printf("%-34s %.2f\n", title, shares)
	if slices.Max(shares) >= idleLimit {
		return fmt.Errorf("%s: a node does not stay under %d%% of a core", title, idleLimit)
	}
	return nil
}

func usageAfter(ctx context.Context, ps *processes, pause time.Duration) ([]usage, error) {
	select {
	case <-time.After(pause):
		return ps.usage()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
