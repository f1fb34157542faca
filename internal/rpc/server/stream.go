package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// streamWaits is how often in a pulse a stream gives up on a call that waits. So the stream can end within a pulse.
const streamWaits = 8

// stream makes the calls of a session that come as frames, one at a time.
type stream struct {
	session *session
	read    func() (*wire.SendFrame, error)
	write   func(*wire.Answer) error
	// calls leads to a goroutine that stays for the calls which may wait, since a new one would have to grow its stack.
	calls chan func()
}

// SendStream serves a stream on HTTP/2.
func (s *server) SendStream(ctx context.Context, frames *connect.BidiStream[wire.SendFrame, wire.Answer]) error {
	own := s.find(frames.RequestHeader().Get(wire.SessionHeader))
	if own == nil {
		return s.failure(wire.ErrSessionLost)
	}
	return (&stream{session: own, read: frames.Receive, write: frames.Send}).serve(ctx)
}

// serveDuplex is SendStream on HTTP/1.1. A client finds out whether the server and its proxies can do that before it
// relies on it. A response that breaks off is failure enough, since the client then asks again in a request.
func (s *server) serveDuplex(w http.ResponseWriter, r *http.Request) {
	own := s.find(r.Header.Get(wire.SessionHeader))
	if own == nil {
		Refuse(w, r, wire.ErrSessionLost)
		return
	}
	w.Header().Set("Content-Type", wire.StreamType)
	control := http.NewResponseController(w)
	read := func() (*wire.SendFrame, error) {
		frame := new(wire.SendFrame)
		return frame, wire.ReadFrame(r.Body, frame)
	}
	write := func(a *wire.Answer) error { return cmp.Or(wire.WriteFrame(w, a), control.Flush()) }
	if err := (&stream{session: own, read: read, write: write}).serve(r.Context()); err == nil {
		_, _ = io.WriteString(w, wire.EndFrame) // fails only if the client has gone
	}
}

func (st *stream) serve(ctx context.Context) error {
	st.calls = make(chan func())
	defer close(st.calls)
	for {
		frame, err := st.read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := st.answer(ctx, frame); err != nil {
			return err
		}
	}
}

// answer writes an empty answer unless the frame's call has succeeded in time, so that the client asks for any other in a request.
func (st *stream) answer(ctx context.Context, frame *wire.SendFrame) error {
	c := st.call(ctx, frame)
	if c == nil || c.err != nil || st.session.server.verify(connect.Spec{}, nil) != nil {
		return st.write(&wire.Answer{})
	}
	res := c.res
	if c.kept != nil {
		var ok bool
		res, ok = c.kept.beginWrite(ctx, nil)
		if ok {
			defer c.kept.endWrite()
		}
	}
	if res == nil {
		return st.write(&wire.Answer{})
	}
	return st.write(wire.AnswerOf(res.Any(), res.Header().Get(wire.KeptHeader) != ""))
}

// call makes the call of a frame, if it has one that is new, and returns it if it has ended in time.
func (st *stream) call(ctx context.Context, frame *wire.SendFrame) *call {
	s, account := st.session, exchangeOf(ctx).account
	defer account.Release()
	req, method := s.server.methodFor(frame)
	if req == nil {
		return nil
	}
	c, isNew := s.attach(wire.Call{Slot: frame.GetSlot(), Seq: frame.GetSequence()}, false)
	if !isNew {
		return nil
	}
	own := account.Move()
	run := func() {
		s.run(c, own, func(ctx context.Context) (connect.AnyResponse, error) { return charged(ctx, own, req, method) })
	}
	if frame.GetRequest() != nil { // A client sends none here that would wait for room in a topic.
		run()
		return c
	}
	st.start(run)
	select {
	case <-c.done:
		return c
	case <-time.After(s.server.cfg.Pulse / streamWaits):
	case <-ctx.Done():
	}
	return nil
}

func (st *stream) start(run func()) {
	select {
	case st.calls <- run:
	default:
		go func() {
			run()
			for run := range st.calls {
				run()
			}
		}()
	}
}

// methodFor returns nil for a frame without a request.
func (s *server) methodFor(frame *wire.SendFrame) (connect.AnyRequest, connect.UnaryFunc) {
	switch {
	case frame.GetRequest() != nil:
		return unary(s.Send, frame.GetRequest())
	case frame.GetNext() != nil:
		return unary(s.Next, frame.GetNext())
	case frame.GetReceive() != nil:
		return unary(s.Receive, frame.GetReceive())
	case frame.GetSettle() != nil:
		return unary(s.Settle, frame.GetSettle())
	}
	return nil, nil
}

func unary[Req, Res any](method func(context.Context, *Req) (*Res, error), req *Req) (connect.AnyRequest, connect.UnaryFunc) {
	return connect.NewRequest(req), func(ctx context.Context, _ connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := method(ctx, req)
		return connect.NewResponse(res), err
	}
}
