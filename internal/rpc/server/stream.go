package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// SendStream serves a stream on HTTP/2.
func (s *server) SendStream(ctx context.Context, stream *connect.BidiStream[wire.SendFrame, wire.SendResults]) error {
	own := s.find(stream.RequestHeader().Get(wire.SessionHeader))
	if own == nil {
		return s.failure(wire.ErrSessionLost)
	}
	for account := exchangeOf(ctx).account; ; {
		frame, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.Send(own.sendFrame(frame, account)); err != nil {
			return err
		}
	}
}

// serveDuplex is SendStream on HTTP/1.1. A client finds out whether the server and its proxies can do that before it
// relies on it. A response that breaks off is failure enough, since the client then asks again in a request.
func (s *server) serveDuplex(w http.ResponseWriter, r *http.Request, account *quota.Account) {
	own := s.find(r.Header.Get(wire.SessionHeader))
	if own == nil {
		Refuse(w, r, wire.ErrSessionLost)
		return
	}
	w.Header().Set("Content-Type", wire.StreamType)
	control := http.NewResponseController(w)
	for {
		var frame wire.SendFrame
		if err := wire.ReadFrame(r.Body, &frame); errors.Is(err, io.EOF) {
			_, _ = io.WriteString(w, wire.EndFrame) // fails only if the client has gone
			return
		} else if err != nil {
			return
		}
		results := own.sendFrame(&frame, account)
		if err := cmp.Or(wire.WriteFrame(w, results), control.Flush()); err != nil {
			return
		}
	}
}

// sendFrame makes the call of a frame, if it has one that is new, and releases the account. The answer is empty unless
// the call has succeeded and is small, so that the client asks for any other in a request.
func (s *session) sendFrame(frame *wire.SendFrame, account *quota.Account) *wire.SendResults {
	defer account.Release()
	if frame.GetRequest() == nil {
		return &wire.SendResults{}
	}
	c, isNew := s.attach(wire.Call{Slot: frame.GetSlot(), Seq: frame.GetSequence()}, false)
	if !isNew {
		return &wire.SendResults{}
	}
	own := account.Move()
	s.run(c, own, func(ctx context.Context) (connect.AnyResponse, error) {
		return charged(ctx, own, connect.NewRequest(frame.GetRequest()), s.server.sendAny)
	})
	if c.err != nil || c.kept != nil {
		return &wire.SendResults{}
	}
	return c.res.Any().(*wire.SendResults)
}

func (s *server) sendAny(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
	res, err := s.Send(ctx, req.Any().(*wire.SendRequest))
	return connect.NewResponse(res), err
}
