package server

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// endings lists a session's calls that have ended after being pending, until the client has heard of them. So a client
// with many calls that wait keeps one request open for all. The session's lock guards it.
type endings struct {
	bySlot  map[uint32]ending
	cursor  uint64        // counts them
	changed chan struct{} // closed by the next, or nil if nobody waits
}

type ending struct{ seq, cursor uint64 }

// notePending sees to it that a call's end will be listed.
func (s *session) notePending(slot uint32, c *call) {
	if c.pending.Swap(true) {
		return
	}
	go func() {
		<-c.done
		s.mu.Lock()
		defer s.mu.Unlock()
		e := &s.endings
		e.cursor++
		e.bySlot[slot] = ending{max(c.seq, e.bySlot[slot].seq), e.cursor}
		if e.changed != nil {
			close(e.changed)
			e.changed = nil
		}
	}()
}

// endedAfter forgets the endings up to a cursor, and returns the others. The channel is closed by the next.
func (s *session) endedAfter(cursor uint64) (*wire.EndedCalls, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &s.endings
	ended := &wire.EndedCalls{Cursor: e.cursor, Calls: map[uint32]uint64{}}
	for slot, call := range e.bySlot {
		if call.cursor <= cursor {
			delete(e.bySlot, slot)
		} else {
			ended.Calls[slot] = call.seq
		}
	}
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return ended, e.changed
}

func (s *server) AwaitCalls(ctx context.Context, req *wire.AwaitCallsRequest) (*wire.EndedCalls, error) {
	own := sessionOf(ctx)
	if own == nil {
		return nil, errNoSession
	}
	ended, changed := own.endedAfter(req.GetCursor())
	if len(ended.GetCalls()) > 0 {
		return ended, nil
	}
	select {
	case <-changed:
	case <-s.nextPulse():
	case <-ctx.Done():
	case <-own.life.Done():
		return nil, wire.ErrSessionLost
	}
	ended, _ = own.endedAfter(req.GetCursor())
	return ended, nil
}

// nextPulse returns a channel that fires after a pulse, or nil if the server has none.
func (s *server) nextPulse() <-chan time.Time {
	if s.cfg.Pulse <= 0 {
		return nil
	}
	return time.After(s.cfg.Pulse)
}
