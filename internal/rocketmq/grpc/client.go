package grpc

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

const (
	maxClients = 1 << 16
	maxTopics  = 1 << 10 // that one client consumes, or answers checks for
	// idleTime is how long a client is kept without a call or a Telemetry stream. It is three heartbeats.
	idleTime = 30 * time.Second
)

// client is a producer or consumer of an application. Its first call of any kind makes it.
type client struct {
	server *Server
	id     string

	// The server's lock guards these.
	calls int
	since time.Time // when the last call ended
	idle  *time.Timer
	links map[string]bool // by address, the connections on which it has polled for pushes without a session

	mu        sync.Mutex
	ended     bool
	poll      *time.Duration // from its settings
	sessions  []*session
	consumers map[consumerKey]*consumer
	// topics is those that it sends to. While it has a session, each has the function that stops its checks.
	topics map[string]func()
}

var clientID = regexp.MustCompile(`^\P{Cc}+$`)

// enter begins a call, which leave ends.
func (s *Server) enter(id string) (*client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clients[id]
	switch {
	case c != nil:
	case len(id) > 255 || !clientID.MatchString(id):
		return nil, refuse(pb.Code_CLIENT_ID_REQUIRED, "the header x-mq-client-id needs 1 to 255 bytes of text")
	case len(s.clients) >= maxClients:
		return nil, refuse(pb.Code_TOO_MANY_REQUESTS, "the gateway has %d clients, which is the limit", maxClients)
	default:
		c = &client{server: s, id: id, links: map[string]bool{}, consumers: map[consumerKey]*consumer{}, topics: map[string]func(){}}
		c.idle = time.AfterFunc(idleTime, func() { s.run(c.expire) })
		s.clients[id] = c
	}
	c.calls++
	return c, nil
}

func (s *Server) leave(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.calls--
	if c.calls == 0 {
		c.since = time.Now()
		c.idle.Reset(idleTime)
	}
}

// expire forgets the client, unless it has called in the meantime.
func (c *client) expire() {
	s := c.server
	s.mu.Lock()
	gone := c.calls == 0 && time.Since(c.since) >= idleTime && s.clients[c.id] == c
	if gone {
		delete(s.clients, c.id)
	}
	s.mu.Unlock()
	if gone {
		_ = c.end(s.host.AbandonConsumer) // fails only if the broker has
	}
}

// end stops the client's checks and consumers for good.
func (c *client) end(endConsumer func(backend.ConsumerID) error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.syncChecks()
	for _, con := range c.consumers {
		err = errors.Join(err, endConsumer(con.id))
	}
	clear(c.consumers)
	return err
}

// heartbeat has nothing to do, since any call keeps a client.
func heartbeat(context.Context, *client, *pb.Ignored) *pb.Reply {
	return &pb.Reply{Status: status(nil)}
}

func notifyTermination(_ context.Context, c *client, _ *pb.Ignored) *pb.Reply {
	return &pb.Reply{Status: status(c.end(c.server.host.CloseConsumer))}
}
