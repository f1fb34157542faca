package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// exportHorizon is the time within which a delayed message is expected to come due during an export. Only
// the IDs of those are kept in memory.
const exportHorizon = 6 * time.Hour

// selection says which messages of a topic to export.
type selection struct {
	from, before position
	filter       filterFlags
	delayedOnly  bool
}

func (a *app) exportCommand() *cobra.Command {
	var s selection
	cmd := a.query("export TOPIC", "Write a topic's messages as JSON Lines, which 'send --jsonl' reads", func(ctx context.Context, b *mq.Broker, args []string) error {
		stats, err := b.Stats(ctx)
		if err != nil {
			return err
		}
		topic, err := b.Topic(ctx, args[0])
		if err != nil {
			return err
		}
		undelayed := topic.Config.Type != mq.Mixed && topic.Config.Type != mq.Delay
		counts := operator.TopicStats(stats, args[0])
		total := counts.Messages + counts.Delayed
		if a.StdoutIsTerminal {
			total = 0 // the lines show the progress
		} else if s != (selection{}) {
			total = unknownTotal
		}
		progress := a.progress("Exporting", total)
		defer progress.stop()
		out, n := bufio.NewWriterSize(a.Stdout, 64<<10), 0
		err = s.export(ctx, b, args[0], func(r *mq.Record) error {
			n++
			progress.add(1)
			if undelayed && r.Offset >= 0 { // A schedule's tick has a time, with which such a topic would not take it back.
				r.DeliverAt = time.Time{}
			}
			if err := dropFreedKey(ctx, b, r); err != nil {
				return err
			}
			return a.printJSON(out, jsonl.Of(r))
		})
		err = cmp.Or(err, out.Flush())
		if err != nil && n > 0 {
			return fmt.Errorf("the export is incomplete: %w", err)
		}
		progress.stop()
		if err == nil && a.StderrIsTerminal {
			a.note("Exported %s.", show.Count(n, "message"))
		}
		return err
	})
	cmd.Long = cmd.Short + ".\n\nConsumed messages are included. Delayed ones come last, unless --before or an offset leaves them out.\nTo move the schedules too, use 'pocketmq schedules export'."
	cmd.Flags().Var(positionFlag(&s.from), "from", "the first message: "+input.PositionForms)
	cmd.Flags().Var(positionFlag(&s.before), "before", "the first message to leave out")
	cmd.Flags().BoolVar(&s.delayedOnly, "delayed", false, "only the messages that are not due yet")
	cmd.MarkFlagsMutuallyExclusive("delayed", "from")
	cmd.MarkFlagsMutuallyExclusive("delayed", "before")
	s.filter.addTo(cmd)
	return cmd
}

// dropFreedKey takes an until-done key from a message that a later one may share it with. A copy is unfinished, and so
// would make that one a duplicate. One group's ack is enough, since it may have sent a successor.
func dropFreedKey(ctx context.Context, b *mq.Broker, r *mq.Record) error {
	if r.DedupMode != mq.DedupUntilDone || r.Offset < 0 {
		return nil
	}
	statuses, err := b.Status(ctx, r.Topic, r.ID)
	if err != nil && !errors.Is(err, mq.ErrNotFound) {
		return err
	}
	acked := slices.ContainsFunc(statuses, func(s mq.MessageStatus) bool { return s.State == mq.StateCommitted })
	needed := slices.ContainsFunc(statuses, func(s mq.MessageStatus) bool { return s.State < mq.StateCommitted })
	if err != nil || r.Dead != nil || r.Retry != nil || acked || len(statuses) > 0 && !needed {
		r.DedupKey, r.DedupMode = "", mq.DedupWithinWindow
	}
	return nil
}

// export writes each message once, even one that moves from the delayed to the stored ones meanwhile.
func (s *selection) export(ctx context.Context, b *mq.Broker, topic string, write func(*mq.Record) error) error {
	if err := s.filter.check(ctx, b, topic); err != nil {
		return err
	}
	filter := s.filter.filter()
	delayed := b.Browse(ctx, topic, &mq.BrowseOptions{Delayed: true, Filter: filter})
	if s.delayedOnly {
		_, err := operator.Each(delayed, 0, write)
		return err
	}
	start, err := endOf(ctx, b, topic, bookmark{})
	if err != nil {
		return err
	}
	stored := b.Browse(ctx, topic, &mq.BrowseOptions{From: s.from.Position, Before: s.before.Position, Filter: filter})
	if _, err := operator.Each(operator.Where(stored, start.includes), 0, write); err != nil || s.before.set || s.from.inQueue {
		return err
	}

	written, horizon := map[mq.MessageID]bool{}, b.Now().Add(exportHorizon)
	if _, err := operator.Each(delayed, 0, func(r *mq.Record) error {
		if r.DeliverAt.Before(horizon) {
			written[r.ID] = true
		}
		return write(r)
	}); err != nil {
		return err
	}
	end, err := endOf(ctx, b, topic, start)
	if err != nil {
		return err
	}
	released := func(r *mq.Record) bool { return !r.DeliverAt.IsZero() && !written[r.ID] }
	_, err = operator.Each(operator.Where(between(ctx, b, topic, start, end, filter), released), 0, write)
	return err
}
