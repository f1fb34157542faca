package wire

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/mqtype"
)

// TopicConfigOf converts to the wire.
func TopicConfigOf(c mqtype.TopicConfig) *TopicConfig {
	return &TopicConfig{
		Type: TopicType(Narrow(c.Type)), Queues: Narrow(c.Queues), Retention: DurationOf(c.Retention), MaxAge: DurationOf(c.MaxAge),
		MaxBytes: c.MaxBytes, WhenFull: FullPolicy(Narrow(c.WhenFull)), Perm: Perm(Narrow(c.Perm)),
		DedupWindow: DurationOf(c.DedupWindow), Trace: c.Trace,
	}
}

// Plain converts from the wire.
func (c *TopicConfig) Plain() mqtype.TopicConfig {
	return mqtype.TopicConfig{
		Type: mqtype.TopicType(c.GetType()), Queues: int(c.GetQueues()), Retention: c.GetRetention().AsDuration(), MaxAge: c.GetMaxAge().AsDuration(),
		MaxBytes: c.GetMaxBytes(), WhenFull: mqtype.FullPolicy(c.GetWhenFull()), Perm: mqtype.Perm(c.GetPerm()),
		DedupWindow: c.GetDedupWindow().AsDuration(), Trace: c.GetTrace(),
	}
}

// TopicOf converts to the wire.
func TopicOf(t backend.Topic) *Topic {
	return &Topic{Name: t.Name, Version: t.Version, Config: TopicConfigOf(t.Config), Queues: Each(t.Queues, func(q mqtype.Queue) *Queue {
		return &Queue{Id: Narrow(q.ID), FirstOffset: q.FirstOffset, NextOffset: q.NextOffset}
	})}
}

// Plain converts from the wire.
func (t *Topic) Plain() backend.Topic {
	queues := Each(t.GetQueues(), func(q *Queue) mqtype.Queue {
		return mqtype.Queue{ID: int(q.GetId()), FirstOffset: q.GetFirstOffset(), NextOffset: q.GetNextOffset()}
	})
	return backend.Topic{Topic: mqtype.Topic{Name: t.GetName(), Config: t.GetConfig().Plain(), Queues: queues}, Version: t.GetVersion()}
}

// GroupConfigOf converts to the wire.
func GroupConfigOf(c mqtype.ConsumerGroupConfig) *GroupConfig {
	return &GroupConfig{
		MaxAttempts: int64(c.MaxAttempts), Backoff: Each(c.Backoff, durationpb.New), Order: Order(Narrow(c.Order)),
		OnExhausted: ExhaustPolicy(Narrow(c.OnExhausted)), DedupWindow: DurationOf(c.DedupWindow),
	}
}

// Plain converts from the wire.
func (c *GroupConfig) Plain() mqtype.ConsumerGroupConfig {
	return mqtype.ConsumerGroupConfig{
		MaxAttempts: int(c.GetMaxAttempts()), Backoff: Each(c.GetBackoff(), (*durationpb.Duration).AsDuration), Order: mqtype.Order(c.GetOrder()),
		OnExhausted: mqtype.ExhaustPolicy(c.GetOnExhausted()), DedupWindow: c.GetDedupWindow().AsDuration(),
	}
}

// GroupOf converts to the wire.
func GroupOf(g backend.Group) *Group {
	return &Group{Name: g.Name, Version: g.Version, Config: GroupConfigOf(g.Config), Subscriptions: Each(g.Subscriptions, SubscriptionOf)}
}

// Plain converts from the wire.
func (g *Group) Plain() backend.Group {
	return backend.Group{
		Name: g.GetName(), Version: g.GetVersion(), Config: g.GetConfig().Plain(), Subscriptions: Each(g.GetSubscriptions(), (*Subscription).Plain),
	}
}

// SubscriptionOf converts to the wire.
func SubscriptionOf(s backend.Subscription) *Subscription {
	return &Subscription{Topic: s.Topic, Filter: FilterOf(s.Filter), Start: PositionOf(s.Start)}
}

// Plain converts from the wire.
func (s *Subscription) Plain() backend.Subscription {
	return backend.Subscription{Topic: s.GetTopic(), Filter: s.GetFilter().Plain(), Start: s.GetStart().Plain()}
}

// FilterOf converts to the wire.
func FilterOf(f backend.Filter) *Filter { return &Filter{Expression: f.Expr, Sql: f.SQL} }

// Plain converts from the wire.
func (f *Filter) Plain() backend.Filter {
	return backend.Filter{Expr: f.GetExpression(), SQL: f.GetSql()}
}

// PositionOf converts to the wire.
func PositionOf(p backend.Position) *Position {
	return &Position{Kind: Position_Kind(Narrow(p.Kind)), Time: TimeOf(p.Time), Queue: Narrow(p.Queue), Offset: p.Offset}
}

// Plain converts from the wire.
func (p *Position) Plain() backend.Position {
	return backend.Position{Kind: backend.PositionKind(p.GetKind()), Time: Nanos(p.GetTime()), Queue: int(p.GetQueue()), Offset: p.GetOffset()}
}
