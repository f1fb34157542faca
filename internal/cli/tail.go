package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// followEvery is how often a topic is asked for new messages.
const followEvery = 200 * time.Millisecond

// bookmark is where a topic ended at some moment.
type bookmark struct {
	next map[int]int64 // the next offset of each queue that is not retired and drained
	from mq.Position   // at or shortly before that place
	// spread is set for a topic on several shards, whose messages are not stored in the order of their times. It has no from.
	spread bool
	// lack is set if a shard has not answered. Its queues then end where they did at the last bookmark.
	lack error
}

// endOf returns the end of a topic. Last is an earlier bookmark, or zero.
func endOf(ctx context.Context, b *mq.Broker, topic string, last bookmark) (bookmark, error) {
	end, err := knownEndOf(ctx, b, topic, last)
	return end, cmp.Or(err, end.lack)
}

// knownEndOf is endOf for a caller that can do without a shard.
func knownEndOf(ctx context.Context, b *mq.Broker, topic string, last bookmark) (bookmark, error) {
	t, err := b.Topic(ctx, topic)
	end := bookmark{next: map[int]int64{}, from: last.from, spread: len(operator.ShardsOf(t)) > 1}
	for _, q := range t.Queues {
		end.next[q.ID] = q.NextOffset
		if q.NextOffset < 0 {
			end.next[q.ID] = last.next[q.ID]
			end.lack = fmt.Errorf("%w: shard %d, which has a part of topic %q, has no leader", mq.ErrUnavailable, q.Shard, topic)
		}
	}
	if err != nil || end.spread || maps.Equal(end.next, last.next) {
		return end, err
	}
	for r, err := range operator.Where(b.Browse(ctx, topic, &mq.BrowseOptions{Newest: true}), end.includes) {
		if err == nil {
			end.from = mq.AtTime(r.StoredAt)
		}
		return end, err
	}
	return end, nil
}

// includes reports whether a message was there when the bookmark was made.
func (m bookmark) includes(r *mq.Record) bool {
	next, ok := m.next[r.QueueID]
	return !ok || r.Offset < next
}

// between yields the messages that entered a topic after one bookmark was made and before another was.
func between(ctx context.Context, b *mq.Broker, topic string, start, end bookmark, filter mq.Filter) iter.Seq2[*mq.Record, error] {
	if maps.Equal(start.next, end.next) {
		return func(func(*mq.Record, error) bool) {}
	}
	if end.spread {
		grown := slices.DeleteFunc(slices.Sorted(maps.Keys(end.next)), func(queue int) bool { return end.next[queue] <= start.next[queue] })
		return operator.Chain(grown, func(queue int) iter.Seq2[*mq.Record, error] {
			opts := &mq.BrowseOptions{From: mq.AtOffset(queue, start.next[queue]), Queues: []int{queue}, Filter: filter}
			return operator.Where(b.Browse(ctx, topic, opts), end.includes)
		})
	}
	return operator.Where(b.Browse(ctx, topic, &mq.BrowseOptions{From: start.from, Filter: filter}), func(r *mq.Record) bool {
		first, wasThere := start.next[r.QueueID]
		_, isThere := end.next[r.QueueID]
		return (wasThere || isThere) && r.Offset >= first && end.includes(r)
	})
}

func (a *app) tailCommand() *cobra.Command {
	var filter filterFlags
	var follow bool
	count := 10
	cmd := a.query("tail TOPIC", "Show a topic's newest messages, without disturbing any group", func(ctx context.Context, b *mq.Broker, args []string) error {
		topic := args[0]
		end, err := endOf(ctx, b, topic, bookmark{})
		if err != nil {
			return err
		}
		if err := filter.check(ctx, b, topic); err != nil {
			return err
		}
		// This also checks the filter, so it runs even if no message is wanted.
		newest, _, err := operator.Take(operator.Where(b.Browse(ctx, topic, &mq.BrowseOptions{Newest: true, Filter: filter.filter()}), end.includes), max(count, 1))
		if err != nil {
			return err
		}
		for _, r := range slices.Backward(newest[:min(count, len(newest))]) {
			if err := a.printMessage(r, 0); err != nil {
				return err
			}
		}
		if follow {
			return unlessStopped(ctx, a.follow(ctx, b, topic, end, filter.filter()))
		} else if len(newest) == 0 && !a.json {
			a.note("No messages.")
		}
		return nil
	})
	cmd.Flags().VarP(countFlag(&count), "limit", "n", "how many of the newest messages to show")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on showing messages as they arrive")
	filter.addTo(cmd)
	return cmd
}

func (a *app) follow(ctx context.Context, b *mq.Broker, topic string, start bookmark, filter mq.Filter) error {
	for sleep(ctx, followEvery) {
		end, err := knownEndOf(ctx, b, topic, start)
		if err != nil {
			return err
		}
		if end.lack != nil && start.lack == nil {
			a.note("Warning: %s; its messages follow once it is back.", describe(end.lack))
		}
		if _, err := operator.Each(between(ctx, b, topic, start, end, filter), 0, func(r *mq.Record) error { return a.printMessage(r, 0) }); err != nil {
			return err
		}
		start = end
	}
	return ctx.Err()
}

// unlessStopped drops the error of work whose usual end is a signal.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
