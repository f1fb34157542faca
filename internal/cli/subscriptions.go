package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// subscriptionsCommand returns a command that calls do for a group's given topic, its only one, or with --all for each.
func (a *app) subscriptionsCommand(use, short, done string, do func(b *mq.Broker, ctx context.Context, group, topic string) error) *cobra.Command {
	var all bool
	cmd := a.command(use, short, func(ctx context.Context, b *mq.Broker, args []string) error {
		group, err := b.ConsumerGroup(ctx, args[0])
		if err != nil {
			return err
		}
		topics := args[1:]
		if len(topics) == 0 {
			topics = operator.TopicsOf(group)
		} else if all {
			return fail(exitInvalid, "give TOPIC or --all, not both")
		}
		if len(topics) == 0 {
			return fail(exitNotFound, "group %q subscribes to no topic", group.Name)
		} else if len(topics) > 1 && !all {
			return fail(exitInvalid, "group %q subscribes to %s; name one, or give --all", group.Name, show.Count(len(topics), "topic"))
		}
		for _, topic := range topics {
			if err := do(b, ctx, group.Name, topic); err != nil {
				return err
			}
			if err := a.report(change{Done: strings.ToLower(done), Group: group.Name, Topic: topic}, "%s group %s on topic %s.", done, group.Name, topic); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&all, "all", false, "every topic of the group")
	return cmd
}

func (a *app) unsubscribe(ctx context.Context, b *mq.Broker, args []string) error {
	group, topic := args[0], args[1]
	backlog, err := b.Backlog(ctx, group, topic)
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, "make group %q forget topic %q, where it has a backlog of %s", group, topic, show.Count(operator.Unfinished(backlog), "message")); err != nil {
		return err
	}
	err = b.Unsubscribe(ctx, group, topic)
	return a.reportChange(err, change{Done: "unsubscribed", Group: group, Topic: topic}, "Unsubscribed group %s from topic %s.", group, topic)
}

func (a *app) resetCommand() *cobra.Command {
	var to position
	cmd := a.command("reset GROUP TOPIC", "Replay a topic to a group, or skip its backlog", func(ctx context.Context, b *mq.Broker, args []string) error {
		group, topic := args[0], args[1]
		before, err := b.Backlog(ctx, group, topic)
		if err != nil {
			return err
		}
		if err := a.confirm(ctx, "move group %q in topic %q, where it has a backlog of %s, to %v: all before that is skipped, and all after it is delivered again",
			group, topic, show.Count(operator.Unfinished(before), "message"), to.Position); err != nil {
			return err
		}
		if err := b.ResetOffset(ctx, group, topic, to.Position); err != nil {
			return err
		}
		after, err := b.Backlog(context.WithoutCancel(ctx), group, topic)
		if err != nil {
			return a.report(change{Done: "reset", Group: group, Topic: topic}, "Reset group %s on topic %s.", group, topic)
		}
		return a.report(change{Done: "reset", Group: group, Topic: topic, Backlog: new(operator.Unfinished(after))},
			"Reset group %s on topic %s. Its backlog went from %s to %s.", group, topic, show.Number(operator.Unfinished(before)), show.Number(operator.Unfinished(after)))
	})
	cmd.Example = "  pocketmq reset billing orders --to 15m\n  pocketmq reset billing orders --to latest"
	cmd.Flags().Var(positionFlag(&to), "to", input.PositionForms)
	_ = cmd.MarkFlagRequired("to")
	_ = cmd.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
