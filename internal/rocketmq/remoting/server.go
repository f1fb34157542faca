// Package remoting speaks the remoting protocol of RocketMQ's classic clients and of mqadmin, as name server and broker
// at once.
//
// Invariants:
//   - All that outlasts a connection lies in the broker, which several gateways may share.
//   - One goroutine reads a connection's requests and serves them in order. Only pulls are answered apart from it.
//   - A request's body is kept only if its access key is known, and within the memory budget.
package remoting

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rocketmq"
)

// Server is what the connections of one gateway share.
type Server struct {
	host       *rocketmq.Host
	rates      rateSampler
	inflations chan struct{} // a semaphore

	mu      sync.Mutex
	clients map[*conn]clientInfo // those that have sent a heartbeat
}

// New returns a server without connections.
func New(host *rocketmq.Host) *Server {
	return &Server{host: host, inflations: make(chan struct{}, maxInflations), clients: map[*conn]clientInfo{}}
}

// Serve serves a connection, from which TLS has been stripped, until that or life ends. It returns once the connection and
// its consumers are closed, and no goroutine is left.
func (s *Server) Serve(life context.Context, socket net.Conn) {
	c := &conn{
		server: s, host: s.host, socket: socket, address: cmp.Or(s.host.Advertised(socket.LocalAddr()), socket.LocalAddr().String()),
		groups: map[string]*membership{}, producers: map[string]func(){}, account: s.host.Budget.Open(answerWeight),
		pulls: make(chan struct{}, maxPulls), fetchSlots: make(chan struct{}, maxFetches), writing: make(chan struct{}, 1),
	}
	c.storeHost = parseHost(c.address)
	c.life, c.end = context.WithCancel(life)
	c.tasks.Go(func() {
		<-c.life.Done()
		if c.hasPulled.Load() {
			time.Sleep(drainTime)
		}
		_ = c.socket.Close()
	})
	if err := c.readRequests(); errors.Is(err, errMalformed) {
		c.host.Logger.Warn("dropped a RocketMQ client", "client", c.socket.RemoteAddr().String(), "error", err)
	}
	c.hasPulled.Store(false)
	c.end()
	s.removeClient(c)
	for group := range c.groups {
		c.leave(group)
	}
	for group := range c.producers {
		c.stopChecking(group)
	}
	c.tasks.Wait()
}

func (s *Server) setClient(c *conn, info clientInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[c] = info
}

func (s *Server) removeClient(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
}

// listClients is sorted by client ID.
func (s *Server) listClients() []clientInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.clients), func(a, b clientInfo) int { return cmp.Compare(a.ID, b.ID) })
}
