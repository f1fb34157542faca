package server

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// exportBytes is the size at which a piece of a snapshot is sent.
const exportBytes = 256 << 10

// exportRoom is what an export has of the budget throughout: enough for a piece that ends in a body of the default
// limit. So exports wait before they have read anything.
const exportRoom = 4<<20 + 2*exportBytes

func (s *server) Export(ctx context.Context, _ *wire.Nothing, stream *connect.ServerStream[wire.Entries]) error {
	return s.export(ctx, s.backend.Export(ctx), stream)
}

func (s *server) ExportPin(ctx context.Context, req *wire.Token, stream *connect.ServerStream[wire.Entries]) error {
	if s.shard == nil {
		return s.failure(errNoShard)
	}
	return s.export(ctx, s.shard.ExportPin(ctx, req.GetToken()), stream)
}

func (s *server) export(ctx context.Context, entries iter.Seq2[storage.Op, error], stream *connect.ServerStream[wire.Entries]) error {
	account := exchangeOf(ctx).account
	var own *session
	if info, ok := connect.CallInfoForHandlerContext(ctx); ok && info.RequestHeader().Get(wire.SessionHeader) != "" {
		account.LimitAnswerWait(maxMemoryWait)
		own = s.find(info.RequestHeader().Get(wire.SessionHeader))
	}
	if s.shard == nil && s.cfg.Shards != nil && s.cfg.Shards() > 1 && own != nil && own.revision.Load() == 0 {
		return s.failure(errs.Invalid("the cluster has several shards, which this client would mix up; upgrade it"))
	}
	if err := account.Await(ctx, 0, exportRoom); errors.Is(err, quota.ErrBusy) {
		return busy()
	} else if err != nil {
		return s.failure(err)
	}
	account.LimitAnswerWait(0) // An export that has begun cannot be asked for again.
	piece, size := &wire.Entries{}, 0
	for op, err := range entries {
		if err == nil {
			err = account.Await(ctx, 0, max(exportRoom, size+len(op.Key)+len(op.Value)))
		}
		if err != nil {
			return s.failure(err)
		}
		piece.Keys = append(piece.Keys, bytes.Clone(op.Key))
		piece.Values = append(piece.Values, bytes.Clone(op.Value))
		size += len(op.Key) + len(op.Value)
		if size >= exportBytes {
			if err := stream.Send(piece); err != nil {
				return err
			}
			piece, size = &wire.Entries{}, 0
		}
	}
	return stream.Send(piece)
}
