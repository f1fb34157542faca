// Package server puts a broker's API, dashboard, metrics and health check on one address.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/demo"
	"github.com/pocketmq/mq/internal/rpc/guard"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is how long a stopping server waits for running requests.
	drainTimeout = 10 * time.Second
)

// Config configures a server. Only Logger is required.
type Config struct {
	Token        string
	TLS          *tls.Config
	AllowedHosts []string
	// ReadOnly applies to the API, and DashboardWrites to the dashboard.
	ReadOnly, DashboardWrites bool
	// Demo fills the broker with made-up traffic.
	Demo bool
	// NodeID is the metrics' label node_id, in a cluster.
	NodeID string
	Logger *slog.Logger
}

// Server is an address that has been bound.
type Server struct {
	cfg      Config
	listener net.Listener
}

// Listen binds an address. Without a token, it refuses one that other machines could reach, before binding it.
func Listen(address string, cfg Config) (*Server, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: --listen needs HOST:PORT: %w", mq.ErrInvalid, err)
	}
	if !addr.IP.IsLoopback() && cfg.Token == "" {
		return nil, fmt.Errorf("%w: %q is not a loopback address, so it needs a token: give --token-file, --token or POCKETMQ_TOKEN", mq.ErrInvalid, address)
	} else if !addr.IP.IsLoopback() && cfg.TLS == nil {
		cfg.Logger.Warn("without --tls-cert, the token and the messages cross the network unencrypted")
	}
	network := "tcp"
	if addr.IP.To4() != nil {
		network = "tcp4" // or 0.0.0.0 would take IPv6 too
	}
	listener, err := net.ListenTCP(network, addr)
	if err != nil {
		return nil, err
	}
	return &Server{cfg, listener}, nil
}

// URL returns the address that was bound, with its scheme.
func (s *Server) URL() string {
	if s.cfg.TLS != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Close releases the address of a server that is not serving.
func (s *Server) Close() error { return s.listener.Close() }

// Serve serves b until ctx ends or b fails, which is an error, and lets running requests finish. It leaves b open.
func (s *Server) Serve(ctx context.Context, b *mq.Broker) error {
	handler, err := NewHandler(b, s.cfg)
	if err != nil {
		return err
	}
	var unused unusedConns
	web := &http.Server{
		Handler: handler, TLSConfig: s.cfg.TLS, ConnState: unused.track,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, HTTP2: guard.HTTP2(),
		ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelWarn),
	}
	web.RegisterOnShutdown(unused.close)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running sync.WaitGroup
	ended := make(chan error, 2)
	running.Go(func() {
		if s.cfg.TLS != nil {
			ended <- web.ServeTLS(s.listener, "", "")
		} else {
			ended <- web.Serve(s.listener)
		}
	})
	if s.cfg.Demo {
		running.Go(func() {
			if err := demo.Run(ctx, b); err != nil && ctx.Err() == nil {
				s.cfg.Logger.Warn("the demo's traffic has stopped", "error", err)
			}
		})
	}
	select {
	case <-ctx.Done():
	case <-b.Done():
	case err = <-ended:
	}
	stop()
	s.cfg.Logger.Info("stopping")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if web.Shutdown(drain) != nil {
		s.cfg.Logger.Warn("cutting off requests that are still running", "after", drainTimeout)
		_ = web.Close()
	}
	running.Wait()
	if failure := b.Err(); failure != nil {
		err = cmp.Or(err, fmt.Errorf("%w: the broker has failed: %w", mq.ErrUnavailable, failure))
	}
	return err
}

// unusedConns holds the connections that have yet to send a request. Browsers and Go clients open spare
// ones, for which Shutdown would wait five seconds.
type unusedConns struct{ conns sync.Map }

func (u *unusedConns) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		u.conns.Store(conn, nil)
	} else {
		u.conns.Delete(conn)
	}
}

func (u *unusedConns) close() {
	for conn := range u.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}
