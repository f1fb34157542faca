package cluster

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/guard"
)

// Config configures a node.
type Config struct {
	// ID names the node for good. It has up to 64 letters, digits, dots, dashes and underscores.
	ID string
	// Peers has the host:port of each node by its ID, this one included. The nodes that found a cluster all list the
	// same IDs. One that joins later lists itself and the members.
	Peers map[string]string
	// Token is the secret that all nodes share, and that a caller of remote.Dial presents. It allows every
	// call, and is printable ASCII without spaces. Any address but loopback needs one.
	Token string
	// TLS, if set, is used both to serve and to dial, so it has the node's certificate and the roots that sign the others'.
	TLS *tls.Config
	// Listen is the address to bind, if that is not the node's own in Peers.
	Listen string
	// NonVoter makes the node a replica that no commit waits for, and that never leads.
	NonVoter bool
	// Shards is how many Raft groups share the cluster's topics, up to 64. The default is 1. The cluster has as many as the most
	// that any of its nodes has asked for, and never fewer again.
	Shards int
	// Replicas is how many nodes hold each shard, if there are several shards: 3 or 5. The cluster goes by the most that any of its nodes
	// asks for. If none does, it is 3, or 5 for a cluster that had five voters or more before it got shards.
	Replicas int
	// ElectionTimeout is how long a node goes without a leader's word before it stands for election, give or take. Use
	// the same on all nodes, far above the time of a round trip and a sync. The default is 500 ms, the least 50 ms,
	// and the most a minute.
	ElectionTimeout time.Duration
	// Broker has the usual options, which should be the same on all nodes. Flush and FlushInterval have no effect:
	// what is confirmed is always on the disks of a quorum.
	Broker *mq.Options
}

const minElectionTimeout, maxElectionTimeout = 50 * time.Millisecond, time.Minute

// resolve returns the configuration with its defaults filled in. It leaves to checkNetwork what only a running node needs.
func (c Config) resolve() (Config, error) {
	c.Peers, c.TLS = maps.Clone(c.Peers), c.TLS.Clone()
	c.Broker = cmp.Or(c.Broker, &mq.Options{})
	c.Listen = cmp.Or(c.Listen, c.Peers[c.ID])
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, 500*time.Millisecond)
	switch _, listed := c.Peers[c.ID]; {
	case !listed:
		return c, errs.Invalid("Peers lacks this node's ID, %.70q", c.ID)
	case c.Shards < 0 || c.Shards > backend.MaxShards:
		return c, errs.Invalid("Shards is %d; it must be between 1 and %d", c.Shards, backend.MaxShards)
	case c.Replicas != 0 && c.Replicas != 3 && c.Replicas != 5:
		return c, errs.Invalid("Replicas is %d; it must be 3 or 5", c.Replicas)
	case c.ElectionTimeout < minElectionTimeout || c.ElectionTimeout > maxElectionTimeout:
		return c, errs.Invalid("ElectionTimeout is %v; it must be between %v and %v", c.ElectionTimeout, minElectionTimeout, maxElectionTimeout)
	}
	owners := map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(c.Peers)) {
		addr := c.Peers[id]
		if err := node.CheckPeer(id, addr); err != nil {
			return c, err
		} else if other, taken := owners[addr]; taken {
			return c, errs.Invalid("nodes %q and %q have the same address", other, id)
		}
		owners[addr] = id
	}
	return c, nil
}

func (c Config) checkNetwork() error {
	switch {
	case c.NonVoter && len(c.Peers) == 1:
		return errs.Invalid("a non-voter needs a member in Peers, which it can join")
	case c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil:
		return errs.Invalid("TLS has no certificate")
	case c.Token != "":
		return guard.CheckToken(c.Token)
	}
	// The text alone decides, so that this needs no name server and no later answer of one can change it.
	for _, addr := range append(slices.Sorted(maps.Values(c.Peers)), c.Listen) {
		if host, _, _ := net.SplitHostPort(addr); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return errs.Invalid("%.300q is not a loopback address, so the cluster needs a token", addr)
		}
	}
	return nil
}
