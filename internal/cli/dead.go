package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// deadLetterFlags selects dead letters.
type deadLetterFlags struct {
	filterFlags
	key, messageGroup string
}

func (f *deadLetterFlags) addTo(cmd *cobra.Command) {
	f.filterFlags.addTo(cmd)
	cmd.Flags().Var(textFlag(&f.key), "key", "only messages with this `key`")
	cmd.Flags().Var(textFlag(&f.messageGroup), "message-group", "only messages of this message `group`")
}

// letters yields a group's selected dead letters. Its dead-letter topic need not exist.
func (f *deadLetterFlags) letters(ctx context.Context, b *mq.Broker, group string) iter.Seq2[*mq.Record, error] {
	all := b.Browse(ctx, mq.DeadLetterTopic(group), &mq.BrowseOptions{Filter: f.filter()})
	if f.key != "" && !f.isSet() {
		all = operator.Where(b.FindByKey(ctx, mq.DeadLetterTopic(group), f.key), func(r *mq.Record) bool { return r.Offset >= 0 })
	}
	return func(yield func(*mq.Record, error) bool) {
		for r, err := range operator.Where(all, func(r *mq.Record) bool {
			return (f.key == "" || slices.Contains(r.Keys, f.key)) && (f.messageGroup == "" || string(r.Group) == f.messageGroup)
		}) {
			if errors.Is(err, mq.ErrNotFound) || !yield(r, err) {
				return
			}
		}
	}
}

func (a *app) deadCommand() *cobra.Command {
	cmd := parent("dead", "List, redrive and purge dead letters", a.listDeadCommand(),
		a.removeDeadCommand("redrive GROUP [ID...]", "Hand dead letters back to their group", removal{
			did: "Redrove", done: "redriven", question: "deliver %s to group %q again",
			remove: func(ctx context.Context, b *mq.Broker, group string, opts *mq.PurgeOptions, _ time.Time) (int, error) {
				return b.Redrive(ctx, group, (*mq.RedriveOptions)(opts))
			},
		}),
		a.removeDeadCommand("purge GROUP [ID...]", "Delete dead letters for good", removal{
			did: "Purged", done: "purged", question: "delete %s of group %q for good", destroys: true,
			remove: func(ctx context.Context, b *mq.Broker, group string, opts *mq.PurgeOptions, newest time.Time) (int, error) {
				if idsIn(opts) > 0 && !newest.IsZero() {
					return b.Purge(ctx, mq.DeadLetterTopic(group), opts)
				}
				return operator.PurgeThrough(ctx, b, mq.DeadLetterTopic(group), opts, newest)
			},
		}))
	cmd.Aliases = []string{"dlq", "dead-letters"}
	return cmd
}

func (a *app) listDeadCommand() *cobra.Command {
	var selected deadLetterFlags
	var limit int
	cmd := a.query("list [GROUP]", "List the dead letters of one group, or of all, with their errors", func(ctx context.Context, b *mq.Broker, groups []string) (err error) {
		if len(groups) == 0 {
			groups, err = groupNames(ctx, b)
		} else {
			_, err = b.ConsumerGroup(ctx, groups[0])
		}
		if err != nil {
			return err
		}
		if err := selected.check(ctx, b, operator.Map(groups, mq.DeadLetterTopic)...); err != nil {
			return err
		}
		letters := operator.Chain(groups, func(group string) iter.Seq2[*mq.Record, error] { return selected.letters(ctx, b, group) })
		return stream(a, letters, limit, jsonl.Of, func(r *mq.Record) []string {
			dead := cmp.Or(r.Dead, &mq.DeadLetterInfo{}) // anybody can send to a dead-letter topic
			return []string{
				string(r.ID), strings.TrimPrefix(r.Topic, mq.DeadLetterTopic("")), dead.Topic, show.Time(r.StoredAt),
				keysCell(r), strconv.Itoa(dead.Attempts), show.Clip(dead.Reason, 100),
			}
		}, "No dead letters.", "ID", "GROUP", "TOPIC", "DIED", "KEYS", "ATTEMPTS", "ERROR")
	})
	selected.addTo(cmd)
	addLimitFlag(cmd, &limit)
	return cmd
}

// removal is a way for dead letters to leave their topic.
type removal struct {
	did, done, question string
	destroys            bool // if not, it asks only when it is not told exactly which letters to take
	// remove is told the time of the newest letter that was there before the question. Nil options are all.
	remove func(ctx context.Context, b *mq.Broker, group string, opts *mq.PurgeOptions, newest time.Time) (int, error)
}

