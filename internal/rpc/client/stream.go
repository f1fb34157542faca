package client

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// A request costs more than the few messages that share it, so a busy client sends on a stream instead. A send that
// fails there is asked for again in a request, as after any lost answer.
const (
	// streamAfter is how many calls of Send within a pulse make it busy.
	streamAfter = 200
	// streamRetryPulses is how many pulses pass before the next try, after a stream has not come through.
	streamRetryPulses = 60
)

// linkStream is a link's stream.
type linkStream struct {
	sends     atomic.Int64 // since the last Hello
	streaming atomic.Bool  // its goroutine runs
	idle      chan *stream // holds the stream while it works and nobody uses it
}

type stream struct {
	frames  *io.PipeWriter
	answers io.Reader
	ctx     context.Context
	abort   context.CancelFunc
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
		} else if len(res.GetResults()) == 0 && res.GetPacked() == nil {
			return nil, true, wire.ErrorOf(wire.ErrPending)
		}
		return res, true, nil
	default:
		if !busy || l.pulse <= 0 {
			return nil, false, nil
		}
		if running := l.streaming.Swap(true); !running {
			c.spawn(func() { c.stream(l) })
		}
		return nil, false, nil
	}
}

func (s *stream) exchange(frame *wire.SendFrame) (*wire.SendResults, error) {
	if err := wire.WriteFrame(s.frames, frame); err != nil {
		return nil, err
	}
	res := new(wire.SendResults)
	return res, wire.ReadFrame(s.answers, res)
}

func (c *Client) stream(l *link) {
	defer l.streaming.Store(false)
	if !c.offerStream(l) {
		sleep(c.life, l.up, streamRetryPulses*l.pulse)
	}
}

// offerStream keeps a stream open for most of a pulse, so that a server which shuts down need not wait longer. It
// reports false if that has not come through.
func (c *Client) offerStream(l *link) bool {
	rest, frames := io.Pipe()
	s := &stream{frames: frames}
	s.ctx, s.abort = context.WithTimeout(l.up, 2*l.pulse)
	defer s.abort()
	// HTTP/1.1 goes on waiting for the request's body, whatever becomes of its context.
	context.AfterFunc(s.ctx, func() { _ = frames.Close() })
	detach := context.AfterFunc(c.life, s.abort)
	defer detach()

	req, err := http.NewRequestWithContext(s.ctx, http.MethodPost, l.url+wire.BrokerSendStreamProcedure, rest)
	if err != nil {
		return false
	}
	req.Header = http.Header{"Content-Type": {wire.StreamType}, "Accept-Encoding": {"identity"}, wire.SessionHeader: {l.session}}
	go func() { _, _ = io.WriteString(frames, wire.EmptyFrame) }() // The response begins only with the answer to this.
	res, err := c.transport.Do(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	s.answers = res.Body
	err = wire.ReadFrame(s.answers, new(wire.SendResults))
	// A proxy that buffers lets the answer through once the timeout has ended the request.
	if err != nil || res.StatusCode != http.StatusOK || s.ctx.Err() != nil {
		s.abort()
		return false
	}
	detach()
	l.idle <- s
	sleep(c.life, s.ctx, l.pulse*3/4)
	<-l.idle
	_ = frames.Close()
	_, _ = io.Copy(io.Discard, res.Body) // after which the connection can be used again
	return true
}
