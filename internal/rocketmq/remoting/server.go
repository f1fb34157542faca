// Package remoting speaks the remoting protocol of RocketMQ's 4.x clients, as name server and broker at once.
//
// All that outlasts a connection lies in the broker, which several gateways may share.
package remoting

import (
	"context"
	"net"
	"sync"

	"github.com/pocketmq/mq/internal/rocketmq"
)

// Server serves the connections that it is given.
type Server struct {
	host *rocketmq.Host
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex // orders a new connection and the end of life
	serving sync.WaitGroup
}

// New returns a server for a host.
func New(host *rocketmq.Host) *Server {
	s := &Server{host: host}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// ServeConn takes over a connection, from which TLS has been stripped. It may return before that ends.
func (s *Server) ServeConn(socket net.Conn) {
	s.mu.Lock()
	open := s.life.Err() == nil
	if open {
		s.serving.Go(newConn(s.life, s.host, socket).serve)
	}
	s.mu.Unlock()
	if !open {
		_ = socket.Close()
	}
}

// Close drops all connections, and returns once their consumers are closed and no goroutine is left.
func (s *Server) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.serving.Wait()
	return nil
}
