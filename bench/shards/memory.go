//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/queue"
)

// measureMemory has three nodes, so that each holds every shard.
func measureMemory(ctx context.Context) error {
	fmt.Println("Under load: peak resident MiB of each of three nodes")
	for _, bodyBytes := range []int{256, 16 << 10} {
		for _, l := range []layout{{3, 1}, {3, 16}} {
			if err := withProcesses(l, func(ps *processes) error { return printPeaks(ctx, l, ps, bodyBytes) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func printPeaks(ctx context.Context, l layout, ps *processes, bodyBytes int) error {
	cfg := queue.Config{Batch: 16}
	q, _, err := l.openQueue(ctx, ps.peers, cfg)
	if err != nil {
		return err
	}
	sample, err := load.EndToEnd(ctx, load.Params{Open: opened(q), Config: cfg, Producers: 64, BodyBytes: bodyBytes, Duration: *duration, Window: 20_000})
	if err != nil {
		return err
	}
	all, err := ps.usage()
	if err != nil {
		return err
	}
	var peaks []float64
	for _, u := range all {
		peaks = append(peaks, u.PeakMiB)
	}
	slices.Sort(peaks)
	fmt.Printf("%2d shards, bodies of %5d B  %.0f  after %d messages, %.0f a second\n", l.shards, bodyBytes, peaks, sample.Messages, sample.Values[load.Rate])
	return nil
}
