// Package shards runs a cluster with several shards in a test's process, on loopback.
package shards

import (
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
)

// Count is how many shards a cluster has.
const Count = 3

// Cluster is some nodes, which stop when the test ends.
type Cluster struct {
	t     *testing.T
	root  string
	peers map[string]string
	nodes map[string]*cluster.Node
	// members has the nodes of each shard.
	members [Count][]string
}

// Start returns once each shard has a leader and three voters. It takes five nodes for one shard to lose its quorum alone.
func Start(t *testing.T, nodes int) *Cluster {
	t.Helper()
	c := &Cluster{t: t, root: t.TempDir(), peers: freePeers(t, nodes), nodes: map[string]*cluster.Node{}}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range c.nodes {
			closing.Go(func() { assert.NoError(t, n.Close()) })
		}
		closing.Wait()
	})
	for id := range c.peers {
		c.Open(id)
	}
	require.Eventually(t, c.isSettled, time.Minute, 20*time.Millisecond, "the shards have not settled")
	return c
}

func freePeers(t *testing.T, nodes int) map[string]string {
	peers := map[string]string{}
	for i := range nodes {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer l.Close()
		peers[fmt.Sprint("n", i)] = l.Addr().String()
	}
	return peers
}

func (c *Cluster) isSettled() bool {
	stats, err := c.Broker("n0").Stats(c.t.Context())
	if err != nil || len(stats.Cluster.Shards) != Count {
		return false
	}
	for _, s := range stats.Cluster.Shards {
		if s.Leader == "" || len(s.Members) != 3 || s.Joining != "" || s.Leaving != "" {
			return false
		}
		c.members[s.ID] = s.Members
	}
	return true
}

// Open starts a node.
func (c *Cluster) Open(id string) {
	c.t.Helper()
	n, err := cluster.Open(filepath.Join(c.root, id), cluster.Config{
		ID: id, Peers: c.peers, Shards: Count, Replicas: 3, ElectionTimeout: 300 * time.Millisecond,
		Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler), MemoryBytes: 64 << 20},
	})
	require.NoError(c.t, err)
	c.nodes[id] = n
}

// Stop stops a node.
func (c *Cluster) Stop(id string) {
	c.t.Helper()
	require.NoError(c.t, c.nodes[id].Close())
}

// Broker returns a node's.
func (c *Cluster) Broker(id string) *mq.Broker { return c.nodes[id].Broker() }

// Quorum returns two nodes without which a shard has no quorum, while all others have, and a node that is neither.
func (c *Cluster) Quorum(shard int) (pair []string, other string) {
	c.t.Helper()
	own := c.members[shard]
	for i, third := range own {
		pair = slices.Delete(slices.Clone(own), i, i+1)
		needing := 0
		for _, members := range c.members {
			if slices.Contains(members, pair[0]) && slices.Contains(members, pair[1]) {
				needing++
			}
		}
		if needing == 1 {
			return pair, third
		}
	}
	require.Failf(c.t, "the shard cannot fail alone", "shard %d of %v", shard, c.members)
	return nil, ""
}
