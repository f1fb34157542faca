package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// call is the last that a slot has had. It runs apart from the requests that ask for its answer.
type call struct {
	seq    uint64
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}
	res    connect.AnyResponse
	err    error
}

// over returns a call that keeps its number from running.
func over(seq uint64, err error) *call {
	c := &call{seq: seq, cancel: func() {}, done: make(chan struct{}), err: err}
	close(c.done)
	return c
}

var errForgotten = fmt.Errorf("%w: the call has been answered, or its slot has gone on to the next", errs.ErrOutcomeUnknown)

// answer starts a call unless it has been, and waits for it for up to a pulse.
func (s *session) answer(ctx context.Context, req connect.AnyRequest, next connect.UnaryFunc) (connect.AnyResponse, error) {
	id, err := wire.ParseCall(req.Header().Get(wire.CallHeader))
	if err != nil {
		return nil, err
	}
	c, isNew := s.attach(id, req.Header().Get(wire.CancelHeader) != "")
	if isNew {
		go s.run(c, func(ctx context.Context) (connect.AnyResponse, error) { return next(ctx, req) })
	}
	var pulse <-chan time.Time
	if d := s.server.cfg.Pulse; d > 0 {
		pulse = time.After(d)
	}
	select {
	case <-c.done:
		return c.res, c.err
	case <-pulse:
	case <-ctx.Done():
	}
	return nil, wire.ErrPending
}

// attach returns a call. If that is new, the caller has to run it.
func (s *session) attach(id wire.Call, cancelled bool) (c *call, isNew bool) {
	if id.Slot >= wire.MaxSlots {
		return over(id.Seq, wire.ErrNoSlot), false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c = s.calls[id.Slot]; c != nil && c.seq > id.Seq {
		return over(id.Seq, errForgotten), false
	}
	if c != nil && (cancelled || c.seq < id.Seq) {
		c.cancel()
	}
	switch {
	case c != nil && c.seq == id.Seq:
		return c, false
	case cancelled:
		c = over(id.Seq, context.Canceled)
	default:
		c = &call{seq: id.Seq, done: make(chan struct{})}
		c.ctx, c.cancel = context.WithCancel(s.life)
	}
	s.calls[id.Slot] = c
	return c, !cancelled
}

func (s *session) run(c *call, work func(context.Context) (connect.AnyResponse, error)) {
	defer close(c.done)
	defer c.cancel()
	if c.res, c.err = work(c.ctx); c.err == nil {
		c.res.Header() // these make their maps on first use, and several requests may share the answer
		c.res.Trailer()
	} else if s.life.Err() != nil && !errors.Is(c.err, wire.ErrSessionLost) {
		c.err = fmt.Errorf("%w: %w", wire.ErrSessionLost, c.err)
	}
}

// forget lets go of answers that the client has.
func (s *session) forget(answered map[uint32]uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot, seq := range answered {
		if c := s.calls[slot]; c != nil && c.seq == seq {
			c.cancel()
			s.calls[slot] = over(seq, errForgotten)
		}
	}
}
