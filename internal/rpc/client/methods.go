package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has the calls that take one request, and need nothing of a session. The plain ones are in methods_gen.go.

func (c *Client) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (backend.Topic, bool, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.ReplaceTopic, &wire.TopicChange{Topic: name, Version: version, Config: wire.To[wire.TopicConfig](cfg)})
	return wire.From[backend.Topic](res.GetTopic()), res.GetReplaced(), err
}

func (c *Client) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (backend.Group, bool, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.ReplaceGroup, &wire.GroupChange{Group: name, Version: version, Config: wire.To[wire.GroupConfig](cfg)})
	return wire.From[backend.Group](res.GetGroup()), res.GetReplaced(), err
}

func (c *Client) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	req := wire.To[wire.BrowseRequest](q)
	req.Topic, req.Bookmark = topic, wire.To[wire.Bookmark](from)
	res, err := invoke(ctx, c, reads, wire.BrokerClient.Browse, req)
	return wire.Each(res.GetRecords(), (*wire.Record).Plain), wire.From[backend.Bookmark](res.GetBookmark()), err
}

func (c *Client) FindByID(ctx context.Context, topic string, id record.ID) (backend.Record, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.FindByID, &wire.MessageName{Topic: topic, Id: id.String()})
	return res.Plain(), err
}

func (c *Client) Redrive(ctx context.Context, group string, sel backend.Selection) (int, error) {
	return counted[int](invoke(ctx, c, final, wire.BrokerClient.Redrive, &wire.RedriveRequest{Group: group, Selection: wire.SelectionOf(sel)}))
}

func (c *Client) Purge(ctx context.Context, topic string, sel backend.Selection) (int, error) {
	return counted[int](invoke(ctx, c, final, wire.BrokerClient.Purge, &wire.PurgeRequest{Topic: topic, Selection: wire.SelectionOf(sel)}))
}
