package mq

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// DeclareTopic creates a topic, or applies cfg's non-zero fields to one that exists, so it suits every
// start-up. A name has 1 to 127 ASCII letters, digits and characters of "_-.:/%|". It cannot start with "rmq_sys_"
// or "%RETRY%", and one that starts with "%DLQ%" is a [DeadLetterTopic].
func (b *Broker) DeclareTopic(ctx context.Context, name string, cfg *TopicConfig) (Topic, error) {
	t, err := b.backend.DeclareTopic(ctx, name, orZero(cfg))
	return t.Topic, during("declare topic", err)
}

// UpdateTopic lets edit change the configuration of an existing topic. A field that it sets to zero
// goes back to its default. If somebody else changes the topic meanwhile, edit is called again.
func (b *Broker) UpdateTopic(ctx context.Context, name string, edit func(*TopicConfig)) (Topic, error) {
	if edit == nil {
		return Topic{}, during("update topic", errs.Invalid("edit is nil"))
	}
	for {
		t, err := b.backend.Topic(ctx, name)
		replaced := false
		if err == nil {
			cfg := t.Config
			edit(&cfg)
			t, replaced, err = b.backend.ReplaceTopic(ctx, name, t.Version, cfg)
		}
		if replaced || err != nil {
			return t.Topic, during("update topic", err)
		}
	}
}

// DeleteTopic removes a topic with its messages, half ones too, and its subscriptions. A consumer that is
// left without a subscription fails with [ErrNotFound], as does a transaction without a message. One that is still
// open when the topic is made again reads it from its start.
func (b *Broker) DeleteTopic(ctx context.Context, name string) error {
	return during("delete topic", b.backend.DeleteTopic(ctx, name))
}

// Topic returns one topic, or [ErrNotFound].
func (b *Broker) Topic(ctx context.Context, name string) (Topic, error) {
	t, err := b.backend.Topic(ctx, name)
	return t.Topic, during("get topic", err)
}

// Topics returns all topics, sorted by name.
func (b *Broker) Topics(ctx context.Context) ([]Topic, error) {
	topics, err := b.backend.Topics(ctx)
	return convert(topics, func(t backend.Topic) Topic { return t.Topic }), during("list topics", err)
}
