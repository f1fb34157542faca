package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator/show"
)

func (a *app) cancelCommand() *cobra.Command {
	return a.command("cancel TOPIC ID", "Withdraw a message from the groups that have not finished it", func(ctx context.Context, b *mq.Broker, args []string) error {
		id, err := readID(args[1])
		if err != nil {
			return err
		}
		if err := a.confirm(ctx, "cancel message %s of topic %q for good, and stop its handlers", id, args[0]); err != nil {
			return err
		}
		err = b.Cancel(ctx, args[0], mq.MessageID(id))
		return a.reportChange(err, change{Done: "cancelled", Topic: args[0]}, "Cancelled message %s.", id)
	})
}

func (a *app) awaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := a.query("await GROUP TOPIC ID", "Wait until a group has finished a message, and show its result", func(ctx context.Context, b *mq.Broker, args []string) error {
		id, err := readID(args[2])
		if err != nil {
			return err
		}
		if timeout > 0 {
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(ctx, timeout)
			defer stop()
		}
		result, err := b.Await(ctx, args[0], args[1], mq.MessageID(id))
		switch {
		case errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, mq.ErrNotFound) && !errors.Is(err, mq.ErrUnavailable):
			return fail(exitTimeout, "group %q has not finished message %s within %s", args[0], id, show.Duration(timeout))
		case err != nil:
			return err
		}
		var fields show.Fields
		fields.Add("State", result.State.String())
		fields.Add("Error", result.Reason)
		fields.Add("Result", shownBody(result.Body))
		if err := a.detail(jsonl.OfResult(result), fields); err != nil || result.State == mq.StateCommitted {
			return err
		}
		return fail(exitNotAcked, "group %q has not acked the message: it is %s", args[0], result.State)
	})
	cmd.Flags().Var(positive(durationFlag(&timeout)), "timeout", "give up after this long (default: never)")
	return cmd
}
