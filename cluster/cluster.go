// Package cluster replicates a broker on several machines, with hashicorp/raft. What a call has confirmed survives the
// loss of any minority of them.
//
// One node leads, and carries all writes. With [Config.Shards] there are several leaders, each for a part of the topics and
// with a part of the nodes. Each node's broker takes every call, and goes on by itself after a failover.
// Each node's address also serves the network API, for remote.Dial.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/disk"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

const (
	// trimBytes of the Raft log gather between two trims, and as much again stays for nodes that are behind.
	trimBytes = 64 << 20
	retryFor  = 15 * time.Second
)

// Node is a member of a cluster.
type Node struct {
	node   *node.Node
	parts  bridge.Parts
	broker *mq.Broker
}

// Open starts the node whose data is in dir, and returns without waiting for a quorum.
//
// A node with a missing or empty dir joins the cluster that its peers have, or founds one with them once all have answered.
// A single broker's directory becomes the first member of a new cluster, for good: open that node before the others.
func Open(dir string, cfg Config) (*Node, error) {
	n, err := open(dir, cfg)
	return n, during("open", err)
}

func open(dir string, cfg Config) (*Node, error) {
	cfg, err := cfg.resolve()
	err = cmp.Or(err, cfg.checkNetwork())
	if err != nil {
		return nil, err
	}
	hooks := bridge.Get[mq.Broker, mq.Options]()
	engine, err := hooks.Configure(cfg.Broker)
	if err != nil {
		return nil, err
	}
	engine.Confirm = storage.Synced
	engine.Replicated = true
	engine.ReclaimTime = max(cfg.ElectionTimeout, 400*time.Millisecond)
	d, err := disk.Open(dir, engine.Logger, cfg.Broker.WaitForLock)
	if err != nil {
		return nil, adviseEmptying(err)
	}
	n, err := node.Open(d, node.Config{
		ID: cfg.ID, Peers: cfg.Peers, Token: cfg.Token, TLS: cfg.TLS, NonVoter: cfg.NonVoter, Shards: cfg.Shards, Replicas: cfg.Replicas,
		Timeout: cfg.ElectionTimeout, RetryFor: max(retryFor, 10*cfg.ElectionTimeout), TrimBytes: trimBytes, Pulse: wire.Pulse, HandOver: true, Engine: engine,
		Listen: func() (net.Listener, error) { return net.Listen("tcp", cfg.Listen) },
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
	})
	if err != nil {
		return nil, errors.Join(adviseEmptying(err), d.Close())
	}
	parts := bridge.Parts{Backend: n, Clock: engine.Clock, Logger: engine.Logger, Front: n.Front(), Health: n.Health, Budget: n.Budget(), Remote: true}
	return &Node{n, parts, hooks.Assemble(parts)}, nil
}

func adviseEmptying(err error) error {
	if errors.Is(err, mq.ErrCorrupt) {
		return fmt.Errorf("%w; but if the other nodes have a quorum, just start this one with an empty directory", err)
	}
	return err
}

// Broker returns the cluster's broker. While there is no leader, a call waits for up to 15 s, or ten times
// the ElectionTimeout if that is longer, and then returns [mq.ErrUnavailable] or [mq.ErrOutcomeUnknown]; running
// consumers and checkers wait for as long as it takes. If this node's disk fails or hangs, the node reopens
// its store by itself, and the broker goes on through the others. It fails only if the stored data is damaged or of a
// newer release. Closing it closes the node.
func (n *Node) Broker() *mq.Broker { return n.broker }

// StaleBroker returns a broker that browses and looks up in this node's own copy, which may be behind, and needs no
// leader. Its records and statistics are marked as stale, and calls that would change something get [mq.ErrDenied].
// For a shard that the node does not hold, it reads the copy of one that does. It ends with the node.
func (n *Node) StaleBroker() *mq.Broker {
	parts := n.parts
	parts.Backend, parts.Front = n.node.Stale(), nil
	return bridge.Get[mq.Broker, mq.Options]().Assemble(parts)
}

// Leader returns the leader's ID as far as this node knows, or "" while there is none. With several shards, it is that of shard 0.
func (n *Node) Leader() (id string) { return n.node.Leader() }

// Close stops the node, which stays a member. A leader hands over first. Repeating it is harmless.
func (n *Node) Close() error { return n.broker.Close() }

// Remove takes a node out of the cluster that b belongs to, which may be dialled. It returns [mq.ErrConflict] if the
// others would have no quorum. To join again, the node needs an empty directory.
//
// With several shards, it returns once the node's have moved to others. If ctx ends before that, they go on moving.
func Remove(ctx context.Context, b *mq.Broker, id string) error {
	switch {
	case ctx == nil:
		return during("remove", errs.Invalid("the context is nil"))
	case b == nil:
		return during("remove", errs.Invalid("the broker is nil"))
	}
	return during("remove", bridge.Get[mq.Broker, mq.Options]().PartsOf(b).Backend.RemoveMember(ctx, id))
}

func during(op string, err error) error { return errs.During("cluster", op, err) }
