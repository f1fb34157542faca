// Package memnet is an HTTP server and its clients in memory, for tests on virtual time.
package memnet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
)

// URL is that of every server.
const URL = "http://localhost"

// Server takes connections until it is closed.
type Server struct {
	http  *http.Server
	conns chan net.Conn
	gone  chan struct{}
	stop  func()
}

// Serve starts a server.
func Serve(h http.Handler) *Server {
	s := &Server{conns: make(chan net.Conn), gone: make(chan struct{})}
	s.http = &http.Server{Handler: h, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	s.stop = sync.OnceFunc(func() { close(s.gone) })
	go func() { _ = s.http.Serve(listener{s}) }() // it ends with Close
	return s
}

// Close drops every connection, and refuses new ones.
func (s *Server) Close() error {
	s.stop()
	return s.http.Close()
}

// Shutdown is [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }

// Dial suits [http.Transport.DialContext].
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case s.conns <- far:
		return near, nil
	case <-s.gone:
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: errors.New("connection refused")}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type listener struct{ *Server }

func (l listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.gone:
		return nil, net.ErrClosed
	}
}

func (l listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

func (l listener) Close() error {
	l.stop()
	return nil
}
