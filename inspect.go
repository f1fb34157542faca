package mq

import (
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/snapshot"
)

// Stats describes the broker. It is cheap enough to call every second: it reads only the message at which a
// subscription stands, if that has moved, and counts each new one once for a subscription with a filter.
//
// On a cluster with several shards it does without those that have no quorum, so that it can show them. Such a shard has no
// Leader in [ClusterStats], and its messages are missing from all figures.
func (b *Broker) Stats(ctx context.Context) (Stats, error) {
	s, err := b.backend.Stats(ctx)
	if err != nil {
		return Stats{}, during("stats", err)
	}
	return s, nil
}

// Backlog returns a group's backlog in a topic, or [ErrNotFound] if it is not subscribed. What it shows
// as finished is confirmed.
func (b *Broker) Backlog(ctx context.Context, group, topic string) (Backlog, error) {
	backlog, err := b.backend.Backlog(ctx, group, topic)
	return backlog, during("backlog", err)
}

// BacklogByTenant divides a group's backlog in a topic by priority and tenant, or returns [ErrNotFound] if it is not
// subscribed. It reads the topic from the oldest unfinished message on, so call it on demand, and not to watch a group.
// The broker goes on working meanwhile, and the counts are not of one instant.
func (b *Broker) BacklogByTenant(ctx context.Context, group, topic string) (BacklogBreakdown, error) {
	breakdown, err := b.backend.BacklogByTenant(ctx, group, topic)
	return breakdown, during("backlog by tenant", err)
}

// GroupBacklog returns how many messages of one message group a consumer group has come to and not finished,
// under [OrderByGroup]. A running consumer with a free handler comes to each as it arrives. The call is cheap
// enough to make before each send, so that one stuck message group does not fill its topic.
func (b *Broker) GroupBacklog(ctx context.Context, group, topic string, of MessageGroup) (int64, error) {
	n, err := b.backend.GroupBacklog(ctx, group, topic, string(of))
	return n, during("group backlog", err)
}

// BlockedGroups yields the message groups that are blocked for a consumer group, the one with the oldest
// message first. An error ends it.
func (b *Broker) BlockedGroups(ctx context.Context, group, topic string) iter.Seq2[BlockedGroup, error] {
	return func(yield func(BlockedGroup, error) bool) {
		for from := uint64(0); ; {
			page, err := b.backend.BlockedGroups(ctx, group, topic, from)
			if err != nil {
				yield(BlockedGroup{}, during("list blocked groups", err))
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, g := range page {
				from = g.Next
				if !yield(g.BlockedGroup, nil) {
					return
				}
			}
		}
	}
}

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

// FindByKey yields the messages of a topic that have key among their Keys: those in its queues, oldest first, and then
// the delayed ones, whose Offset is -1. The first come from an index. The others are found by reading all of the topic's
// delayed messages, which a loop that stops before them does not pay for. An error, such as the end of ctx, ends it.
//
// Like [Broker.FindByID], it leaves out half messages, which may never be sent. [Broker.PendingTxs] has those.
func (b *Broker) FindByKey(ctx context.Context, topic, key string) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		if key == "" {
			yield(nil, during("find by key", errs.Invalid("the key is empty")))
			return
		}
		delayed := map[MessageID]bool{} // These come again if they fall due during the search.
		for r, err := range b.browse(ctx, "find by key", topic, backend.Query{Key: key, AlsoDelayed: true}) {
			if err == nil && r.Offset == backend.Unplaced {
				delayed[r.ID] = true
			} else if err == nil && delayed[r.ID] {
				continue
			}
			if !yield(r, err) {
				return
			}
		}
	}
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

// Status returns where a message stands in each group that subscribes to its topic, sorted by group. Once only a
// redriven copy is left, that is its group alone. It fails as [Broker.FindByID] does.
func (b *Broker) Status(ctx context.Context, topic string, id MessageID) ([]MessageStatus, error) {
	parsed, err := parseID(id)
	var statuses []MessageStatus
	if err == nil {
		statuses, err = b.backend.Status(ctx, topic, parsed)
	}
	if err != nil {
		return nil, during("status", err)
	}
	return statuses, nil
}

// Trace returns a message's history, oldest first: what has happened to it while its topic had
// [TopicConfig.Trace] set. Each event is stored with the change that it records, and goes when the message
// goes. Trace fails as [Broker.FindByID] does.
func (b *Broker) Trace(ctx context.Context, topic string, id MessageID) ([]TraceEvent, error) {
	parsed, err := parseID(id)
	var events []TraceEvent
	if err == nil {
		events, err = b.backend.Trace(ctx, topic, parsed)
	}
	if err != nil {
		return nil, during("trace", err)
	}
	return events, nil
}

// Verify reads every byte of a snapshot of the broker, which goes on working meanwhile, and checks that all
// of it decodes and agrees: definitions, logs, offsets, timers, half messages and each subscription's
// progress. It returns [ErrCorrupt], naming the first flaw, and repairs nothing. A change within a body
// is found only by a store that keeps checksums, as the default one does. If a dialled broker has a format
// that this release does not know, Verify returns [ErrInvalid].
func (b *Broker) Verify(ctx context.Context) (Verification, error) {
	counts, err := snapshot.Verify(b.backend.Export(ctx))
	return counts, during("verify", err)
}
