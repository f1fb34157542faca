package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// call is the last that a slot has had. It runs apart from the requests that ask for its answer.
type call struct {
	seq    uint64
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}
	// These are set when done is closed. An answer that counts in the budget is in kept, and any other in res.
	res  connect.AnyResponse
	kept *kept
	err  error

	pending   atomic.Bool // a request has had to go without its answer
	forgotten bool        // nobody will ask for its answer; guarded by the session's lock
}

// endedCall returns a call that keeps its number from running.
func endedCall(seq uint64, err error) *call {
	c := &call{seq: seq, cancel: func() {}, done: make(chan struct{}), err: err}
	close(c.done)
	return c
}

var errForgotten = fmt.Errorf("%w: the call has been answered, or its slot has gone on to the next", errs.ErrOutcomeUnknown)

// errExpired ends a session whose client has not taken a large answer in time. That frees what the answer has leased.
var errExpired = fmt.Errorf("%w: %w: the answer has not been collected in time", errs.ErrOutcomeUnknown, wire.ErrSessionLost)

// forget cancels a call, and lets go of its answer. The caller holds the session's lock.
func (c *call) forget() {
	c.cancel()
	c.forgotten = true
	if c.kept != nil {
		c.kept.drop()
	}
}

// answer starts a call unless it has been, and waits for it for up to a pulse.
func (s *session) answer(ctx context.Context, req connect.AnyRequest, next connect.UnaryFunc) (connect.AnyResponse, error) {
	id, err := wire.ParseCall(req.Header().Get(wire.CallHeader))
	if err != nil {
		return nil, err
	}
	c, isNew := s.attach(id, req.Header().Get(wire.CancelHeader) != "")
	x := exchangeOf(ctx)
	if account := x.account; isNew {
		x.account = nil
		go s.run(c, account, func(ctx context.Context) (connect.AnyResponse, error) { return charged(ctx, account, req, next) })
	} else {
		account.ReleaseRequest()
	}
	pulse := s.server.nextPulse()
	select {
	case <-c.done:
		if c.kept == nil {
			return c.res, c.err
		}
		if res, err := s.keptAnswer(ctx, c, pulse); !errors.Is(err, wire.ErrPending) {
			return res, err
		}
	case <-pulse:
	case <-ctx.Done():
	}
	s.notePending(id.Slot, c)
	return nil, wire.ErrPending
}

// keptAnswer returns a large answer for the request to write.
func (s *session) keptAnswer(ctx context.Context, c *call, pulse <-chan time.Time) (connect.AnyResponse, error) {
	res, ok := c.kept.beginWrite(ctx, pulse)
	if !ok {
		return nil, wire.ErrPending
	}
	exchangeOf(ctx).writing = c
	if res != nil {
		return res, nil
	}
	s.mu.Lock()
	forgotten := c.forgotten
	s.mu.Unlock()
	if forgotten && s.life.Err() == nil {
		return nil, errForgotten
	}
	_ = s.end(s.server.backend.AbandonConsumer) // The client learns of the end itself.
	return nil, errExpired
}

// attach returns a call. If that is new, the caller has to run it.
func (s *session) attach(id wire.Call, cancelled bool) (c *call, isNew bool) {
	if id.Slot >= wire.MaxSlots {
		return endedCall(id.Seq, wire.ErrNoSlot), false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c = s.calls[id.Slot]
	if c != nil && c.seq > id.Seq {
		return endedCall(id.Seq, errForgotten), false
	}
	if c != nil && c.seq < id.Seq {
		c.forget()
	} else if c != nil && cancelled {
		c.cancel()
	}
	switch {
	case c != nil && c.seq == id.Seq:
		return c, false
	case cancelled:
		c = endedCall(id.Seq, context.Canceled)
	case s.life.Err() != nil:
		return endedCall(id.Seq, wire.ErrSessionLost), false
	default:
		c = &call{seq: id.Seq, done: make(chan struct{})}
		c.ctx, c.cancel = context.WithCancel(s.life)
	}
	s.calls[id.Slot] = c
	return c, !cancelled
}

// run makes a call. It takes over the account, which goes on paying for an answer that is large.
func (s *session) run(c *call, account *quota.Account, work func(context.Context) (connect.AnyResponse, error)) {
	defer close(c.done)
	defer c.cancel()
	res, err := work(c.ctx)
	if err != nil && s.life.Err() != nil && !errors.Is(err, wire.ErrSessionLost) {
		err = fmt.Errorf("%w: %w", wire.ErrSessionLost, err)
	} else if err == nil {
		res.Header() // these make their maps on first use, and several requests may share the answer
		res.Trailer()
	}
	if err != nil || account.AnswerBytes() == 0 {
		account.Release()
		c.res, c.err = res, err
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.kept = keep(res, account)
	if c.forgotten {
		c.kept.drop()
	}
}

// forget lets go of answers that the client has.
func (s *session) forget(answered map[uint32]uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot, seq := range answered {
		if c := s.calls[slot]; c != nil && c.seq == seq {
			c.forget()
			s.calls[slot] = endedCall(seq, errForgotten)
		}
	}
}
