package mq

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/snapshot"
)

// ResetOffset makes everything from a position on undelivered for one group and topic, and skips what is unfinished
// before it, whether or not consumers are running. Leases, pending retries and holds are dropped. [Latest]
// skips the backlog, and [AtOffset] leaves the other queues alone. The zero position, the zero time and a
// time in the future are an [ErrInvalid]. A message group still waits for a push handler that is running.
func (b *Broker) ResetOffset(ctx context.Context, group, topic string, to Position) error {
	return during("reset offset", b.backend.ResetOffset(ctx, group, topic, to.plain))
}

// Pause stops a group's deliveries from a topic until [Broker.Resume], across restarts too. Consumers wait,
// and can still settle what they hold. Broadcast consumers are not affected.
func (b *Broker) Pause(ctx context.Context, group, topic string) error {
	return during("pause", b.backend.SetPaused(ctx, group, topic, true))
}

// Resume ends a [Broker.Pause].
func (b *Broker) Resume(ctx context.Context, group, topic string) error {
	return during("resume", b.backend.SetPaused(ctx, group, topic, false))
}

// RedriveOptions selects the dead letters that match all of its fields that are set. With none set, it selects
// nothing. Only nil options select all.
type RedriveOptions struct {
	// IDs, unless it is nil, lists up to 65,536 messages. Those that are not there are skipped.
	IDs    []MessageID
	Filter Filter
	// Group selects the messages of one message group. An empty one does not narrow the selection.
	Group MessageGroup
}

// Redrive takes dead letters out of a group's dead-letter topic and hands them back to that group alone, as
// attempt 1 under their original topic. One that holds its message group returns to the head of it, and any
// other joins the tail. It is delivered whatever the subscription's filter is by then.
//
// It returns how many it has moved, also with an error. That is [ErrNotFound] if some had to stay because
// the group no longer subscribes to their topic.
func (b *Broker) Redrive(ctx context.Context, group string, opts *RedriveOptions) (n int, err error) {
	sel, err := selection((*PurgeOptions)(opts))
	if err == nil {
		n, err = b.backend.Redrive(ctx, group, sel)
	}
	return n, during("redrive", err)
}

// PurgeOptions selects the messages that match all of its fields that are set. With none set, it selects
// nothing. Only nil options select all.
type PurgeOptions struct {
	// IDs, unless it is nil, lists up to 65,536 messages. Those that are not there are skipped.
	IDs    []MessageID
	Filter Filter
	// Group selects the messages of one message group. An empty one does not narrow the selection.
	Group MessageGroup
}

// Purge deletes messages from a topic for good and for all groups, consumed or not, but leaves delayed and half
// ones. It does not wait for handlers that are running on them, but their message groups do. It frees their
// dedup keys, and the message group that a dead letter holds. Purge returns how many it has deleted, also with an error.
func (b *Broker) Purge(ctx context.Context, topic string, opts *PurgeOptions) (n int, err error) {
	sel, err := selection(opts)
	if err == nil {
		n, err = b.backend.Purge(ctx, topic, sel)
	}
	return n, during("purge", err)
}

func selection(o *PurgeOptions) (backend.Selection, error) {
	if o == nil {
		return backend.Selection{All: true}, nil
	}
	ids := o.IDs
	sel := backend.Selection{ByID: ids != nil, Filter: o.Filter.plain, Group: string(o.Group)}
	if sel.Unsaid() {
		sel.ByID = true // An empty list matches nothing.
	}
	if err := backend.CheckBatchLength(len(ids)); err != nil {
		return sel, err
	}
	for _, id := range ids {
		parsed, err := parseID(id)
		if err != nil {
			return sel, err
		}
		sel.IDs = append(sel.IDs, parsed)
	}
	return sel, nil
}

// Backup copies a snapshot of the broker, which goes on working meanwhile, into dir. The snapshot holds all
// that was confirmed before the call. To restore it, [Open] dir: the broker starts as it would after a crash.
//
// Dir must be missing or empty; anything else is an [ErrInvalid], and is left alone. A backup that fails, or
// is ended by ctx or [Broker.Close], removes what it has written. If the process dies instead, Open refuses
// the part that was copied.
func (b *Broker) Backup(ctx context.Context, dir string) error {
	if err := cmp.Or(ctx.Err(), b.closedOrErr()); err != nil {
		return during("back up", err)
	}
	return during("back up", snapshot.Backup(dir, b.backend.Export(ctx), b.parts.Logger))
}
