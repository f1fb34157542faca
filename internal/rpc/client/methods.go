package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has the calls that take one request, and need nothing of a session.

func (c *Client) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (backend.Topic, error) {
	return plain[backend.Topic](invoke(ctx, c, repeatable, wire.BrokerClient.DeclareTopic, &wire.TopicChange{Topic: name, Config: wire.To[wire.TopicConfig](cfg)}))
}

func (c *Client) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (backend.Topic, bool, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.ReplaceTopic, &wire.TopicChange{Topic: name, Version: version, Config: wire.To[wire.TopicConfig](cfg)})
	return wire.From[backend.Topic](res.GetTopic()), res.GetReplaced(), err
}

func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return invokeOnly(ctx, c, final, wire.BrokerClient.DeleteTopic, &wire.TopicName{Topic: name})
}

func (c *Client) Topic(ctx context.Context, name string) (backend.Topic, error) {
	return plain[backend.Topic](invoke(ctx, c, reads, wire.BrokerClient.GetTopic, &wire.TopicName{Topic: name}))
}

func (c *Client) Topics(ctx context.Context) ([]backend.Topic, error) {
	return plain[[]backend.Topic](invoke(ctx, c, reads, wire.BrokerClient.ListTopics, &wire.Nothing{}))
}

func (c *Client) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (backend.Group, error) {
	return plain[backend.Group](invoke(ctx, c, repeatable, wire.BrokerClient.DeclareGroup, &wire.GroupChange{Group: name, Config: wire.To[wire.GroupConfig](cfg)}))
}

func (c *Client) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (backend.Group, bool, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.ReplaceGroup, &wire.GroupChange{Group: name, Version: version, Config: wire.To[wire.GroupConfig](cfg)})
	return wire.From[backend.Group](res.GetGroup()), res.GetReplaced(), err
}

func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return invokeOnly(ctx, c, final, wire.BrokerClient.DeleteGroup, &wire.GroupName{Group: name})
}

func (c *Client) Group(ctx context.Context, name string) (backend.Group, error) {
	return plain[backend.Group](invoke(ctx, c, reads, wire.BrokerClient.GetGroup, &wire.GroupName{Group: name}))
}

func (c *Client) Groups(ctx context.Context) ([]backend.Group, error) {
	return plain[[]backend.Group](invoke(ctx, c, reads, wire.BrokerClient.ListGroups, &wire.Nothing{}))
}

func (c *Client) Unsubscribe(ctx context.Context, group, topic string) error {
	return invokeOnly(ctx, c, final, wire.BrokerClient.Unsubscribe, &wire.SubscriptionName{Group: group, Topic: topic})
}

func (c *Client) Backlog(ctx context.Context, group, topic string) (mqtype.Backlog, error) {
	return plain[mqtype.Backlog](invoke(ctx, c, reads, wire.BrokerClient.GetBacklog, &wire.SubscriptionName{Group: group, Topic: topic}))
}

func (c *Client) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (int64, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.GetGroupBacklog, &wire.GroupBacklogRequest{Group: group, Topic: topic, MessageGroup: messageGroup})
	return res.GetCount(), err
}

func (c *Client) BlockedGroups(ctx context.Context, group, topic string, from uint64) ([]backend.BlockedGroup, error) {
	return plain[[]backend.BlockedGroup](invoke(ctx, c, reads, wire.BrokerClient.ListBlockedGroups, &wire.BlockedGroupsRequest{Group: group, Topic: topic, From: from}))
}

func (c *Client) Stats(ctx context.Context) (mqtype.Stats, error) {
	return plain[mqtype.Stats](invoke(ctx, c, reads, wire.BrokerClient.GetStats, &wire.Nothing{}))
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

func (c *Client) Status(ctx context.Context, topic string, id record.ID) ([]mqtype.MessageStatus, error) {
	return plain[[]mqtype.MessageStatus](invoke(ctx, c, reads, wire.BrokerClient.GetStatus, &wire.MessageName{Topic: topic, Id: id.String()}))
}

func (c *Client) Trace(ctx context.Context, topic string, id record.ID) ([]mqtype.TraceEvent, error) {
	return plain[[]mqtype.TraceEvent](invoke(ctx, c, reads, wire.BrokerClient.GetTrace, &wire.MessageName{Topic: topic, Id: id.String()}))
}

func (c *Client) Reset(ctx context.Context, group, topic string, to backend.Position) error {
	return invokeOnly(ctx, c, final, wire.BrokerClient.ResetOffset, &wire.ResetOffsetRequest{Group: group, Topic: topic, To: wire.To[wire.Position](to)})
}

func (c *Client) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return invokeOnly(ctx, c, repeatable, wire.BrokerClient.SetPaused, &wire.SetPausedRequest{Group: group, Topic: topic, Paused: paused})
}

func (c *Client) Redrive(ctx context.Context, group string, sel backend.Selection) (int, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.Redrive, &wire.RedriveRequest{Group: group, Selection: wire.SelectionOf(sel)})
	return int(res.GetCount()) + wire.CountOf(err), err
}

func (c *Client) Purge(ctx context.Context, topic string, sel backend.Selection) (int, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.Purge, &wire.PurgeRequest{Topic: topic, Selection: wire.SelectionOf(sel)})
	return int(res.GetCount()) + wire.CountOf(err), err
}

func (c *Client) RemoveMember(ctx context.Context, id string) error {
	return invokeOnly(ctx, c, repeatable, wire.BrokerClient.RemoveMember, &wire.MemberName{Id: id})
}
