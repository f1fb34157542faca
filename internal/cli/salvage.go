package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/operator/show"
	"github.com/pocketmq/mq/internal/snapshot"
	"github.com/pocketmq/mq/storage"
)

type salvageView struct {
	Directory string           `json:"directory"`
	Copied    verificationView `json:"copied"`
	Files     []string         `json:"damagedFiles"`
	Missing   []string         `json:"missing"`
}

func (a *app) salvageCommand() *cobra.Command {
	const short = "Copy what can be read of a damaged broker into a new directory, and list what is missing"
	return &cobra.Command{
		Use: "salvage DAMAGED NEW", Short: short, Args: checkArgs,
		Long: short + ".\n\nThe damaged directory stays as it is. The new one is a broker's directory: serve it.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkNewDirectory(args[1]); err != nil {
				return err
			}
			var r snapshot.Report
			err := a.busy("Salvaging", func() (err error) {
				r, err = snapshot.Salvage(cmd.Context(), args[0], args[1], a.logger(slog.LevelWarn))
				return err
			})
			switch {
			case errors.Is(err, storage.ErrForeign):
				return fail(exitInvalid, "%w", err)
			case err != nil:
				return err
			}
			return a.printSalvage(viewSalvage(args[1], &r))
		},
	}
}

func viewSalvage(dir string, r *snapshot.Report) *salvageView {
	view := &salvageView{Directory: dir, Copied: verificationView(r.Verification), Files: []string{}, Missing: []string{}}
	sharded, damaged := len(r.Shards) > 0, false
	for n, shard := range append([]snapshot.Report{*r}, r.Shards...) {
		owner, label := "", ""
		if sharded {
			owner, label = fmt.Sprintf(" of shard %d", n), fmt.Sprintf("Shard %d: ", n)
		}
		for _, name := range slices.Sorted(maps.Keys(shard.Files)) {
			view.Files = append(view.Files, name+owner+" "+shard.Files[name])
		}
		for _, line := range describeLosses(&shard) {
			view.Missing, damaged = append(view.Missing, label+line), true
		}
	}
	if r.Node {
		view.Missing = append(view.Missing, "The source is a cluster's node. The copy is a single broker, and lacks what that node had yet to apply.")
	}
	if sharded && (damaged || r.Node) {
		view.Missing = append(view.Missing, "The shards may be from different moments, so a recent batch or transaction over several may hold on only some of them.")
	}
	return view
}

func (a *app) printSalvage(v *salvageView) error {
	if a.json {
		return a.printJSON(a.Stdout, v)
	}
	c := v.Copied
	lines := []string{fmt.Sprintf("Copied %s, %s and %s to %s.",
		show.Count(c.Topics, "topic"), show.Count(c.ConsumerGroups, "group"), show.Count(c.Messages+c.Delayed+c.Half, "message"), v.Directory)}
	for _, file := range v.Files {
		lines = append(lines, "The file "+file+".")
	}
	lines = append(lines, v.Missing...)
	if len(v.Missing) == 0 {
		lines = append(lines, "Nothing is known to be missing.")
	}
	var err error
	for _, line := range lines {
		err = errors.Join(err, show.Line(a.Stdout, "%s", line))
	}
	return err
}

// describeLosses returns a sentence for each thing that is missing.
func describeLosses(r *snapshot.Report) []string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if r.Empty {
		add("Missing: the whole shard, whose directory is empty.")
	}
	if r.Newest > 0 {
		since := "No message is left from before."
		if !r.LastMessage.IsZero() {
			since = "The newest message that is left was sent at " + show.Time(r.LastMessage) + "."
		}
		add("Missing: the end of the history, at least %s. Their sends are lost, and their acks are undone. %s", show.Count(int64(r.Newest), "commit"), since)
	}
	for _, t := range r.Topics {
		for _, gap := range t.Gaps {
			add("Missing: %s", describeGap(t.Topic, gap))
		}
		if t.Delayed > 0 {
			add("Missing: %s of topic %q.", show.Count(t.Delayed, "delayed message"), t.Topic)
		}
	}
	for _, id := range r.Transactions {
		add("Missing: the pending transaction %s, which had lost a message.", id)
	}
	for _, id := range r.LostVerdicts {
		add("Missing: the verdict on %s. The shards that had not heard of it drop their messages of that batch or transaction.", id)
	}
	if r.Halves > 0 {
		add("Missing: the transactions of %s, which have been dropped.", show.Count(r.Halves, "half message"))
	}
	for _, name := range r.Renamed {
		add("Missing: the name and configuration of what is now %q.", name)
	}
	if r.LostSubscriptions > 0 {
		add("Missing: %s. Subscribe again from the earliest message.", show.Count(r.LostSubscriptions, "subscription"))
	}
	for _, name := range r.LostSchedules {
		add("Missing: the schedule %q. Declare it again.", name)
	}
	for _, name := range r.OlderSchedules {
		add("Schedule %q may have gone back to an earlier state, and may repeat its last tick. Declare it again.", name)
	}
	for _, g := range r.Groups {
		from := "some messages"
		if !g.From.IsZero() {
			from = "the messages from " + show.Time(g.From) + " on"
		}
		add("Group %q has gone back in topic %q, and gets %s again.", g.Group, g.Topic, from)
	}
	if r.Unknown {
		add("Some changes are lost without a trace: a topic may also lack its newest messages, a group may get messages again, and what was deleted may be back.")
	}
	return lines
}

func describeGap(topic string, gap topiclog.Gap) string {
	text := fmt.Sprintf("%s of topic %q", show.Count(gap.Messages, "message"), topic)
	if !gap.Exact {
		text = "up to " + text
	}
	after, before := show.Time(time.Unix(0, gap.After)), show.Time(time.Unix(0, gap.Before))
	switch {
	case gap.After != 0 && gap.Before != 0:
		return fmt.Sprintf("%s, sent between %s and %s.", text, after, before)
	case gap.After != 0:
		return fmt.Sprintf("%s, sent after %s.", text, after)
	case gap.Before != 0:
		return fmt.Sprintf("%s, sent before %s.", text, before)
	}
	return text + "."
}
