package client

import (
	"context"
	"io"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// A request costs more than the few messages that share it, so a busy client sends on a stream instead. A send that
// fails there is asked for again in a request, as after any lost answer.
const (
	// streamAfter is how many calls of Send within a pulse make it busy.
	streamAfter = 200
	// streamRest is how many pulses pass before the next try, after a stream has not come through.
	streamRest = 60
)

// express is a link's stream.
type express struct {
	sends     atomic.Int64 // since the last Hello
	streaming atomic.Bool  // its goroutine runs
	idle      chan *stream // holds the stream while it works and nobody uses it
}

type stream struct {
	rpc   *connect.BidiStreamForClientSimple[wire.SendFrame, wire.SendResults]
	ctx   context.Context
	abort context.CancelFunc
}

// sendOnStream makes one attempt at a send, or reports that there is no stream for it.
func (c *Client) sendOnStream(ctx context.Context, l *link, id wire.Call, req *wire.SendRequest) (res *wire.SendResults, ok bool, err error) {
	busy := l.sends.Add(1) > streamAfter
	select {
	case s := <-l.idle:
		defer func() { l.idle <- s }()
		if s.ctx.Err() != nil {
			return nil, false, nil
		}
		if ctx.Done() != nil {
			defer context.AfterFunc(ctx, s.abort)()
		}
		res, err = s.exchange(&wire.SendFrame{Slot: id.Slot, Sequence: id.Seq, Request: req})
		if err != nil {
			s.abort()
			return nil, true, io.ErrUnexpectedEOF // whatever ended the stream says nothing about this send
		} else if len(res.GetResults()) == 0 {
			return nil, true, wire.ErrorOf(wire.ErrPending)
		}
		return res, true, nil
	default:
		if busy && l.pulse > 0 && !l.streaming.Swap(true) {
			c.spawn(func() { c.stream(l) })
		}
		return nil, false, nil
	}
}

func (s *stream) exchange(frame *wire.SendFrame) (*wire.SendResults, error) {
	if err := s.rpc.Send(frame); err != nil {
		return nil, err
	}
	return s.rpc.Receive()
}

func (c *Client) stream(l *link) {
	defer l.streaming.Store(false)
	if !c.offerStream(l) {
		sleep(c.life, l.up, streamRest*l.pulse)
	}
}

// offerStream keeps a stream open for most of a pulse, so that a server which shuts down need not wait longer. It
// reports false if that has not come through.
func (c *Client) offerStream(l *link) bool {
	s := &stream{}
	s.ctx, s.abort = context.WithTimeout(l.up, 2*l.pulse)
	defer s.abort()
	var err error
	s.rpc, err = l.server.SendStream(withHeaders(s.ctx, l.session, "", false))
	if err != nil {
		return false
	}
	defer s.rpc.CloseResponse() //nolint:errcheck // nothing depends on it
	// HTTP/1.1 goes on waiting for the request's body, whatever becomes of its context.
	context.AfterFunc(s.ctx, func() { _ = s.rpc.CloseRequest() })
	trying := context.AfterFunc(c.life, s.abort)
	if _, err := s.exchange(&wire.SendFrame{}); err != nil {
		s.abort()
		return false
	}
	trying()
	l.idle <- s
	sleep(c.life, s.ctx, l.pulse*3/4)
	<-l.idle
	if s.rpc.CloseRequest() == nil {
		_, _ = s.rpc.Receive() // its end, after which the connection can be used again
	}
	return true
}
