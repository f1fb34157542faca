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
	idleLimit  = 5
	settleTime = 2 * time.Second
)

// measureIdle has three nodes, so that each holds every shard.
func measureIdle(ctx context.Context) (err error) {
	fmt.Println("Idle: % of a core on each of three nodes")
	for _, l := range []layout{{3, 1}, {3, 16}} {
		err = errors.Join(err, withProcesses(l, func(ps *processes) error {
			return errors.Join(restAlone(ctx, l, ps), restWithConsumer(ctx, l, ps))
		}))
	}
	return err
}

func restAlone(ctx context.Context, l layout, ps *processes) error {
	b, err := l.dial(ctx, ps.peers)
	if err != nil {
		return err
	}
	if err := b.Close(); err != nil {
		return err
	}
	return rest(ctx, ps, fmt.Sprintf("%2d shards, no client", l.shards))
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
	return rest(ctx, ps, fmt.Sprintf("%2d shards, a push consumer on all", l.shards))
}

// rest prints what the nodes use while nothing happens.
func rest(ctx context.Context, ps *processes, title string) error {
	before, err := usageAfter(ctx, ps, settleTime)
	if err != nil {
		return err
	}
	after, err := usageAfter(ctx, ps, *duration)
	if err != nil {
		return err
	}
	var shares []float64
	for i := range after {
		shares = append(shares, 100*float64(after[i].CPU-before[i].CPU)/float64(*duration))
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
