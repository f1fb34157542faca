package server

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) SetOccupied(ctx context.Context, req *wire.SetOccupiedRequest) (*wire.Nothing, error) {
	own := sessionOf(ctx)
	if own == nil {
		return nil, errNoSession
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	if own.life.Err() != nil {
		return nil, wire.ErrSessionLost
	}
	if req.GetVersion() > own.occupiedVersion {
		own.occupiedVersion = req.GetVersion()
		own.occupy(wire.FromEach[backend.Lane](req.GetLanes()))
	}
	return &wire.Nothing{}, nil
}

// occupy replaces the session's lanes. One that stays is never free in between. The caller holds the lock.
func (s *session) occupy(lanes []backend.Lane) {
	next := make(map[backend.Lane]bool, len(lanes))
	for _, l := range lanes {
		if !s.occupied[l] && !next[l] {
			s.server.backend.Occupy(l)
		}
		next[l] = true
	}
	for l := range s.occupied {
		if !next[l] {
			s.server.backend.Vacate(l)
		}
	}
	s.occupied = next
}
