package router

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
)

func (r *Router) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	if r.dir.Known() == 1 || len(messages) == 0 {
		if err := r.dir.Shard(0).Send(ctx, messages, results); !directory.Moved(err) {
			return err
		}
	}
	return r.onLead(ctx, messages, func(ctx context.Context, spread *directory.Spread) error {
		if spread.Across {
			return r.dir.Shard(spread.Lead).SendAcross(ctx, messages, results)
		}
		return r.dir.Shard(spread.Lead).Send(ctx, messages, results)
	})
}

// onLead routes messages, and makes a call with them. It passes over a shard that is out of reach if others may take them.
func (r *Router) onLead(ctx context.Context, messages []backend.Outgoing, call func(context.Context, *directory.Spread) error) error {
	c := directory.Chooser{Turn: r.turn.Add(1), Prefer: backend.NoShard}
	origin := messages[0].Origin
	if origin != nil { // Its repeat has to go the same way, through any node.
		c.Turn = backend.Hash(origin.Sender.Client[:]) + uint64(origin.Sender.Slot) + origin.Seq
	}
	return r.dir.Retry(ctx, func() error {
		for {
			spread, err := r.dir.Spread(ctx, messages, c)
			if err != nil {
				return err
			}
			if origin != nil || !slices.Contains(spread.Free, spread.Lead) || slices.Contains(c.Avoid, spread.Lead) {
				err = call(ctx, &spread)
			} else if err = call(backend.WithPatience(ctx, directory.Brief), &spread); directory.Unreachable(err) && ctx.Err() == nil {
				c.Avoid = append(c.Avoid, spread.Lead)
				continue
			}
			if directory.Moved(err) {
				r.dir.DoubtAll(messages)
			} else if !spread.Across && r.dir.Known() > 1 { // A span's host names the shard itself.
				err = directory.OnShard(spread.Lead, err)
			}
			return err
		}
	})
}

func (r *Router) Recall(ctx context.Context, topic string, id record.ID) error {
	return r.changeMessage(ctx, topic, id, func(s backend.Shard) error { return s.Recall(ctx, topic, id) })
}

func (r *Router) Reschedule(ctx context.Context, topic string, id record.ID, at int64) error {
	return r.changeMessage(ctx, topic, id, func(s backend.Shard) error { return s.Reschedule(ctx, topic, id, at) })
}
