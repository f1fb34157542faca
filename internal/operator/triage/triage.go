// Package triage finds the trouble that the command line and the dashboard both report.
package triage

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

// A topic without subscribers is worth an alert from either of these sizes on. Below them, its first consumer has
// probably just not started yet.
const (
	unreadMessages = 1000
	unreadBytes    = 64 << 20
)

// Unread returns the topics in which messages pile up because no group subscribes. Those of dead letters and of
// retries need no subscriber.
func Unread(stats mq.Stats) (topics []mq.TopicStats) {
	subscribed := map[string]bool{}
	for _, s := range stats.Subscriptions {
		subscribed[s.Topic] = true
	}
	for _, t := range stats.Topics {
		internal := strings.HasPrefix(t.Name, backend.DeadLetterPrefix) || strings.HasPrefix(t.Name, backend.RetryPrefix)
		if !internal && !subscribed[t.Name] && t.Messages > 0 && (t.Messages >= unreadMessages || t.Bytes >= unreadBytes) {
			topics = append(topics, t)
		}
	}
	return topics
}

// Retry is a message that a group has failed and not finished, with where it stands in that group.
type Retry struct {
	*mq.Record
	Status mq.MessageStatus
}

// Retries yields those of a group in each topic in turn, oldest first. Without topics, it takes all of the group's.
func Retries(ctx context.Context, b *mq.Broker, group string, topics ...string) iter.Seq2[Retry, error] {
	return func(yield func(Retry, error) bool) {
		topics, err := topicsOf(ctx, b, group, topics)
		if err != nil {
			yield(Retry{}, err)
			return
		}
		for _, topic := range topics {
			for r, err := range b.Browse(ctx, topic, &mq.BrowseOptions{Retrying: group}) {
				if err != nil {
					yield(Retry{}, err)
					return
				}
				status, err := statusIn(ctx, b, group, r)
				if errors.Is(err, mq.ErrNotFound) { // it has just gone
					continue
				}
				if !yield(Retry{r, status}, err) || err != nil {
					return
				}
			}
		}
	}
}

func topicsOf(ctx context.Context, b *mq.Broker, group string, chosen []string) (topics []string, _ error) {
	if len(chosen) > 0 {
		return chosen, nil
	}
	g, err := b.ConsumerGroup(ctx, group)
	for _, s := range g.Subscriptions {
		topics = append(topics, s.Topic)
	}
	return topics, err
}

func statusIn(ctx context.Context, b *mq.Broker, group string, r *mq.Record) (mq.MessageStatus, error) {
	if d := r.Dead; d != nil && d.ConsumerGroup == group && r.Offset < 0 { // a RocketMQ 4 client has sent it back
		return mq.MessageStatus{ConsumerGroup: group, State: mq.StateRetrying, Attempts: d.Attempts, Reason: d.Reason, Until: r.DeliverAt}, nil
	}
	statuses, err := b.Status(ctx, r.Topic, r.ID)
	if err != nil {
		return mq.MessageStatus{}, err
	}
	i := slices.IndexFunc(statuses, func(s mq.MessageStatus) bool { return s.ConsumerGroup == group })
	if i < 0 {
		return mq.MessageStatus{}, mq.ErrNotFound
	}
	return statuses[i], nil
}
