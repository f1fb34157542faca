package server

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has the calls that only convert a request for the backend, and its result. The plain ones are in methods_gen.go.

func (s *server) ReplaceTopic(ctx context.Context, req *wire.TopicChange) (*wire.TopicReplacement, error) {
	t, replaced, err := s.backend.ReplaceTopic(ctx, req.GetTopic(), req.GetVersion(), wire.From[mqtype.TopicConfig](req.GetConfig()))
	return &wire.TopicReplacement{Replaced: replaced, Topic: wire.To[wire.Topic](t)}, err
}

func (s *server) ReplaceGroup(ctx context.Context, req *wire.GroupChange) (*wire.GroupReplacement, error) {
	cfg := wire.From[mqtype.ConsumerGroupConfig](req.GetConfig())
	if own := sessionOf(ctx); own != nil && own.revision.Load() == 0 { // Its client has dropped the settings that it does not know.
		g, err := s.backend.Group(ctx, req.GetGroup())
		if err != nil {
			return nil, err
		}
		cfg.RateLimit, cfg.Jitter = cmp.Or(cfg.RateLimit, g.Config.RateLimit), cmp.Or(cfg.Jitter, g.Config.Jitter)
		cfg.TenantRateLimit = cmp.Or(cfg.TenantRateLimit, g.Config.TenantRateLimit)
		cfg.TenantConcurrency = cmp.Or(cfg.TenantConcurrency, g.Config.TenantConcurrency)
	}
	g, replaced, err := s.backend.ReplaceGroup(ctx, req.GetGroup(), req.GetVersion(), cfg)
	return &wire.GroupReplacement{Replaced: replaced, Group: wire.To[wire.Group](g)}, err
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
