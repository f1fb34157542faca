package node

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/rpc/client"
)

// shard is one of the cluster's, as a node sees it: the way to its leader, and the node's member if it has one.
type shard struct {
	node   *Node
	id     int
	member atomic.Pointer[member]
	route  atomic.Pointer[route]
	proxy  *httputil.ReverseProxy
	turn   atomic.Uint64 // chooses among the copies of other nodes

	mu      sync.Mutex
	known   claim // by the member
	rumored claim // by gossip, which counts while the member knows no leader
}

// claim says who leads. It is zero if nobody is known to.
type claim struct {
	leader, addr string
	term         uint64
}

// route is the way to one leader, or to none.
type route struct {
	leader, addr string
	transport    http.RoundTripper
	// abort breaks its requests, which a leader that has been replaced may never answer.
	abort   context.CancelFunc
	changed chan struct{} // closed when the route is replaced
}

func (s *shard) init(n *Node, id int) {
	s.node, s.id = n, id
	s.route.Store(&route{abort: func() {}, changed: make(chan struct{})})
	s.proxy = n.newProxy(toLeader{s})
}

// follow takes the member's word for a change of leader, or of the leader's readiness.
func (s *shard) follow(leader, recorded string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = claim{leader: leader, addr: recorded}
	s.reroute()
}

// hear takes another node's word that it leads.
func (s *shard) hear(c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.term >= s.rumored.term && c != s.rumored {
		s.rumored = c
		s.reroute()
	}
}

func (s *shard) lastHeard() claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rumored
}

// forget drops a claim that has proved wrong, unless a later one has come.
func (s *shard) forget(c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rumored == c {
		s.rumored = claim{}
		s.reroute()
	}
}

// readdress looks the leader's address up again.
func (s *shard) readdress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reroute()
}

// reroute needs the lock.
func (s *shard) reroute() {
	c, old := s.known, s.route.Load()
	if c.leader == "" {
		c = s.rumored
	}
	next := &route{leader: c.leader, addr: cmp.Or(s.node.address(c.leader), c.addr), changed: make(chan struct{})}
	if old.leader == c.leader {
		next.transport, next.abort = old.transport, old.abort
	} else {
		var life context.Context
		life, next.abort = context.WithCancel(s.node.network.life)
		next.transport = s.node.network.transport(life, true)
	}
	s.route.Store(next)
	close(old.changed)
	if old.leader != c.leader {
		old.abort()
	}
}

// leaderWait is how many timeouts a request waits for a leader before it is refused, and tried again by its client.
const leaderWait = 2

// awaitChange reports whether the route was replaced in time.
func (s *shard) awaitChange(ctx context.Context, from *route) bool {
	return await(ctx, from.changed, leaderWait*s.node.cfg.Timeout) && s.route.Load() != from
}

// leading returns nil unless this node leads, and its engine is open.
func (s *shard) leading() *leadership {
	if m := s.member.Load(); m != nil {
		return m.leading()
	}
	return nil
}

// toLeader is an http.RoundTripper that takes a request to a shard's leader.
type toLeader struct{ *shard }

func (s toLeader) RoundTrip(req *http.Request) (*http.Response, error) {
	to := s.route.Load()
	for ; to.leader == ""; to = s.route.Load() {
		if !s.awaitChange(req.Context(), to) {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: s.withCondition(client.ErrNoLeader)}
		}
	}
	return to.transport.RoundTrip(addressed(req, to.addr))
}

// addressed returns a request for a node that is to answer it itself.
func addressed(req *http.Request, addr string) *http.Request {
	url := *req.URL
	url.Scheme, url.Host, url.Path = "http", addr, leaderPath+url.Path
	own := *req
	own.URL, own.Host = &url, ""
	return &own
}

// toCopy is an http.RoundTripper that takes a request to a node which holds a shard: to this one if it does.
type toCopy struct{ *shard }

func (s toCopy) RoundTrip(req *http.Request) (*http.Response, error) {
	n, id := s.node, s.node.cfg.ID
	if p := n.placement.Load(); p != nil && s.id < len(p.Shards) && (s.member.Load() == nil || p.Shards[s.id].Joining == id) {
		holders := slices.DeleteFunc(slices.Clone(p.Shards[s.id].Members), func(id string) bool { return id == p.Shards[s.id].Joining })
		if len(holders) > 0 {
			id = holders[s.turn.Load()%uint64(len(holders))]
		}
	}
	res, err := n.network.pooled.RoundTrip(addressed(req, n.address(id)))
	if req.Context().Err() != context.Canceled && (err != nil || res.StatusCode == http.StatusServiceUnavailable) {
		s.turn.Add(1)
	}
	return res, err
}
