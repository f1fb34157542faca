package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

func (c *Client) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (backend.Topic, error) {
	res, err := ask(ctx, c, repeatable, wire.BrokerClient.DeclareTopic, &wire.TopicChange{Topic: name, Config: wire.TopicConfigOf(cfg)})
	return res.Plain(), err
}

func (c *Client) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (backend.Topic, bool, error) {
	res, err := ask(ctx, c, final, wire.BrokerClient.ReplaceTopic, &wire.TopicChange{Topic: name, Version: version, Config: wire.TopicConfigOf(cfg)})
	return res.GetTopic().Plain(), res.GetReplaced(), err
}

func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return tell(ctx, c, final, wire.BrokerClient.DeleteTopic, &wire.TopicName{Topic: name})
}

func (c *Client) Topic(ctx context.Context, name string) (backend.Topic, error) {
	res, err := ask(ctx, c, reads, wire.BrokerClient.GetTopic, &wire.TopicName{Topic: name})
	return res.Plain(), err
}

func (c *Client) Topics(ctx context.Context) ([]backend.Topic, error) {
	res, err := ask(ctx, c, reads, wire.BrokerClient.ListTopics, &wire.Nothing{})
	return wire.Each(res.GetTopics(), (*wire.Topic).Plain), err
}

func (c *Client) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (backend.Group, error) {
	res, err := ask(ctx, c, repeatable, wire.BrokerClient.DeclareGroup, &wire.GroupChange{Group: name, Config: wire.GroupConfigOf(cfg)})
	return res.Plain(), err
}

func (c *Client) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (backend.Group, bool, error) {
	res, err := ask(ctx, c, final, wire.BrokerClient.ReplaceGroup, &wire.GroupChange{Group: name, Version: version, Config: wire.GroupConfigOf(cfg)})
	return res.GetGroup().Plain(), res.GetReplaced(), err
}

func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return tell(ctx, c, final, wire.BrokerClient.DeleteGroup, &wire.GroupName{Group: name})
}

func (c *Client) Group(ctx context.Context, name string) (backend.Group, error) {
	res, err := ask(ctx, c, reads, wire.BrokerClient.GetGroup, &wire.GroupName{Group: name})
	return res.Plain(), err
}

func (c *Client) Groups(ctx context.Context) ([]backend.Group, error) {
	res, err := ask(ctx, c, reads, wire.BrokerClient.ListGroups, &wire.Nothing{})
	return wire.Each(res.GetGroups(), (*wire.Group).Plain), err
}

func (c *Client) Unsubscribe(ctx context.Context, group, topic string) error {
	return tell(ctx, c, final, wire.BrokerClient.Unsubscribe, &wire.SubscriptionName{Group: group, Topic: topic})
}
