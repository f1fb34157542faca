package mq

import (
	"context"
	"time"
)

// Backlog counts the messages of a topic that a consumer group has not finished. Those that its filter
// excludes are not among them.
type Backlog struct {
	// Ready includes the messages that wait behind their message group. InFlight are leased, and
	// Retrying wait for a backoff to pass.
	Ready, InFlight, Retrying int64
	// OldestAge is how long ago the oldest of them entered its queue.
	OldestAge time.Duration
}

// Backlog returns a group's backlog in a topic, or [ErrNotFound] if it is not subscribed. What it shows
// as finished is confirmed.
func (b *Broker) Backlog(ctx context.Context, group, topic string) (Backlog, error) {
	backlog, err := b.backend.Backlog(ctx, group, topic)
	return Backlog(backlog), during("backlog", err)
}
