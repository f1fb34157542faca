package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// parent returns a command that only has subcommands.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fail(exitInvalid, "unknown command %q (did you mean %q?)", args[0], near[0])
			}
			return fail(exitInvalid, "unknown command %q", args[0])
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// leaf returns a command without subcommands. Use names its arguments, which are checked.
func leaf(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: checkArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

// action is the work of a command.
type action func(ctx context.Context, b *mq.Broker, args []string) error

// command returns a command that runs on the broker. Its arguments are completed with the broker's names.
func (a *app) command(use, short string, run action) *cobra.Command {
	return a.commandWith(mq.Open, use, short, run)
}

// query returns a command that only looks, and so leaves all that a directory stores as it is.
func (a *app) query(use, short string, run action) *cobra.Command {
	return a.commandWith(openView, use, short, run)
}

func (a *app) commandWith(open opener, use, short string, run action) *cobra.Command {
	cmd := leaf(use, short, func(ctx context.Context, args []string) error {
		return a.withBroker(ctx, open, func(b *mq.Broker) error { return run(ctx, b, args) })
	})
	cmd.ValidArgsFunction = a.completeArgs
	return cmd
}

// completionTimeout keeps a shell responsive when the broker is not.
const completionTimeout = 2 * time.Second

// argNames returns the arguments in a command's usage line, such as "GROUP" and "[ID...]".
func argNames(cmd *cobra.Command) []string { return strings.Fields(cmd.Use)[1:] }

func checkArgs(cmd *cobra.Command, args []string) error {
	names := argNames(cmd)
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("%s is missing", names[len(args)])
	} else if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	for i, arg := range args {
		if strings.TrimSpace(arg) == "" {
			return fmt.Errorf("%s is empty", strings.Trim(names[min(i, len(names)-1)], "[.]"))
		}
	}
	return nil
}

// readID reads a message's or a transaction's ID.
func readID(text string) (string, error) {
	id, err := input.ID(text)
	if err != nil {
		return "", failure{err, exitInvalid}
	}
	return id, nil
}

// checkFlags also refuses a blank value. That is usually an unset shell variable, and would select everything.
func checkFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.Type() == "string" && strings.TrimSpace(f.Value.String()) == "" {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return cmp.Or(err, cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func (a *app) completeArgs(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if names := argNames(cmd); len(args) < len(names) {
		switch strings.Trim(names[len(args)], "[.]") {
		case "TOPIC":
			return a.completion(topicNames)(cmd, args, prefix)
		case "GROUP":
			return a.completion(groupNames)(cmd, args, prefix)
		case "SCHEDULE":
			return a.completion(scheduleNames)(cmd, args, prefix)
		case "DIRECTORY":
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// completion offers names from the broker, and none if it cannot be reached.
func (a *app) completion(list func(context.Context, *mq.Broker) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = a.withBroker(ctx, openView, func(b *mq.Broker) (err error) {
			names, err = list(ctx, b)
			return err
		})
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
		return operator.Map(names, show.Text), cobra.ShellCompDirectiveNoFileComp
	}
}

func topicNames(ctx context.Context, b *mq.Broker) ([]string, error) {
	topics, err := b.Topics(ctx)
	return operator.Map(topics, func(t mq.Topic) string { return t.Name }), err
}

func groupNames(ctx context.Context, b *mq.Broker) ([]string, error) {
	groups, err := b.ConsumerGroups(ctx)
	return operator.Map(groups, func(g mq.ConsumerGroup) string { return g.Name }), err
}

// requireSetting makes a command need at least one of the flags that it has so far.
func requireSetting(cmd *cobra.Command) {
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	cmd.MarkFlagsOneRequired(names...)
}
