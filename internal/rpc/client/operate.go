package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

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
