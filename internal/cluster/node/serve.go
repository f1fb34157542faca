package node

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// leaderPath starts the paths at which a node answers only by itself, so that no request goes round in a circle.
const leaderPath = "/leader"

// fronts serves the clients that name no shard, although the cluster has several.
type fronts struct {
	routing func() http.Handler
	stale   staleFront
}

func (n *Node) quietLog() *log.Logger { return slog.NewLogLogger(n.log.Handler(), slog.LevelDebug) }

// listen binds the node's address, at which serve then offers Raft, the nodes' own calls and the network API.
func (n *Node) listen() error {
	n.routing = sync.OnceValue(func() http.Handler {
		return server.New(n.Router, server.Config{Pulse: n.cfg.Pulse, Budget: n.budgets.front, Shards: n.shardCount})
	})
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+raftPath, n.serveRaft)
	mux.Handle(wire.NewClusterHandler(service{n}, wire.ServerCodecs()))
	mux.Handle(leaderPath+"/", server.Mount(n.byShard((*shard).serveAsLeader)))
	mux.Handle("/", server.Mount(n.Front()))
	h, err := server.Guard(mux, n.cfg.Token, nil)
	if err != nil {
		return err
	}
	n.web = &http.Server{Handler: h, ErrorLog: n.quietLog(), MaxHeaderBytes: 64 << 10, BaseContext: func(net.Listener) context.Context { return n.network.life }}
	if n.cfg.Pulse > 0 {
		n.web.ReadHeaderTimeout, n.web.IdleTimeout = 10*time.Second, 2*time.Minute
	}
	n.listener, err = n.cfg.Listen()
	return err
}

func (n *Node) serve() {
	listener := n.listener
	if n.cfg.TLS != nil {
		config := n.cfg.TLS.Clone()
		config.NextProtos = []string{"http/1.1"}
		listener = tls.NewListener(listener, config)
	}
	if err := n.web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		n.stop(fmt.Errorf("%w: the node has failed: %w", errs.ErrUnavailable, err))
	}
}

// Front serves the network API. It passes calls on to their shards' leaders, unless they ask for a stale answer.
func (n *Node) Front() http.Handler { return n.byShard((*shard).serve) }

// shardIn returns the shard that a request names, or shard 0.
func (n *Node) shardIn(header http.Header) (*shard, error) {
	text := header.Get(wire.ShardHeader)
	if text == "" {
		return &n.shards[0], nil
	}
	id, err := strconv.Atoi(text)
	if err != nil || id < 0 || id >= backend.MaxShards {
		return nil, errs.Invalid("there is no shard %.20q", text)
	}
	return &n.shards[id], nil
}

// byShard takes a request to its shard, or to a router if it names none of several.
func (n *Node) byShard(serve func(*shard, http.ResponseWriter, *http.Request)) http.Handler {
	stale := server.ReadOnly(http.HandlerFunc(n.serveStale), "a replica's own copy can only be read")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch s, err := n.shardIn(r.Header); {
		case err != nil:
			server.Refuse(w, r, err)
		case r.Header.Get(wire.StaleHeader) != "":
			stale.ServeHTTP(w, r)
		case r.Header.Get(wire.ShardHeader) == "" && n.sharded():
			n.routing().ServeHTTP(w, r)
		default:
			serve(s, w, r)
		}
	})
}

func (s *shard) serve(w http.ResponseWriter, r *http.Request) {
	switch leadership := s.leading(); {
	case leadership != nil:
		leadership.api.ServeHTTP(w, r)
	case r.URL.Path == wire.BrokerSendStreamProcedure && http.NewResponseController(w).EnableFullDuplex() != nil:
		server.Refuse(w, r, errs.Invalid("the server cannot pass a stream on"))
	case r.URL.Path == wire.BrokerHelloProcedure && s.node.sharded() && s.node.mayGoStraight(r):
		r = r.Clone(r.Context())
		r.Header.Set(wire.LeaderHeader, s.route.Load().addr)
		fallthrough
	default:
		s.proxy.ServeHTTP(w, r)
	}
}

// mayGoStraight reports whether a client could do at a leader's own address just what it can do here.
func (n *Node) mayGoStraight(r *http.Request) bool {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return !server.IsReadOnly(r) && subtle.ConstantTimeCompare([]byte(token), []byte(n.cfg.Token)) == 1
}

func (n *Node) newProxy(transport http.RoundTripper) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Transport: transport, Rewrite: rewrite, FlushInterval: -1, ErrorHandler: proxyError, ErrorLog: n.quietLog()}
}

// rewrite leaves the address to the transport.
func rewrite(r *httputil.ProxyRequest) {
	r.Out.Header.Set(wire.ForwardedHeader, "1")
	r.Out.Header.Del("Origin") // this node has checked it, against its own name
	r.Out.Header.Del("Sec-Fetch-Site")
}

// proxyError tells the client whether its request can have reached the leader.
func proxyError(w http.ResponseWriter, r *http.Request, err error) {
	if op, _ := errors.AsType[*net.OpError](err); op != nil && op.Op == "dial" {
		server.Refuse(w, r, fmt.Errorf("%w: %w: %w", errs.ErrUnavailable, wire.ErrSessionLost, op.Err))
	} else {
		server.Refuse(w, r, fmt.Errorf("%w: %w: the connection to the leader broke", errs.ErrOutcomeUnknown, wire.ErrSessionLost))
	}
}

// serveAsLeader gives a node that has just been elected the time to open its engine.
func (s *shard) serveAsLeader(w http.ResponseWriter, r *http.Request) {
	m, id := s.member.Load(), s.node.cfg.ID
	for route := s.route.Load(); m != nil && m.life.Err() == nil && m.leading() == nil && m.leader() == id; route = s.route.Load() {
		if !s.awaitChange(r.Context(), route) {
			break
		}
	}
	if leadership := s.leading(); leadership != nil {
		leadership.api.ServeHTTP(w, r)
	} else {
		server.Refuse(w, r, fmt.Errorf("%w: %w: node %q does not lead", errs.ErrUnavailable, wire.ErrSessionLost, id))
	}
}
