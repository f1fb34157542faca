// Package node is a member of a cluster. It runs the engine on its replica while it leads, and its broker is a client of
// whichever member does. So a failover is to that broker what a server's restart is to a dialled one.
//
// Invariants:
//   - The engine is open only while the replica leads, and an answer leaves it only if a quorum has followed recently.
//   - A request is passed on at most once, since the paths under leaderPath never pass one on.
//   - A replica that has failed is never used again. The listener and the broker outlive it.
//   - An empty node founds a cluster only if all of its peers have answered, and are empty too.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/rpc/client"
)

// Config is what a node is given. Package cluster documents the first fields.
type Config struct {
	ID       string
	Peers    map[string]string
	Token    string
	TLS      *tls.Config
	NonVoter bool
	Timeout  time.Duration
	RetryFor time.Duration

	TrimBytes int64
	Pulse     time.Duration
	// HandOver makes a leader that closes pass its leadership on.
	HandOver bool
	// AlwaysStream is as in client.Config.
	AlwaysStream bool
	Engine       engine.Config
	// Listener has the node's address, and Dial reaches the others'. Neither knows of TLS.
	Listener net.Listener
	Dial     func(ctx context.Context, addr string) (net.Conn, error)
}

// Node is an open member. As a backend it is the cluster's, and closing that closes the node.
type Node struct {
	*client.Client
	cfg     Config
	log     *slog.Logger
	current atomic.Pointer[replica.Replica] // which may have failed
	network *network
	web     *http.Server
	front   http.Handler
	budget  *quota.Budget // of the network API
	removed atomic.Bool   // the leader has said so

	leaderless  atomic.Pointer[condition] // why the node has no leader, as of the last look
	joinFailure atomic.Pointer[string]    // why the node could not found or join a cluster at its last try

	life       context.Context // ends when the node stops taking part
	end        context.CancelFunc
	closed     func() error
	background sync.WaitGroup
	serving    sync.WaitGroup

	router
	views
	staleMu sync.Mutex
	stale   *client.Client // nil until it is asked for
}

// Open starts a node. It owns the stores and the listener if it succeeds.
func Open(stores replica.Stores, cfg Config) (*Node, error) {
	n := &Node{cfg: cfg, log: cfg.Engine.Logger.With("node", cfg.ID)}
	n.budget = quota.New(cfg.Engine.ServerBytes / 2)
	n.network = newNetwork(n)
	if err := n.checkSingleBroker(stores.State); err != nil {
		return nil, err
	}
	r, err := replica.Open(stores, replica.Config{
		ID: cfg.ID, Addr: cfg.Peers[cfg.ID], Timeout: cfg.Timeout, Network: n.network, Logger: n.log,
		TrimBytes: cfg.TrimBytes, BufferBytes: cfg.Engine.CacheBytes / 2, MinFreeBytes: cfg.Engine.MinFreeBytes,
	})
	if err != nil {
		return nil, err
	}
	n.current.Store(r)
	n.life, n.end = context.WithCancel(context.Background())
	n.closed = sync.OnceValue(n.close)
	n.leaderWait = 2 * cfg.Timeout
	n.reroute("", "")
	n.Client = n.newClient(toLeader{n}, false)
	if err := n.listen(); err != nil {
		return nil, errors.Join(err, n.Client.Close(), r.Close())
	}
	n.background.Go(n.run)
	return n, nil
}

func (n *Node) replica() *replica.Replica { return n.current.Load() }

// sleep reports whether d has passed before ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *Node) newClient(transport http.RoundTripper, stale bool) *client.Client {
	return client.New(client.Config{
		URLs: []string{"http://" + n.cfg.Peers[n.cfg.ID]}, HTTP: httpClient{transport}, Stale: stale, RetryFor: n.cfg.RetryFor,
		AlwaysStream: n.cfg.AlwaysStream,
		Logger:       slog.New(slog.DiscardHandler), Closed: func() {}, // the node reports its leader itself
	})
}

type httpClient struct{ http.RoundTripper }

func (t httpClient) Do(r *http.Request) (*http.Response, error) { return t.RoundTrip(r) }

// Leader returns the leader's ID as far as the node knows, or nothing.
func (n *Node) Leader() string {
	id, _ := n.replica().Leader()
	return id
}

// Front serves the network API. It passes calls on to the leader, unless they ask for a stale answer.
func (n *Node) Front() http.Handler { return n.front }

// NewBudget returns the half of the servers' memory that is for the gateway and the dashboard. They are clients of the
// network API, which would wait for ever for memory that they hold, so it has the other half to itself.
func (n *Node) NewBudget() *quota.Budget { return quota.New(n.cfg.Engine.ServerBytes / 2) }

// Stale returns a backend that reads the node's own copy. Closing it does nothing.
func (n *Node) Stale() backend.Backend {
	n.staleMu.Lock()
	defer n.staleMu.Unlock()
	if n.stale == nil {
		n.stale = n.newClient(n.network.pooled, true)
		if n.life.Err() != nil {
			_ = n.stale.Close() // it has no consumer that could fail to close
		}
	}
	return borrowed{n.stale}
}

type borrowed struct{ backend.Backend }

func (borrowed) Close() error { return nil }

func (n *Node) Close() error { return n.closed() }

func (n *Node) close() error {
	err := n.Client.Close()
	n.end()
	n.staleMu.Lock()
	if n.stale != nil {
		err = errors.Join(err, n.stale.Close())
	}
	n.staleMu.Unlock()
	n.background.Wait()
	if n.cfg.HandOver {
		n.replica().HandOver()
	}
	err = errors.Join(err, n.web.Close())
	n.serving.Wait()
	n.network.close()
	n.closeViews()
	return errors.Join(err, n.replica().Close())
}
