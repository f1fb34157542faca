package suite_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
	"github.com/pocketmq/mq/storage"
)

// clusterSite is three nodes in memory, reached through a follower. Since tests pass years, Raft's timeouts are years too:
// the first node stands for election at once, and nothing else ever times out.
type clusterSite struct {
	disks  [3]*nodedisk.Memory
	shards int
}

var clusterPeers = map[string]string{"a": "localhost:1", "b": "localhost:2", "c": "localhost:3"}

func newClusterSite(*testing.T) site { return clusterSite{[3]*nodedisk.Memory{{}, {}, {}}, 1} }

// newShardedSite has a leader on each node. A test's first topics go to different shards, and not to shard 0.
func newShardedSite(*testing.T) site { return clusterSite{[3]*nodedisk.Memory{{}, {}, {}}, 3} }

func (s clusterSite) image(*testing.T) site {
	for i, disk := range s.disks {
		s.disks[i] = disk.Clone()
	}
	return s
}

func (s clusterSite) open(o *mq.Options) (*mq.Broker, error) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	engine, err := hooks.Configure(o)
	if err != nil {
		return nil, err
	}
	engine.Confirm, engine.Replicated = storage.Synced, true
	engine.ServerBytes = 2 * serverBytes
	if s.shards > 1 { // Each engine and the network API get as much as with one.
		engine.ServerBytes, engine.CacheBytes = 3*serverBytes, int64(s.shards)*engine.CacheBytes
	}
	listeners := map[string]*conns.Listener{}
	for _, addr := range clusterPeers {
		listeners[addr] = conns.NewListener(addr)
	}
	var nodes nodes
	for i, id := range []string{"a", "b", "c"} {
		n, err := node.Open(s.disks[i], node.Config{
			ID: id, Peers: clusterPeers, Shards: s.shards, Timeout: 2 * 365 * 24 * time.Hour, RetryFor: time.Minute, TrimBytes: 1 << 40, Engine: engine,
			Listen: func() (net.Listener, error) { return listeners[clusterPeers[id]], nil },
			Dial:   func(_ context.Context, addr string) (net.Conn, error) { return memnet.Connect(listeners[addr]) },
		})
		if err != nil {
			return nil, err
		}
		nodes.all = append(nodes.all, n)
	}
	nodes.Backend = nodes.all[1]
	if _, err := nodes.Topics(context.Background()); err != nil || nodes.all[1].Leader() != "a" {
		return nil, errors.Join(errors.New("the first node does not lead"), err, nodes.Close())
	}
	return hooks.Assemble(bridge.Parts{Backend: nodes, Clock: engine.Clock, Logger: engine.Logger, Remote: true}), nil
}

// nodes is a follower's backend, which closes the whole cluster.
type nodes struct {
	backend.Backend
	all []*node.Node
}

// Close lets the follower's calls end, and then the leaders make their last commits.
func (n nodes) Close() error {
	err := n.all[1].Router.Close()
	for _, member := range n.all {
		err = errors.Join(err, member.Leave())
	}
	for _, member := range n.all {
		err = errors.Join(err, member.Close())
	}
	return err
}

// shards returns how many the broker has.
func (r *rig) shards() int {
	if s, ok := r.site.(clusterSite); ok {
		return s.shards
	}
	return 1
}

// needsOneShard skips a test of a limit that each shard applies by itself, with topics that several would have.
func (r *rig) needsOneShard() {
	if r.shards() > 1 {
		r.t.Skip("each shard has the whole limit")
	}
}

// shardOf returns a topic's first. That is also the queue that its messages have in dead-letter and retry topics.
func (r *rig) shardOf(topic string) int { return must(r.Topic(r.t.Context(), topic)).Queues[0].Shard }
