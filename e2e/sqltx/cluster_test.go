package sqltx_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/e2e/internal/databases"
)

func TestClusterLosesItsLeaderBeforeTheVerdict(t *testing.T) {
	t.Parallel()
	r := newRig(t, databases.SQLite(t))
	peers, nodes := map[string]string{}, map[string]*cluster.Node{}
	var listeners []net.Listener
	for _, id := range []string{"a", "b", "c"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		peers[id], listeners = l.Addr().String(), append(listeners, l)
	}
	for _, l := range listeners {
		require.NoError(t, l.Close())
	}
	for id := range peers {
		n, err := cluster.Open(t.TempDir(), cluster.Config{ID: id, Peers: peers, Broker: &mq.Options{Logger: quiet, MemoryBytes: 8 << 20}})
		require.NoError(t, err)
		t.Cleanup(func() { _ = n.Close() })
		nodes[id] = n
	}
	for _, n := range nodes {
		require.Eventually(t, func() bool { return n.Leader() != "" }, patience, pollInterval)
	}
	leader := nodes[nodes["a"].Leader()]
	follower := nodes["a"]
	if follower == leader {
		follower = nodes["b"]
	}

	var failedOver atomic.Bool
	p := r.watchedProducer(follower.Broker(), func(s step) error {
		if s == afterCommit && !failedOver.Swap(true) {
			assert.NoError(t, leader.Close())
		}
		return nil
	})
	require.NoError(t, errors.Join(r.place(p), r.place(p)))
	require.NoError(t, p.Close())
	r.leaveUndecided(follower.Broker())
	r.producer(follower.Broker())
	r.requireOrders(follower.Broker(), 3)
	r.awaitRows(0)
}