func (a *app) removeDeadCommand(use, short string, how removal) *cobra.Command {
	var selected deadLetterFlags
	var all bool
	cmd := a.command(use, short, func(ctx context.Context, b *mq.Broker, args []string) error {
		group := args[0]
		if some := len(args) > 1 || selected.isSet() || selected.key != "" || selected.messageGroup != ""; all && some {
			return fail(exitInvalid, "give --all or a selection, not both")
		} else if !all && !some {
			return fail(exitInvalid, "no dead letter is selected; give IDs, --key, --tags, --sql or --message-group, or else --all")
		}
		if _, err := b.ConsumerGroup(ctx, group); err != nil {
			return err
		}
		newest, err := operator.NewestTime(ctx, b, mq.DeadLetterTopic(group))
		if err != nil {
			return err
		}
		opts, what, err := selected.resolve(ctx, b, group, args[1:])
		if err != nil {
			return err
		}
		if how.destroys || idsIn(opts) == 0 {
			if err := a.confirm(ctx, how.question, what, group); err != nil {
				return err
			}
		}
		var n int
		err = a.busy("Working", func() (err error) {
			n, err = how.remove(ctx, b, group, opts, newest)
			return err
		})
		if err != nil && n == 0 {
			return err
		} else if err == nil && n < idsIn(opts) {
			err = fail(exitNotFound, "group %q had no such dead letter for %d of the %s", group, idsIn(opts)-n, show.Count(idsIn(opts), "ID"))
		}
		return cmp.Or(err, a.report(change{Done: how.done, Group: group, Messages: &n}, "%s %s of group %s.", how.did, show.Count(n, "dead letter"), group))
	})
	cmd.Long = short + ".\n\nSelect some with IDs or flags, or all of the group's with --all."
	cmd.Flags().BoolVar(&all, "all", false, "every dead letter of the group")
	selected.addTo(cmd)
	return cmd
}

func idsIn(opts *mq.PurgeOptions) int {
	if opts == nil {
		return 0
	}
	return len(opts.IDs)
}

// resolve turns the flags and IDs into the broker's selection, which is nil for all, and describes it.
func (f *deadLetterFlags) resolve(ctx context.Context, b *mq.Broker, group string, args []string) (_ *mq.PurgeOptions, what string, _ error) {
	if err := f.check(ctx, b, mq.DeadLetterTopic(group)); err != nil {
		return nil, "", err
	}
	ids, err := f.ids(ctx, b, group, args)
	if err != nil {
		return nil, "", err
	}
	opts := &mq.PurgeOptions{IDs: ids, Filter: f.filter(), Group: mq.MessageGroup(f.messageGroup)}
	if len(ids) > 0 {
		return opts, show.Count(len(ids), "dead letter"), nil
	}
	if !f.narrows() && f.messageGroup == "" {
		stats, err := b.Stats(ctx)
		count := show.Number(operator.DeadLetters(stats, group))
		if missing := operator.MissingShards(stats); len(missing) > 0 {
			count += ", and all on " + operator.NameShards(missing) + ", which cannot be counted now"
		}
		return nil, "all dead letters (" + count + ")", err
	}
	n := 0
	_, err = operator.Each(f.letters(ctx, b, group), 0, func(*mq.Record) error {
		n++
		return nil
	})
	return opts, fmt.Sprintf("the matching dead letters (%s)", show.Number(n)), err
}

// ids returns the distinct IDs that the arguments or --key name. If either is given, there is at least one.
func (f *deadLetterFlags) ids(ctx context.Context, b *mq.Broker, group string, args []string) (ids []mq.MessageID, _ error) {
	if f.key != "" && len(args) > 0 {
		return nil, fail(exitInvalid, "give IDs or --key, not both")
	}
	for _, word := range input.List(strings.Join(args, " ")) {
		id, err := readID(word)
		if err != nil {
			return nil, err
		}
		ids = append(ids, mq.MessageID(strings.ToLower(id)))
	}
	if len(args) > 0 && len(ids) == 0 {
		return nil, fail(exitInvalid, "the list of IDs is empty")
	}
	if f.key != "" {
		_, err := operator.Each(f.letters(ctx, b, group), 0, func(r *mq.Record) error {
			ids = append(ids, r.ID)
			return nil
		})
		if err != nil || len(ids) == 0 {
			return nil, cmp.Or(err, fail(exitNotFound, "group %q has no such dead letter with the key %q", group, f.key))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
