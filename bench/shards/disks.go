//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/bench/internal/stats"
)

// contender is a cluster, with what its runs have given.
type contender struct {
	layout
	target float64 // the least multiple of the best rate of three nodes

	rates, diskShares, coreShares, bytesPerMessage []float64
}

func measureDisks(ctx context.Context) (missed error) {
	contenders := []*contender{
		{layout: layout{3, 1}}, {layout: layout{3, 3}}, {layout: layout{6, 6}, target: 1.7}, {layout: layout{12, 12}, target: 3},
	}
	for range *rounds {
		for _, c := range contenders {
			if err := c.runOnce(ctx); err != nil {
				return fmt.Errorf("%d nodes with %d shards: %w", c.nodes, c.shards, err)
			}
		}
	}
	var base stats.Summary
	for _, c := range contenders {
		if rate := stats.Summarize(c.rates); c.nodes == replicas && rate.Median > base.Median {
			base = rate
		}
	}
	fmt.Printf("Simulated disks: %v for a sync, and %d MB/s\n", syncTime, bytesPerSecond/1_000_000)
	fmt.Println("nodes  shards    msg/s  against 3 nodes (range)  disks busy  cores busy  B/msg on the fullest node")
	for _, c := range contenders {
		ratio := stats.Summarize(c.rates).Over(base)
		fmt.Printf("%5d  %6d  %7.0f  %8.2f (%.2f to %.2f)  %9.0f%%  %9.0f%%  %.0f\n", c.nodes, c.shards, median(c.rates),
			ratio.Median, ratio.Min, ratio.Max, 100*median(c.diskShares), 100*median(c.coreShares), median(c.bytesPerMessage))
		if ratio.Median < c.target {
			missed = errors.Join(missed, fmt.Errorf("%d nodes carry less than %v times what 3 do", c.nodes, c.target))
		}
	}
	return missed
}

func median(values []float64) float64 { return stats.Summarize(values).Median }

// runOnce gives each cluster the same load, which is more than the largest can carry.
func (c *contender) runOnce(ctx context.Context) (err error) {
	s, cfg := new(simulated), queue.Config{Batch: 10, Handlers: 256}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := s.start(ctx, c.layout, cfg); err != nil {
		return err
	}
	runtime.GC()
	before := s.busy()
	sample, err := load.EndToEnd(ctx, load.Params{
		Open: opened(s), Config: cfg, Producers: 192, BodyBytes: 1024, Duration: *duration, Window: 20_000,
	})
	if err != nil {
		return err
	}
	rate, messages := sample.Values[load.Rate], float64(sample.Messages)
	c.rates = append(c.rates, rate)
	c.diskShares = append(c.diskShares, (s.busy()-before).Seconds()*rate/messages)
	c.coreShares = append(c.coreShares, sample.Values[load.CPU]*time.Microsecond.Seconds()*rate/float64(runtime.GOMAXPROCS(0)))
	c.bytesPerMessage = append(c.bytesPerMessage, float64(s.mostBytes())/messages)
	log.Printf("%d nodes, %d shards: %.0f msg/s, %d redelivered", c.nodes, c.shards, rate, sample.Duplicates)
	return nil
}

// opened gives a load a queue that is open already.
func opened(q queue.Queue) queue.Opener {
	return func(context.Context, string, queue.Config) (queue.Sink, error) { return q, nil }
}
