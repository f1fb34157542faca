package server

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has the calls that only convert a request for the backend, and its result.

func (s *server) DeclareTopic(ctx context.Context, req *wire.TopicChange) (*wire.Topic, error) {
	return wired[wire.Topic](s.backend.DeclareTopic(ctx, req.GetTopic(), wire.From[mqtype.TopicConfig](req.GetConfig())))
}

func (s *server) ReplaceTopic(ctx context.Context, req *wire.TopicChange) (*wire.TopicReplacement, error) {
	t, replaced, err := s.backend.ReplaceTopic(ctx, req.GetTopic(), req.GetVersion(), wire.From[mqtype.TopicConfig](req.GetConfig()))
	return &wire.TopicReplacement{Replaced: replaced, Topic: wire.To[wire.Topic](t)}, err
}

func (s *server) DeleteTopic(ctx context.Context, req *wire.TopicName) (*wire.Nothing, error) {
	return nothing(s.backend.DeleteTopic(ctx, req.GetTopic()))
}

func (s *server) GetTopic(ctx context.Context, req *wire.TopicName) (*wire.Topic, error) {
	return wired[wire.Topic](s.backend.Topic(ctx, req.GetTopic()))
}

func (s *server) ListTopics(ctx context.Context, _ *wire.Nothing) (*wire.Topics, error) {
	return wired[wire.Topics](s.backend.Topics(ctx))
}

func (s *server) DeclareGroup(ctx context.Context, req *wire.GroupChange) (*wire.Group, error) {
	return wired[wire.Group](s.backend.DeclareGroup(ctx, req.GetGroup(), wire.From[mqtype.ConsumerGroupConfig](req.GetConfig())))
}

func (s *server) ReplaceGroup(ctx context.Context, req *wire.GroupChange) (*wire.GroupReplacement, error) {
	g, replaced, err := s.backend.ReplaceGroup(ctx, req.GetGroup(), req.GetVersion(), wire.From[mqtype.ConsumerGroupConfig](req.GetConfig()))
	return &wire.GroupReplacement{Replaced: replaced, Group: wire.To[wire.Group](g)}, err
}

func (s *server) DeleteGroup(ctx context.Context, req *wire.GroupName) (*wire.Nothing, error) {
	return nothing(s.backend.DeleteGroup(ctx, req.GetGroup()))
}

func (s *server) GetGroup(ctx context.Context, req *wire.GroupName) (*wire.Group, error) {
	return wired[wire.Group](s.backend.Group(ctx, req.GetGroup()))
}

func (s *server) ListGroups(ctx context.Context, _ *wire.Nothing) (*wire.Groups, error) {
	return wired[wire.Groups](s.backend.Groups(ctx))
}

func (s *server) Unsubscribe(ctx context.Context, req *wire.SubscriptionName) (*wire.Nothing, error) {
	return nothing(s.backend.Unsubscribe(ctx, req.GetGroup(), req.GetTopic()))
}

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
	r, err := onMessage(ctx, req, s.backend.FindByID)
	return wire.RecordOf(r), err
}

func (s *server) GetStatus(ctx context.Context, req *wire.MessageName) (*wire.Statuses, error) {
	return wired[wire.Statuses](onMessage(ctx, req, s.backend.Status))
}

func (s *server) GetTrace(ctx context.Context, req *wire.MessageName) (*wire.Trace, error) {
	return wired[wire.Trace](onMessage(ctx, req, s.backend.Trace))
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

// onMessage makes a call about the message that a request names.
func onMessage[Res any](ctx context.Context, req *wire.MessageName, call func(context.Context, string, record.ID) (Res, error)) (res Res, err error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return res, err
	}
	return call(ctx, req.GetTopic(), id)
}
