package node

import (
	"net/http"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/router"
)

// staleFront is a router over copies, and its server. Both are nil until they are asked for.
type staleFront struct {
	mu     sync.Mutex
	router *router.Router
	api    http.Handler
}

// Stale returns a backend that reads the node's own copies, and another node's of a shard that it lacks. Closing it does nothing.
func (n *Node) Stale() backend.Backend {
	r, _ := n.openStale()
	return borrowed{r}
}

type borrowed struct{ backend.Backend }

func (borrowed) Close() error { return nil }

func (n *Node) openStale() (*router.Router, http.Handler) {
	s := &n.stale
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.router == nil {
		cfg := n.directoryConfig(n.staleClient)
		cfg.Stale = true
		s.router = router.New(router.Config{Config: cfg, Clock: n.cfg.Engine.Clock, Logger: n.log, Node: n.cfg.ID})
		s.api = server.New(s.router, server.Config{Pulse: n.cfg.Pulse, Sessionless: true, Budget: n.budgets.front})
		if n.life.Err() != nil {
			_ = s.router.Close() // It has no consumer that could fail to close.
		}
	}
	return s.router, s.api
}

// raiseStale passes on news of the number of shards.
func (n *Node) raiseStale(shards int) {
	n.stale.mu.Lock()
	defer n.stale.mu.Unlock()
	if n.stale.router != nil {
		n.stale.router.Raise(shards)
	}
}

func (n *Node) closeStale() error {
	n.stale.mu.Lock()
	defer n.stale.mu.Unlock()
	if n.stale.router == nil {
		return nil
	}
	return n.stale.router.Close()
}

func (n *Node) serveStale(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(wire.ShardHeader) == "" && n.sharded() {
		_, api := n.openStale()
		api.ServeHTTP(w, r)
	} else if m, err := n.memberIn(r.Header); err != nil {
		server.Refuse(w, r, err)
	} else {
		m.serveView(w, r)
	}
}
