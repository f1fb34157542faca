package server

import (
	"bytes"
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) GetBacklog(ctx context.Context, req *wire.SubscriptionName) (*wire.Backlog, error) {
	return wired[wire.Backlog](s.backend.Backlog(ctx, req.GetGroup(), req.GetTopic()))
}

func (s *server) GetGroupBacklog(ctx context.Context, req *wire.GroupBacklogRequest) (*wire.Count, error) {
	return count(s.backend.GroupBacklog(ctx, req.GetGroup(), req.GetTopic(), req.GetMessageGroup()))
}

func (s *server) ListBlockedGroups(ctx context.Context, req *wire.BlockedGroupsRequest) (*wire.BlockedGroups, error) {
	return wired[wire.BlockedGroups](s.backend.BlockedGroups(ctx, req.GetGroup(), req.GetTopic(), req.GetFrom()))
}

func (s *server) GetStats(ctx context.Context, _ *wire.Nothing) (*wire.Stats, error) {
	return wired[wire.Stats](s.backend.Stats(ctx))
}

func (s *server) Browse(ctx context.Context, req *wire.BrowseRequest) (*wire.Page, error) {
	records, next, err := s.backend.Browse(ctx, req.GetTopic(), wire.From[backend.Query](req), wire.From[backend.Bookmark](req.GetBookmark()))
	return &wire.Page{Records: wire.Each(records, wire.RecordOf), Bookmark: wire.To[wire.Bookmark](next)}, err
}

func (s *server) FindByID(ctx context.Context, req *wire.MessageName) (*wire.Record, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	r, err := s.backend.FindByID(ctx, req.GetTopic(), id)
	return wire.RecordOf(r), err
}

func (s *server) GetStatus(ctx context.Context, req *wire.MessageName) (*wire.Statuses, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	return wired[wire.Statuses](s.backend.Status(ctx, req.GetTopic(), id))
}

func (s *server) GetTrace(ctx context.Context, req *wire.MessageName) (*wire.Trace, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	return wired[wire.Trace](s.backend.Trace(ctx, req.GetTopic(), id))
}

func (s *server) ResetOffset(ctx context.Context, req *wire.ResetOffsetRequest) (*wire.Nothing, error) {
	return nothing(s.backend.Reset(ctx, req.GetGroup(), req.GetTopic(), wire.From[backend.Position](req.GetTo())))
}

func (s *server) SetPaused(ctx context.Context, req *wire.SetPausedRequest) (*wire.Nothing, error) {
	return nothing(s.backend.SetPaused(ctx, req.GetGroup(), req.GetTopic(), req.GetPaused()))
}

func (s *server) Redrive(ctx context.Context, req *wire.RedriveRequest) (*wire.Count, error) {
	sel, err := req.GetSelection().Plain()
	if err != nil {
		return nil, err
	}
	return count(s.backend.Redrive(ctx, req.GetGroup(), sel))
}

func (s *server) Purge(ctx context.Context, req *wire.PurgeRequest) (*wire.Count, error) {
	sel, err := req.GetSelection().Plain()
	if err != nil {
		return nil, err
	}
	return count(s.backend.Purge(ctx, req.GetTopic(), sel))
}

func (s *server) RemoveMember(ctx context.Context, req *wire.MemberName) (*wire.Nothing, error) {
	return nothing(s.backend.RemoveMember(ctx, req.GetId()))
}

// exportBytes is the size at which a piece of a snapshot is sent.
const exportBytes = 256 << 10

// exportRoom is what an export has of the budget throughout: enough for a piece that ends in a body of the default
// limit. So exports wait before they have read anything.
const exportRoom = 4<<20 + 2*exportBytes

func (s *server) Export(ctx context.Context, _ *wire.Nothing, stream *connect.ServerStream[wire.Entries]) error {
	account := exchangeOf(ctx).account
	if info, ok := connect.CallInfoForHandlerContext(ctx); ok && info.RequestHeader().Get(wire.SessionHeader) != "" {
		account.LimitAnswerWait(maxMemoryWait)
	}
	if err := account.Await(ctx, 0, exportRoom); errors.Is(err, quota.ErrBusy) {
		return busy()
	} else if err != nil {
		return s.failure(err)
	}
	account.LimitAnswerWait(0) // An export that has begun cannot be asked for again.
	piece, size := &wire.Entries{}, 0
	for op, err := range s.backend.Export(ctx) {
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
