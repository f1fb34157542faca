package server

import (
	"context"

	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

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
