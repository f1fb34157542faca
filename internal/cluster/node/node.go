// Package node is one machine of a cluster. It has a member of the Raft group of each shard that it holds, and runs that
// shard's engine while the member leads. Its broker is a router over clients of whichever nodes do. So a failover is to that
// broker what a server's restart is to a dialled one.
//
// A cluster with one shard has no placement and no gossip. With several, the leader of shard 0 decides where they lie
// (control.go), gossip carries that to all nodes (gossip.go), each node opens and deletes its copies to match (keep.go), and
// each leader changes its own Raft group (steward.go).
//
// Invariants:
//   - An engine is open only while its replica leads, and an answer leaves it only if a quorum has followed recently.
//   - A request is passed on at most once, since the paths under leaderPath never pass one on.
//   - A replica that has failed is never used again. The listener and the broker outlive it.
//   - An empty member founds a Raft group only if all of its peers have answered, and are empty too.
//   - A copy is deleted only by a placement of the node's own cluster that is on its disk.
package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/cluster/placement"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/internal/shard/host"
	"github.com/pocketmq/mq/internal/shard/router"
)

// Config is what a node is given. Package cluster documents the first fields.
type Config struct {
	ID       string
	Peers    map[string]string
	Token    string
	TLS      *tls.Config
	NonVoter bool
	Shards   int
	Replicas int
	Timeout  time.Duration
	RetryFor time.Duration

	TrimBytes int64
	Pulse     time.Duration
	// HandOver makes a leader that closes pass its leadership on.
	HandOver bool
	// AlwaysStream is as in client.Config.
	AlwaysStream bool
	// Engine has the memory of all shards together.
	Engine engine.Config
	// Listen binds the node's address, once the stores are open, and Dial reaches the others'. Neither knows of TLS.
	Listen func() (net.Listener, error)
	Dial   func(ctx context.Context, addr string) (net.Conn, error)
}

// Disk is where a node keeps its shards. It gets one call at a time.
type Disk interface {
	// Shards returns those that it has. An empty one has shard 0.
	Shards() ([]int, error)
	// Open opens or creates a shard's stores, given the size of its engine's cache.
	Open(shard int, cacheBytes int64) (replica.Stores, error)
	// Remove deletes a shard whose stores are closed, wholly or not at all.
	Remove(shard int) error
	// Placement returns what SavePlacement has stored, or nil.
	Placement() ([]byte, error)
	SavePlacement([]byte) error
	Close() error
}

// Node is an open one. As a backend it is the cluster's, and closing that closes the node.
type Node struct {
	*router.Router
	cfg      Config
	log      *slog.Logger
	network  *network
	listener net.Listener
	web      *http.Server
	budgets  budgets

	shards    [backend.MaxShards]shard
	placement atomic.Pointer[placement.Placement] // the newest that is known, or nil
	placed    signal                              // raised when that changes
	peers     *directory.Directory                // through which its engines reach other shards

	life         context.Context // ends when the node stops taking part
	end          context.CancelFunc
	left, closed func() error
	background   sync.WaitGroup
	serving      sync.WaitGroup

	gossip
	keeper
	fronts
}

// budgets divides the servers' memory. Those who hold some while they wait for others must not take it from those, or all could
// wait for ever.
type budgets struct {
	// front is half of it: for the gateway, the dashboard, and clients that know of no shards.
	front *quota.Budget
	// alone is the other half, for the only shard's API. With several shards, that is divided into api and peers.
	alone, api, peers *quota.Budget
}

// Open starts a node. It owns the disk if it succeeds.
func Open(disk Disk, cfg Config) (*Node, error) {
	cfg.Engine.OnAlert = host.OneAtATime(cfg.Engine.OnAlert)
	n := &Node{cfg: cfg, log: cfg.Engine.Logger.With("node", cfg.ID)}
	eighth := cfg.Engine.ServerBytes / 8
	n.budgets = budgets{front: quota.New(4 * eighth), alone: quota.New(4 * eighth), api: quota.New(3 * eighth), peers: quota.New(eighth)}
	n.life, n.end = context.WithCancel(context.Background())
	n.left, n.closed = sync.OnceValue(n.leave), sync.OnceValue(n.close)
	n.network = newNetwork(n)
	n.disk = disk
	for id := range n.shards {
		n.shards[id].init(n, id)
	}
	err := n.openMembers()
	if err == nil {
		err = n.listen()
	}
	if err != nil {
		n.end()
		n.network.close()
		return nil, errors.Join(err, n.closeMembers())
	}
	n.peers = directory.New(n.directoryConfig(n.peerClient))
	n.Router = router.New(router.Config{Config: n.directoryConfig(n.ownClient), Clock: cfg.Engine.Clock, Logger: cfg.Engine.Logger})
	n.followPlacement()
	for m := range n.members {
		m.start()
	}
	n.background.Go(n.keep)
	n.background.Go(n.spread)
	n.serving.Go(n.serve)
	return n, nil
}

// members yields those that the node has, by shard.
func (n *Node) members(yield func(*member) bool) {
	for id := range n.shards {
		if m := n.shards[id].member.Load(); m != nil && !yield(m) {
			return
		}
	}
}

func (n *Node) sharded() bool { return n.placement.Load() != nil }

// shardCount returns their number as far as the node knows.
func (n *Node) shardCount() int {
	if p := n.placement.Load(); p != nil {
		return len(p.Shards)
	}
	return 1
}

// address returns where another node is reached, or nothing if only Raft knows. Its own word counts before the placement, which
// cannot follow it while shard 0 has no leader.
func (n *Node) address(id string) string {
	if p := n.placement.Load(); n.cfg.Peers[id] == "" && p != nil && p.Node(id) != nil {
		return cmp.Or(n.newsOf(id).GetAddr(), p.Node(id).Addr)
	}
	return n.cfg.Peers[id]
}

// Leader returns the ID of shard 0's leader as far as the node knows, or nothing.
func (n *Node) Leader() string {
	if m := n.shards[0].member.Load(); m != nil {
		return m.leader()
	}
	return n.shards[0].route.Load().leader
}

// Budget returns the half of the servers' memory that is for the gateway and the dashboard.
func (n *Node) Budget() *quota.Budget { return n.budgets.front }

// stop fails the node for good, unless it is closing.
func (n *Node) stop(cause error) {
	if n.Err() == nil {
		n.log.Error("the node has failed, and stays down", "error", cause)
		n.Fail(cause)
		for m := range n.members {
			m.replica().Fail(cause)
		}
	}
}

func (n *Node) Close() error { return n.closed() }

// Leave is the first half of Close. It ends the node's calls and closes its engines, but its replicas go on following.
func (n *Node) Leave() error { return n.left() }

func (n *Node) leave() error {
	err := n.Router.Close()
	n.end()
	err = errors.Join(err, n.closeStale())
	n.background.Wait()
	n.eachMember(func(m *member) error {
		m.leave()
		return nil
	})
	return err
}

func (n *Node) close() error {
	err := n.Leave()
	n.peers.Close()
	directory.Each(slices.Collect(n.peers.Opened), func(_ int, s backend.Shard) error { return s.Close() }) // They have no consumers but checkers.
	err = errors.Join(err, n.web.Close())
	n.serving.Wait()
	n.network.close()
	return errors.Join(err, n.closeMembers(), n.disk.Close())
}

// eachMember makes a call for all at once.
func (n *Node) eachMember(call func(*member) error) []error {
	return directory.Each(slices.Collect(n.members), func(_ int, m *member) error { return call(m) })
}

func (n *Node) closeMembers() error { return errors.Join(n.eachMember((*member).close)...) }
