package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// leaderPath starts the paths at which a node answers only as the leader, so that no request goes round in a circle.
const leaderPath = "/leader"

// listen serves Raft, the members' calls and the network API on the node's address.
func (n *Node) listen() error {
	quiet := slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)
	proxy := &httputil.ReverseProxy{Transport: toLeader{n}, Rewrite: n.rewrite, FlushInterval: -1, ErrorHandler: proxyError, ErrorLog: quiet}
	stale := server.ReadOnly(http.HandlerFunc(n.serveStale), "a replica's own copy can only be read")
	n.front = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch leadership := n.leading(); {
		case r.Header.Get(wire.StaleHeader) != "":
			stale.ServeHTTP(w, r)
		case leadership != nil:
			leadership.api.ServeHTTP(w, r)
		case r.URL.Path == wire.BrokerSendStreamProcedure && http.NewResponseController(w).EnableFullDuplex() != nil:
			server.Refuse(w, r, errs.Invalid("the server cannot pass a stream on"))
		default:
			proxy.ServeHTTP(w, r)
		}
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+raftPath, n.serveRaft)
	mux.Handle(wire.NewClusterHandler(members{n}, wire.ServerCodecs()))
	mux.Handle(leaderPath+"/", server.Mount(http.HandlerFunc(n.serveAsLeader)))
	mux.Handle("/", server.Mount(n.front))
	h, err := server.Guard(mux, n.cfg.Token, nil)
	if err != nil {
		return err
	}
	n.web = &http.Server{Handler: h, ErrorLog: quiet, MaxHeaderBytes: 64 << 10, BaseContext: func(net.Listener) context.Context { return n.network.life }}
	if n.cfg.Pulse > 0 {
		n.web.ReadHeaderTimeout, n.web.IdleTimeout = 10*time.Second, 2*time.Minute
	}
	listener := n.cfg.Listener
	if n.cfg.TLS != nil {
		config := n.cfg.TLS.Clone()
		config.NextProtos = []string{"http/1.1"}
		listener = tls.NewListener(listener, config)
	}
	n.serving.Go(func() {
		if err := n.web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.stop(fmt.Errorf("%w: the node has failed: %w", errs.ErrUnavailable, err))
		}
	})
	return nil
}

// rewrite leaves the address to the router.
func (n *Node) rewrite(r *httputil.ProxyRequest) {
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
func (n *Node) serveAsLeader(w http.ResponseWriter, r *http.Request) {
	for route := n.route.Load(); n.leading() == nil && n.Leader() == n.cfg.ID; route = n.route.Load() {
		if !n.awaitChange(r.Context(), route) {
			break
		}
	}
	if leadership := n.leading(); leadership != nil {
		leadership.api.ServeHTTP(w, r)
	} else {
		server.Refuse(w, r, fmt.Errorf("%w: %w: node %q does not lead", errs.ErrUnavailable, wire.ErrSessionLost, n.cfg.ID))
	}
}
