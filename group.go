package mq

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/errs"
)

// ConsumerGroup is a snapshot of a consumer group.
type ConsumerGroup struct {
	Name string
	// Config has its defaults filled in.
	Config ConsumerGroupConfig
	// Subscriptions is sorted by topic.
	Subscriptions []Subscription
}

// DeclareConsumerGroup creates a group, or applies cfg's non-zero fields to one that exists, so it suits
// every start-up. A name has 1 to 255 ASCII letters, digits and characters of "_-.:/%|", and cannot start with
// "CID_RMQ_SYS_".
func (b *Broker) DeclareConsumerGroup(ctx context.Context, name string, cfg *ConsumerGroupConfig) (ConsumerGroup, error) {
	g, err := b.backend.DeclareGroup(ctx, name, orZero(cfg))
	return groupOf(g), during("declare consumer group", err)
}

// UpdateConsumerGroup lets edit change the configuration of an existing group. A field that it sets to
// zero goes back to its default. If somebody else changes the group meanwhile, edit is called again.
func (b *Broker) UpdateConsumerGroup(ctx context.Context, name string, edit func(*ConsumerGroupConfig)) (ConsumerGroup, error) {
	if edit == nil {
		return ConsumerGroup{}, during("update consumer group", errs.Invalid("edit is nil"))
	}
	for {
		g, err := b.backend.Group(ctx, name)
		replaced := false
		if err == nil {
			cfg := g.Config
			edit(&cfg)
			g, replaced, err = b.backend.ReplaceGroup(ctx, name, g.Version, cfg)
		}
		if replaced || err != nil {
			return groupOf(g), during("update consumer group", err)
		}
	}
}

// DeleteConsumerGroup removes a group with its subscriptions and its dead-letter topic. Its open
// consumers fail with [ErrNotFound].
func (b *Broker) DeleteConsumerGroup(ctx context.Context, name string) error {
	return during("delete consumer group", b.backend.DeleteGroup(ctx, name))
}

// ConsumerGroup returns one group, or [ErrNotFound].
func (b *Broker) ConsumerGroup(ctx context.Context, name string) (ConsumerGroup, error) {
	g, err := b.backend.Group(ctx, name)
	return groupOf(g), during("get consumer group", err)
}

// ConsumerGroups returns all groups, sorted by name.
func (b *Broker) ConsumerGroups(ctx context.Context) ([]ConsumerGroup, error) {
	groups, err := b.backend.Groups(ctx)
	return convert(groups, groupOf), during("list consumer groups", err)
}

// DeadLetterTopic returns the name of the topic that takes the messages a group gives up on. It is an
// ordinary topic, and may be subscribed to before its first message.
func DeadLetterTopic(group string) string { return backend.DeadLetterPrefix + group }

func groupOf(g backend.Group) ConsumerGroup {
	return ConsumerGroup{
		Name:   g.Name,
		Config: g.Config,
		Subscriptions: convert(g.Subscriptions, func(s backend.Subscription) Subscription {
			return Subscription{s.Topic, Filter{s.Filter}, Position{s.Start}}
		}),
	}
}

// Filter selects the messages of a subscription. The zero value matches everything.
type Filter struct{ plain backend.Filter }

// Tags matches messages whose tag is in a list such as "paid || shipped", "paid, shipped" or "paid OR shipped".
// "*" matches every message, with or without a tag.
//
// A tag may itself contain a comma or "OR", so "a,b" matches the tag "a,b" as well as "a" and "b". To match only
// the first, use SQL("TAGS = 'a,b'"). A space alone separates nothing.
func Tags(expr string) Filter { return Filter{backend.Filter{Expr: filter.ExpandTags(expr)}} }

// SQL matches messages by their properties, with a condition in RocketMQ's subset of SQL92, such as
// "TAGS = 'paid' AND amount > 100". A syntax error surfaces when the filter is used.
func SQL(expr string) Filter { return Filter{backend.Filter{Expr: expr, SQL: true}} }

// IsSQL reports whether the filter was made by [SQL].
func (f Filter) IsSQL() bool { return f.plain.SQL }

// String returns the filter's expression.
func (f Filter) String() string {
	if f.plain.Expr == "" {
		return "*"
	}
	return f.plain.Expr
}

// Subscription says which messages of a topic a consumer group gets.
type Subscription struct {
	Topic string
	// Filter applies to the messages that the group has yet to reach. Its consumers may have different ones, as in a
	// rolling deploy: each then gets only what its own matches, and the group passes over only what none does. One that
	// is unrelated to another open consumer's, such as a list of other tags, is an [ErrConflict].
	Filter Filter
	// Start is used only when the group first subscribes to the topic.
	Start Position
}

// Subscribe makes a topic keep its messages for a group, without opening a consumer. It creates the group and the
// topic as a consumer would, and suits every start-up: a group that already subscribes keeps its position.
//
// Another filter counts as that of a consumer which opens and closes at once. So it replaces the filter of a group
// without open consumers. Beside open ones it holds for 10 minutes, in which a consumer has to take it up, and is an
// [ErrConflict] if it is unrelated to theirs.
//
// Any kind of consumer may read the subscription later.
func (b *Broker) Subscribe(ctx context.Context, group string, sub Subscription) error {
	return during("subscribe", b.backend.SubscribeGroup(ctx, group, sub.plain()))
}

// Unsubscribe makes a group forget its progress in a topic, which then no longer keeps messages for
// it. A consumer that is left without a subscription fails with [ErrNotFound].
func (b *Broker) Unsubscribe(ctx context.Context, group, topic string) error {
	return during("unsubscribe", b.backend.Unsubscribe(ctx, group, topic))
}

func (s Subscription) plain() backend.Subscription {
	return backend.Subscription{Topic: s.Topic, Filter: s.Filter.plain, Start: s.Start.plain}
}
