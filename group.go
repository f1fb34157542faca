package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
)

// Order says which messages wait for one another.
type Order int

const (
	// OrderByGroup delivers a message once the earlier ones of its [MessageGroup] are finished.
	OrderByGroup Order = iota + 1
	// OrderByQueue delivers a message once the earlier ones of its queue are finished. When the number
	// of queues changes, later messages wait for all that came before the change.
	OrderByQueue
	// OrderNone lets no message wait for another.
	OrderNone
)

// String returns "group", "queue" or "none".
func (o Order) String() string { return nameOf(int(o), "", "group", "queue", "none") }

// ExhaustPolicy says what a dead letter means for the messages that wait behind it.
type ExhaustPolicy int

const (
	// ContinueGroup delivers them.
	ContinueGroup ExhaustPolicy = iota + 1
	// HoldGroup keeps them waiting until the dead letter is redriven and acked, or purged.
	HoldGroup
)

// String returns "continue" or "hold".
func (p ExhaustPolicy) String() string { return nameOf(int(p), "", "continue", "hold") }

// ConsumerGroupConfig configures a consumer group.
type ConsumerGroupConfig struct {
	// MaxAttempts is the number of deliveries after which a message that keeps failing becomes a
	// dead letter. The default is 17.
	MaxAttempts int
	// Backoff is the wait after each failed attempt; the last entry repeats. The default is 10 s,
	// 30 s, each minute from 1 to 10, 20 min, 30 min, 1 h and 2 h. It has up to 1,024 entries, each
	// from zero to 100 years.
	Backoff []time.Duration
	// Order defaults to OrderByGroup. A change applies to the messages not yet reached.
	Order Order
	// OnExhausted defaults to ContinueGroup.
	OnExhausted ExhaustPolicy
	// DedupWindow, if positive, acks a message unseen if within that time the group has acked another of the
	// same topic, tag, keys and body. It applies to messages with keys, and not to pull consumers.
	DedupWindow time.Duration
}

// ConsumerGroup is a snapshot of a consumer group.
type ConsumerGroup struct {
	Name string
	// Config has its defaults filled in.
	Config ConsumerGroupConfig
	// Subscriptions is sorted by topic.
	Subscriptions []Subscription
}

// DeclareConsumerGroup creates a group, or applies cfg's non-zero fields to one that exists, so it suits
// every start-up. A name has 1 to 120 ASCII letters, digits and characters of "_-.:/%|", and cannot start with
// "CID_RMQ_SYS_".
func (b *Broker) DeclareConsumerGroup(ctx context.Context, name string, cfg *ConsumerGroupConfig) (ConsumerGroup, error) {
	g, err := b.backend.DeclareGroup(ctx, name, orZero(cfg).plain())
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
			cfg := groupOf(g).Config
			edit(&cfg)
			g, replaced, err = b.backend.ReplaceGroup(ctx, name, g.Version, cfg.plain())
		}
		if replaced || err != nil {
			return groupOf(g), during("update consumer group", err)
		}
	}
}

// DeleteConsumerGroup removes a group with its subscriptions and its dead-letter topic. Its open
// consumers fail with [ErrNotFound].
func (b *Broker) DeleteConsumerGroup(ctx context.Context, name string) error {
	defer b.halts.Add(1)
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

func (c ConsumerGroupConfig) plain() backend.GroupConfig {
	return backend.GroupConfig{
		MaxAttempts: c.MaxAttempts, Backoff: c.Backoff, Order: delivery.Order(c.Order),
		OnExhausted: backend.ExhaustPolicy(c.OnExhausted), DedupWindow: c.DedupWindow,
	}
}

func groupOf(g backend.Group) ConsumerGroup {
	c := g.Config
	return ConsumerGroup{
		Name: g.Name,
		Config: ConsumerGroupConfig{
			MaxAttempts: c.MaxAttempts, Backoff: c.Backoff, Order: Order(c.Order),
			OnExhausted: ExhaustPolicy(c.OnExhausted), DedupWindow: c.DedupWindow,
		},
		Subscriptions: convert(g.Subscriptions, func(s backend.Subscription) Subscription {
			return Subscription{s.Topic, Filter{s.Filter}, Position{s.Start}}
		}),
	}
}
