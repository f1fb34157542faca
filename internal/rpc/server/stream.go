package server

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// SendStream implements wire.BrokerHandler.
func (s *server) SendStream(_ context.Context, stream *connect.BidiStream[wire.SendFrame, wire.SendResults]) error {
	own := s.find(stream.RequestHeader().Get(wire.SessionHeader))
	if own == nil {
		return s.failure(wire.ErrSessionLost)
	}
	for {
		frame, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		results := &wire.SendResults{}
		if req := frame.GetRequest(); req != nil {
			if c, isNew := own.attach(wire.Call{Slot: frame.GetSlot(), Seq: frame.GetSequence()}, false); isNew {
				own.run(c, func(ctx context.Context) (connect.AnyResponse, error) {
					res, err := s.Send(ctx, req)
					if err == nil {
						results = res
					}
					return connect.NewResponse(res), err
				})
			}
		}
		if err := stream.Send(results); err != nil {
			return err
		}
	}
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
