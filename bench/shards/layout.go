//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/bench/internal/system"
	"github.com/pocketmq/mq/remote"
)

const replicas = 3

var quiet = slog.New(slog.DiscardHandler)

// layout is the size of a cluster.
type layout struct{ nodes, shards int }

// peers returns an ID and a free address on loopback for each node.
func (l layout) peers() (map[string]string, error) {
	addrs, err := system.FreeAddrs(l.nodes)
	peers := map[string]string{}
	for i, addr := range addrs {
		peers[string(rune('a'+i))] = addr.String()
	}
	return peers, err
}

// dial returns a client of the cluster, once its shards and leaders have come to rest.
func (l layout) dial(ctx context.Context, peers map[string]string) (b *mq.Broker, err error) {
	addrs := strings.Join(slices.Sorted(maps.Values(peers)), ",")
	if err := system.AwaitReady(ctx, func() (err error) {
		b, err = remote.Dial(ctx, addrs, &remote.Options{Logger: quiet})
		return err
	}); err != nil {
		return nil, err
	}
	if err := system.AwaitReady(ctx, func() error { return l.checkRest(ctx, b) }); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// openQueue returns a topic on all shards, through a client of its own.
func (l layout) openQueue(ctx context.Context, peers map[string]string, cfg queue.Config) (queue.Queue, *mq.Broker, error) {
	b, err := l.dial(ctx, peers)
	if err != nil {
		return nil, nil, err
	}
	q, err := system.OnShards(ctx, b, l.shards, cfg)
	if err != nil {
		return nil, nil, errors.Join(err, b.Close())
	}
	return q, b, nil
}

// checkRest returns nil if nothing moves, and the nodes hold and lead equal numbers of shards.
func (l layout) checkRest(ctx context.Context, b *mq.Broker) error {
	stats, err := b.Stats(ctx)
	if err != nil {
		return err
	}
	c := stats.Cluster
	if len(c.Members) != l.nodes || len(c.Shards) != l.shards || !caughtUp(c) {
		return fmt.Errorf("the cluster is not whole: %+v", c)
	}
	var held, led []int
	for _, m := range c.Members {
		held = append(held, count(c.Shards, func(s mq.ShardStats) bool { return slices.Contains(s.Members, m.ID) }))
		led = append(led, count(c.Shards, func(s mq.ShardStats) bool { return s.Leader == m.ID }))
	}
	if slices.ContainsFunc(c.Shards, unsettled) || !even(held) || !even(led) {
		return fmt.Errorf("the shards have not come to rest: %+v", c.Shards)
	}
	return nil
}

func caughtUp(c mq.ClusterStats) bool {
	return !slices.ContainsFunc(c.Members, func(m mq.MemberStats) bool { return !m.Voter || !m.Reachable || m.Lag != 0 })
}

func unsettled(s mq.ShardStats) bool {
	return s.Leader == "" || len(s.Members) != replicas || s.Joining != "" || s.Leaving != ""
}

func even(counts []int) bool { return slices.Max(counts)-slices.Min(counts) <= 1 }

func count(shards []mq.ShardStats, counts func(mq.ShardStats) bool) (n int) {
	for _, s := range shards {
		if counts(s) {
			n++
		}
	}
	return n
}
