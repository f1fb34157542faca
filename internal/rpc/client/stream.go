package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// A request costs more than the few messages that share it, so a busy client makes its calls on streams instead. A call that
// fails there is asked for again in a request, as after any lost answer.
const (
	// streamAfter is how many calls within a pulse make a client busy.
	streamAfter = 200
	// maxStreams is the size of a pool. Further calls at the same time make requests.
	maxStreams = 8
	// streamRetryPulses is how many pulses pass before the next try, after a stream has not come through.
	streamRetryPulses = 60
)

// errAskAgain says that the server has a call, and gives its answer only in a request.
var errAskAgain = errors.New("the call has had no answer on its stream")

// streamPool is some of a link's streams, each of which carries one call at a time.
type streamPool struct {
	mu      sync.Mutex
	idle    []*stream
	count   int  // of the streams that are open, or are being opened
	opening bool // one is being opened, or has lately failed to
	calls   int  // since the time below
	since   time.Time
}

type stream struct {
	frames  io.Writer
	answers io.Reader
	ctx     context.Context
	abort   context.CancelFunc
	retired bool          // no further call is to have it; guarded by the pool's lock
	unused  chan struct{} // closed once it has left the pool, and no call has it
}

// attemptOnStream makes one attempt at a call, or reports that there is no stream for it.
func (k *call[Req, Res]) attemptOnStream(ctx context.Context, l *link, request *Req) (res *Res, ok bool, err error) {
	frame, pool := wire.FrameOf(k.id, request), &l.sendStreams
	if frame.GetRequest() == nil { // A call that waits for messages must not keep a stream from a send.
		pool = &l.otherStreams
	}
	if l.pulse <= 0 || l.revision == 0 && pool == &l.otherStreams {
		return nil, false, nil
	}
	s := pool.take(k.client, l)
	if s == nil {
		return nil, false, nil
	}
	defer pool.put(s)
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, s.abort)()
	}
	if k.waits {
		defer context.AfterFunc(k.life, s.abort)()
	}
	answer, err := s.exchange(frame)
	if err != nil {
		s.abort()
		return nil, true, io.ErrUnexpectedEOF // whatever ended the stream says nothing about this call
	}
	res, answered := answer.Response().(*Res)
	if !answered {
		return nil, true, errAskAgain
	}
	k.kept = answer.GetKept()
	return res, true, nil
}

func (s *stream) exchange(frame *wire.SendFrame) (*wire.Answer, error) {
	if err := wire.WriteFrame(s.frames, frame); err != nil {
		return nil, err
	}
	answer := new(wire.Answer)
	return answer, wire.ReadFrame(s.answers, answer)
}

// take returns an idle stream. If there is none, it returns nil, and opens one for the later calls of a busy client.
func (p *streamPool) take(c *Client, l *link) *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	for n := len(p.idle); n > 0; n-- {
		s := p.idle[n-1]
		p.idle = slices.Delete(p.idle, n-1, n)
		if s.ctx.Err() == nil {
			return s
		}
		close(s.unused)
	}
	busy := p.calls > streamAfter || c.cfg.AlwaysStream
	if time.Since(p.since) > l.pulse {
		p.calls, p.since = 0, time.Now()
	}
	if busy && !p.opening && p.count < maxStreams {
		p.opening = true
		p.count++
		c.spawn(func() { p.run(c, l) })
	}
	return nil
}

func (p *streamPool) put(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.retired {
		close(s.unused)
	} else {
		p.idle = append(p.idle, s)
	}
}

// retire returns once a stream has left the pool, and no call has it.
func (p *streamPool) retire(s *stream) {
	p.mu.Lock()
	s.retired = true
	if i := slices.Index(p.idle, s); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		close(s.unused)
	}
	p.mu.Unlock()
	<-s.unused
}

func (p *streamPool) endOpening() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.opening = false
}

// run is the goroutine of one stream.
func (p *streamPool) run(c *Client, l *link) {
	if !p.offer(c, l) {
		sleep(c.life, l.up, streamRetryPulses*l.pulse)
		p.endOpening()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count--
}

// offer keeps a stream open for most of a pulse, so that a server which shuts down need not wait longer. It
// reports false if that has not come through.
func (p *streamPool) offer(c *Client, l *link) bool {
	rest, frames := io.Pipe()
	s := &stream{frames: frames, unused: make(chan struct{})}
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
	err = wire.ReadFrame(s.answers, new(wire.Answer))
	// A proxy that buffers lets the answer through once the timeout has ended the request.
	if err != nil || res.StatusCode != http.StatusOK || s.ctx.Err() != nil {
		s.abort()
		return false
	}
	detach()
	p.put(s)
	p.endOpening()
	sleep(c.life, s.ctx, l.pulse*3/4)
	p.retire(s)
	_ = frames.Close()
	_, _ = io.Copy(io.Discard, res.Body) // after which the connection can be used again
	return true
}
