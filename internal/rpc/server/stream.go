package server

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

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

// duplex lets a stream run on HTTP/1.1, which Connect refuses because not every server and proxy can. A client
// finds out whether they do before it relies on it.
func duplex(w http.ResponseWriter, r *http.Request) *http.Request {
	if r.ProtoMajor != 1 || http.NewResponseController(w).EnableFullDuplex() != nil {
		return r
	}
	r = r.Clone(r.Context())
	r.ProtoMajor = 2
	return r
}
