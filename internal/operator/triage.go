// Package operator holds what the command line and the dashboard have in common, so that they sum up statistics, find
// trouble and delete dead letters in the same way. Below it, input reads what people type, show writes for them, and
// field lists the fields of a message.
//
// It uses only the public methods of [mq.Broker], so it works alike on an embedded and on a remote broker. It deletes
// only what an operator was asked about, and spares what arrived while they decided.
package operator

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/pocketmq/mq"
)

// Retry is a message that a group has failed and not finished, with where it stands in that group.
type Retry struct {
	*mq.Record
	Status mq.MessageStatus
}

// Retries yields those of a group in each topic in turn, oldest first. Without topics, it takes all of the group's.
func Retries(ctx context.Context, b *mq.Broker, group string, topics ...string) iter.Seq2[Retry, error] {
	return func(yield func(Retry, error) bool) {
		topics := topics
		if len(topics) == 0 {
			g, err := b.ConsumerGroup(ctx, group)
			if err != nil {
				yield(Retry{}, err)
				return
			}
			topics = TopicsOf(g)
		}
		for r, err := range Chain(topics, func(topic string) iter.Seq2[*mq.Record, error] {
			return b.Browse(ctx, topic, &mq.BrowseOptions{Retrying: group})
		}) {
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

// TopicsOf returns the topics to which a group subscribes.
func TopicsOf(g mq.ConsumerGroup) []string {
	return Map(g.Subscriptions, func(s mq.Subscription) string { return s.Topic })
}

func statusIn(ctx context.Context, b *mq.Broker, group string, r *mq.Record) (mq.MessageStatus, error) {
	if d := r.Retry; d != nil && d.ConsumerGroup == group && r.Offset < 0 { // a RocketMQ 4 client has sent it back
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

// Explain says why a group is done with a message that it has not acked. It is empty for any other state.
func Explain(state mq.MessageState) string {
	switch state {
	case mq.StateFiltered:
		return "left out by the group's filter"
	case mq.StateSkipped:
		return "passed by a reset, or before the group's start"
	case mq.StateDiscarded:
		return "failed, and its dead letter is deleted"
	case mq.StateCancelled:
		return "withdrawn before the group had finished it"
	default:
		return ""
	}
}
