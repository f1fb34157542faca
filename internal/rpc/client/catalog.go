package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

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
