package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

const pollEvery = 50 * time.Millisecond

// connect returns once a node answers for the cluster.
func connect(ctx context.Context, addrs []string) (*mq.Broker, error) {
	for ; ctx.Err() == nil; time.Sleep(pollEvery) {
		b, err := remote.Dial(ctx, strings.Join(addrs, ","), &remote.Options{Logger: slog.New(slog.DiscardHandler)})
		if !errors.Is(err, mq.ErrUnavailable) {
			return b, err
		}
	}
	return nil, fmt.Errorf("the nodes have not formed a cluster: %w", ctx.Err())
}

// showSpread waits until the cluster has spread its shards and their leaders over a number of nodes, and prints where they are.
func showSpread(ctx context.Context, out io.Writer, b *mq.Broker, nodes int) error {
	for ; ; time.Sleep(pollEvery) {
		stats, err := b.Stats(ctx)
		if err != nil {
			return fmt.Errorf("waiting for the shards to spread over %d nodes: %w", nodes, err)
		}
		if isSpread(stats.Cluster, nodes) {
			fmt.Fprintf(out, "%d nodes share %d shards\n", nodes, shards)
			for _, s := range stats.Cluster.Shards {
				fmt.Fprintf(out, "  shard %d is on %s, led by %s, with %d bytes\n", s.ID, strings.Join(s.Members, " "), s.Leader, s.Bytes)
			}
			return nil
		}
	}
}

// isSpread reports whether all shards are at rest, and each node has its share of the copies and the leaders.
func isSpread(c mq.ClusterStats, nodes int) bool {
	holds, leads := map[string]int{}, map[string]int{}
	for _, s := range c.Shards {
		if s.Leader == "" || s.Joining != "" || s.Leaving != "" {
			return false
		}
		leads[s.Leader]++
		for _, id := range s.Members {
			holds[id]++
		}
	}
	for _, m := range c.Members {
		if !m.Voter || !m.Reachable || holds[m.ID] != shards*replicas/nodes || leads[m.ID] < shards/nodes {
			return false
		}
	}
	return len(c.Members) == nodes
}
