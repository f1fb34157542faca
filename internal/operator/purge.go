package operator

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq"
)

// purgeBatch is the most IDs that one call of Purge takes.
const purgeBatch = 1 << 16

// NewestTime returns when a topic's newest message was stored. That is zero if the topic is empty or missing.
func NewestTime(ctx context.Context, b *mq.Broker, topic string) (time.Time, error) {
	for r, err := range b.Browse(ctx, topic, &mq.BrowseOptions{Newest: true}) {
		if errors.Is(err, mq.ErrNotFound) {
			break
		} else if err != nil {
			return time.Time{}, err
		}
		return r.StoredAt, nil
	}
	return time.Time{}, nil
}

// PurgeThrough is [mq.Broker.Purge] for the selected messages that were stored no later than newest. The
// options have no IDs, and nil ones select all.
func PurgeThrough(ctx context.Context, b *mq.Broker, topic string, opts *mq.PurgeOptions, newest time.Time) (n int, _ error) {
	if newest.IsZero() {
		return 0, nil
	}
	var selected mq.PurgeOptions
	if opts != nil {
		selected = *opts
	}
	flush := func() error {
		if len(selected.IDs) == 0 { // the rest of the selection alone would take later messages too
			return nil
		}
		purged, err := b.Purge(ctx, topic, &selected)
		n += purged
		selected.IDs = selected.IDs[:0]
		return err
	}
	for r, err := range b.Browse(ctx, topic, &mq.BrowseOptions{Filter: selected.Filter}) {
		if err != nil {
			return n, err
		} else if r.StoredAt.After(newest) {
			continue
		}
		selected.IDs = append(selected.IDs, r.ID)
		if len(selected.IDs) == purgeBatch {
			if err := flush(); err != nil {
				return n, err
			}
		}
	}
	err := flush()
	return n, err
}
