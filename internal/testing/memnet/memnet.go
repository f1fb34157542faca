// Package memnet is an HTTP server and its clients in memory, and a network of hosts, for tests on virtual time.
package memnet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/pocketmq/mq/internal/rpc/conns"
)

// URL is that of every server.
const URL = "http://localhost"

// Server takes connections until it is closed.
type Server struct {
	http     *http.Server
	listener *conns.Listener
}

// Serve starts a server.
func Serve(h http.Handler) *Server {
	s := &Server{&http.Server{Handler: h, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}, conns.NewListener("localhost")}
	go func() { _ = s.http.Serve(s.listener) }() // it ends with Close
	return s
}

// Close drops every connection, and refuses new ones.
func (s *Server) Close() error { return errors.Join(s.listener.Close(), s.http.Close()) }

// Shutdown is [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }

// Dial suits [http.Transport.DialContext].
func (s *Server) Dial(context.Context, string, string) (net.Conn, error) { return Connect(s.listener) }

// Connect returns the near end of a new connection to a listener.
func Connect(l *conns.Listener) (net.Conn, error) {
	near, far := net.Pipe()
	if !l.Offer(far) {
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: errors.New("connection refused")}
	}
	return near, nil
}
