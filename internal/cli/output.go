package cli

import (
	"bytes"
	"context"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// noteStale tells the user if statistics come from a replica's own copy, and has all later JSON marked likewise.
func (a *app) noteStale(stats mq.Stats) {
	a.stale = stats.Stale
	if a.stale {
		a.note("This is node %s's own copy, which may be behind the cluster.", stats.Cluster.Node)
	}
}

// readStats is for a command that shows figures. If they lack a shard, it tells the user, and has all later JSON marked likewise.
func (a *app) readStats(ctx context.Context, b *mq.Broker) (mq.Stats, error) {
	stats, err := b.Stats(ctx)
	a.missingShards = operator.MissingShards(stats)
	if len(a.missingShards) > 0 {
		a.note("Warning: %s", describeMissing(a.missingShards))
	}
	return stats, err
}

func describeMissing(shards []int) string {
	return "the figures are incomplete, since they lack all that lies on " + operator.NameShards(shards) + "; for the cause, run: pocketmq cluster status"
}

// printJSON writes an object as one line.
func (a *app) printJSON(w io.Writer, value any) error {
	if !a.stale && len(a.missingShards) == 0 {
		return show.JSON(w, value)
	}
	var line bytes.Buffer
	if err := show.JSON(&line, value); err != nil {
		return err
	}
	line.Truncate(line.Len() - len("}\n"))
	if len(a.missingShards) > 0 {
		line.WriteString(`,"missingShards":[` + strings.Join(operator.Map(a.missingShards, strconv.Itoa), ",") + "]")
	}
	if a.stale {
		line.WriteString(`,"stale":true`)
	}
	line.WriteString("}\n")
	_, err := line.WriteTo(w)
	return err
}

// report prints a command's result: a value for scripts, or a sentence for people.
func (a *app) report(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(a.Stdout, value)
	}
	return show.Line(a.Stdout, format, args...)
}

// detail prints one value for scripts, or tables for people.
func (a *app) detail(value any, tables ...[][]string) error {
	if a.json {
		return a.printJSON(a.Stdout, value)
	}
	return show.Tables(a.Stdout, tables...)
}

// change is the result of a command that has changed something.
type change struct {
	Done        string `json:"done"`
	Group       string `json:"group,omitempty"`
	Topic       string `json:"topic,omitempty"`
	Schedule    string `json:"schedule,omitempty"`
	Transaction string `json:"transaction,omitempty"`
	Node        string `json:"node,omitempty"`
	Shard       *int   `json:"shard,omitempty"`
	Directory   string `json:"directory,omitempty"`
	Messages    *int   `json:"messages,omitempty"`
	Backlog     *int64 `json:"backlog,omitempty"`
}

// reportChange prints the result of a change, or returns the error with which it has failed.
func (a *app) reportChange(err error, c change, format string, args ...any) error {
	if err != nil {
		return err
	}
	return a.report(c, format, args...)
}

// list is [stream] for items that are all in memory, and are their own JSON.
func list[T any](a *app, items []T, row func(T) []string, none string, header ...string) error {
	return stream(a, func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}, 0, func(item T) T { return item }, row, none, header...)
}

func addLimitFlag(cmd *cobra.Command, limit *int) {
	*limit = 100
	cmd.Flags().VarP(countFlag(limit), "limit", "n", "the most to show, or 0 for all")
}

// stream lists items as they come for scripts, and in a table for people. It keeps only the rows in memory.
func stream[T, View any](a *app, items iter.Seq2[T, error], limit int, view func(T) View, row func(T) []string, none string, header ...string) error {
	rows := [][]string{header}
	more, err := operator.Each(items, limit, func(item T) error {
		if a.json {
			return a.printJSON(a.Stdout, view(item))
		}
		rows = append(rows, row(item))
		return nil
	})
	if err == nil && len(rows) > 1 {
		err = show.Tables(a.Stdout, rows)
	} else if err == nil && !a.json {
		a.note("%s", none)
	}
	a.noteLimit(more, limit)
	return err
}

func (a *app) noteLimit(more bool, limit int) {
	if more {
		a.note("Only the first %d are shown; --limit 0 shows all.", limit)
	}
}
