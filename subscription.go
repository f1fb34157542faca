package mq

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
)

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

// Unsubscribe makes a group forget its progress in a topic, which then no longer keeps messages for
// it. A consumer that is left without a subscription fails with [ErrNotFound].
func (b *Broker) Unsubscribe(ctx context.Context, group, topic string) error {
	defer b.halts.Add(1)
	return during("unsubscribe", b.backend.Unsubscribe(ctx, group, topic))
}

func (s Subscription) plain() backend.Subscription {
	return backend.Subscription{Topic: s.Topic, Filter: s.Filter.plain, Start: s.Start.plain}
}
