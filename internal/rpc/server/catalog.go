package server

import (
	"context"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) DeclareTopic(ctx context.Context, req *wire.TopicChange) (*wire.Topic, error) {
	t, err := s.backend.DeclareTopic(ctx, req.GetTopic(), req.GetConfig().Plain())
	return wire.TopicOf(t), err
}

func (s *server) ReplaceTopic(ctx context.Context, req *wire.TopicChange) (*wire.TopicReplacement, error) {
	t, replaced, err := s.backend.ReplaceTopic(ctx, req.GetTopic(), req.GetVersion(), req.GetConfig().Plain())
	return &wire.TopicReplacement{Replaced: replaced, Topic: wire.TopicOf(t)}, err
}

func (s *server) DeleteTopic(ctx context.Context, req *wire.TopicName) (*wire.Nothing, error) {
	return nothing(s.backend.DeleteTopic(ctx, req.GetTopic()))
}

func (s *server) GetTopic(ctx context.Context, req *wire.TopicName) (*wire.Topic, error) {
	t, err := s.backend.Topic(ctx, req.GetTopic())
	return wire.TopicOf(t), err
}

func (s *server) ListTopics(ctx context.Context, _ *wire.Nothing) (*wire.Topics, error) {
	topics, err := s.backend.Topics(ctx)
	return &wire.Topics{Topics: wire.Each(topics, wire.TopicOf)}, err
}

func (s *server) DeclareGroup(ctx context.Context, req *wire.GroupChange) (*wire.Group, error) {
	g, err := s.backend.DeclareGroup(ctx, req.GetGroup(), req.GetConfig().Plain())
	return wire.GroupOf(g), err
}

func (s *server) ReplaceGroup(ctx context.Context, req *wire.GroupChange) (*wire.GroupReplacement, error) {
	g, replaced, err := s.backend.ReplaceGroup(ctx, req.GetGroup(), req.GetVersion(), req.GetConfig().Plain())
	return &wire.GroupReplacement{Replaced: replaced, Group: wire.GroupOf(g)}, err
}

func (s *server) DeleteGroup(ctx context.Context, req *wire.GroupName) (*wire.Nothing, error) {
	return nothing(s.backend.DeleteGroup(ctx, req.GetGroup()))
}

func (s *server) GetGroup(ctx context.Context, req *wire.GroupName) (*wire.Group, error) {
	g, err := s.backend.Group(ctx, req.GetGroup())
	return wire.GroupOf(g), err
}

func (s *server) ListGroups(ctx context.Context, _ *wire.Nothing) (*wire.Groups, error) {
	groups, err := s.backend.Groups(ctx)
	return &wire.Groups{Groups: wire.Each(groups, wire.GroupOf)}, err
}

func (s *server) Unsubscribe(ctx context.Context, req *wire.SubscriptionName) (*wire.Nothing, error) {
	return nothing(s.backend.Unsubscribe(ctx, req.GetGroup(), req.GetTopic()))
}
