package mq

import (
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// BrowseOptions selects the messages of a browse. By default it has all, oldest first.
type BrowseOptions struct {
	// From is the first message, and Before the first that is left out. [AtOffset] in either leaves
	// out the other queues.
	From, Before Position
	// Queues, if it is not empty, lists the queues to show.
	Queues []int
	Filter Filter
	// Newest reverses the order.
	Newest bool
	// Delayed shows the messages that are not due yet instead, in order of due time, to which [AtTime]
	// then refers. It cannot be combined with Newest or AtOffset.
	Delayed bool
	// Retrying, if it names a consumer group, shows only the messages that it has failed or postponed, and has
	// not finished. [Broker.Status] has their errors. It cannot be combined with Newest or Delayed.
	Retrying string
}

// Browse yields the messages that a topic holds, consumed or not, without affecting any consumer. It ends
// where the topic did when it began, or with an error.
func (b *Broker) Browse(ctx context.Context, topic string, opts *BrowseOptions) iter.Seq2[*Record, error] {
	o := orZero(opts)
	return b.browse(ctx, "browse", topic, backend.Query{
		From: o.From.plain, Before: o.Before.plain, Queues: o.Queues, Filter: o.Filter.plain, Newest: o.Newest, Delayed: o.Delayed,
		Retrying: o.Retrying,
	})
}

// FindByKey yields the messages of a topic that have key among their Keys, oldest first. A delayed message
// is found once it has entered its queue.
func (b *Broker) FindByKey(ctx context.Context, topic, key string) iter.Seq2[*Record, error] {
	if key == "" {
		return func(yield func(*Record, error) bool) {
			yield(nil, during("find by key", errs.Invalid("the key is empty")))
		}
	}
	return b.browse(ctx, "find by key", topic, backend.Query{Key: key})
}

func (b *Broker) browse(ctx context.Context, op, topic string, q backend.Query) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for at := (backend.Bookmark{}); !at.Done; {
			page, next, err := b.backend.Browse(ctx, topic, q, at)
			if err != nil {
				yield(nil, during(op, err))
				return
			}
			for _, r := range page {
				if !yield(recordOf(r), nil) {
					return
				}
			}
			at = next
		}
	}
}

// FindByID returns a message of a topic, which may be delayed but not half, or [ErrNotFound].
func (b *Broker) FindByID(ctx context.Context, topic string, id MessageID) (*Record, error) {
	parsed, err := parseID(id)
	var r backend.Record
	if err == nil {
		r, err = b.backend.FindByID(ctx, topic, parsed)
	}
	if err != nil {
		return nil, during("find by ID", err)
	}
	return recordOf(r), nil
}
