package node

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/rpc/client"
)

// router knows the way to the leader.
type router struct {
	route      atomic.Pointer[route]
	leadership atomic.Pointer[leadership] // see leading
	rerouting  sync.Mutex
	// leaderWait is how long a request waits for a leader before it is refused, and tried again by its client.
	leaderWait time.Duration
}

// route is the way to one leader, or to none.
type route struct {
	leader, addr string
	transport    http.RoundTripper
	// abort breaks its requests, which a leader that has been replaced may never answer.
	abort   context.CancelFunc
	changed chan struct{} // closed when the route is replaced
}

// reroute follows a change of leader, or of the leader's readiness.
func (n *Node) reroute(leader, recorded string) {
	n.rerouting.Lock()
	defer n.rerouting.Unlock()
	old := n.route.Load()
	next := &route{leader: leader, addr: cmp.Or(n.cfg.Peers[leader], recorded), changed: make(chan struct{})}
	if old != nil && old.leader == leader {
		next.transport, next.abort = old.transport, old.abort
	} else {
		var life context.Context
		life, next.abort = context.WithCancel(n.network.life)
		next.transport = n.network.transport(life, true)
	}
	n.route.Store(next)
	if old == nil {
		return
	}
	close(old.changed)
	if old.leader != leader {
		old.abort()
	}
}

// awaitChange reports whether the route was replaced in time.
func (r *router) awaitChange(ctx context.Context, from *route) bool {
	select {
	case <-from.changed:
		return true
	case <-time.After(r.leaderWait):
	case <-ctx.Done():
	}
	return false
}

// leading returns nil unless this node leads, and its engine is open.
func (r *router) leading() *leadership {
	if leadership := r.leadership.Load(); leadership != nil && leadership.replica.Err() == nil {
		return leadership
	}
	return nil
}

// toLeader is an http.RoundTripper that takes a request to the leader.
type toLeader struct{ *Node }

func (r toLeader) RoundTrip(req *http.Request) (*http.Response, error) {
	to := r.route.Load()
	for ; to.leader == ""; to = r.route.Load() {
		if !r.awaitChange(req.Context(), to) {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: r.withCondition(client.ErrNoLeader)}
		}
	}
	url := *req.URL
	url.Scheme, url.Host, url.Path = "http", to.addr, leaderPath+url.Path
	own := *req
	own.URL, own.Host = &url, ""
	return to.transport.RoundTrip(&own)
}
