package system

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/remote"
)

// clusterQueue is a broker that has dialled the leader of nodes in the same process.
type clusterQueue struct {
	*pocketQueue
	nodes []*cluster.Node
}

func openPocketCluster(ctx context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
	q := &clusterQueue{}
	if err := q.start(ctx, dir, cfg); err != nil {
		return nil, errors.Join(err, q.closeNodes())
	}
	return q, nil
}

func (q *clusterQueue) start(ctx context.Context, dir string, cfg queue.Config) error {
	addrs, err := FreeAddrs(cfg.Replicas)
	if err != nil {
		return err
	}
	peers := map[string]string{}
	for i, addr := range addrs {
		peers[strconv.Itoa(i)] = addr.String()
	}
	for id := range peers {
		n, err := cluster.Open(filepath.Join(dir, id), cluster.Config{ID: id, Peers: peers, Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)}})
		if err != nil {
			return err
		}
		q.nodes = append(q.nodes, n)
	}
	var stats mq.Stats
	if err := AwaitReady(ctx, func() (err error) {
		stats, err = q.nodes[0].Broker().Stats(ctx)
		if err == nil && slices.ContainsFunc(stats.Cluster.Members, func(m mq.MemberStats) bool { return !m.Voter || !m.Reachable || m.Lag > 0 }) {
			return fmt.Errorf("the cluster is not whole: %+v", stats.Cluster)
		}
		return err
	}); err != nil {
		return err
	}
	b, err := remote.Dial(ctx, peers[stats.Cluster.Leader], nil)
	if err == nil {
		q.pocketQueue = newPocketQueue(b, cfg)
	}
	return err
}

func (q *clusterQueue) Close() error { return errors.Join(q.pocketQueue.Close(), q.closeNodes()) }

func (q *clusterQueue) closeNodes() (err error) {
	for _, n := range q.nodes {
		err = errors.Join(err, n.Close())
	}
	return err
}
