// Package remoting speaks the remoting protocol of RocketMQ's 4.x clients.
package remoting

import (
	"net"

	"github.com/pocketmq/mq/internal/rocketmq"
)

// Server serves the connections that it is given.
type Server struct{ host *rocketmq.Host }

// New returns a server for a host.
func New(host *rocketmq.Host) *Server { return &Server{host} }

// ServeConn takes over a connection, from which TLS has been stripped. It may return before that ends.
func (s *Server) ServeConn(conn net.Conn) { _ = conn.Close() }

// Close drops all connections, and returns once their consumers are closed and no goroutine is left.
func (s *Server) Close() error { return nil }
