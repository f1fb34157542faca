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
func (s *session) answer(ctx context.Context, req connect.AnyRequest, run connect.UnaryFunc) (connect.AnyResponse, error) {
	c, err := s.attach(req, run)
	if err != nil {
		return nil, err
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

func (s *session) attach(req connect.AnyRequest, run connect.UnaryFunc) (*call, error) {
	id, err := wire.ParseCall(req.Header().Get(wire.CallHeader))
	if err != nil {
		return nil, err
	} else if id.Slot >= maxSlots {
		return nil, fmt.Errorf("%w: a client may have %d calls at once", errs.ErrTooLarge, maxSlots)
	}
	cancelled := req.Header().Get(wire.CancelHeader) != ""

	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.calls[id.Slot]
	if c != nil && c.seq > id.Seq {
		return nil, errForgotten
	}
	if c != nil && (cancelled || c.seq < id.Seq) {
		c.cancel()
	}
	switch {
	case c != nil && c.seq == id.Seq:
		return c, nil
	case cancelled:
		c = over(id.Seq, context.Canceled)
	default:
		c = s.start(id.Seq, req, run)
	}
	s.calls[id.Slot] = c
	return c, nil
}

func (s *session) start(seq uint64, req connect.AnyRequest, run connect.UnaryFunc) *call {
	ctx, cancel := context.WithCancel(s.life)
	c := &call{seq: seq, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer cancel()
		if c.res, c.err = run(ctx, req); c.err == nil {
			c.res.Header() // these make their maps on first use, and several requests may share the answer
			c.res.Trailer()
		} else if s.life.Err() != nil && !errors.Is(c.err, wire.ErrSessionLost) {
			c.err = fmt.Errorf("%w: %w", wire.ErrSessionLost, c.err)
		}
	}()
	return c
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
