package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/show"
)

func (a *app) backupCommand() *cobra.Command {
	cmd := a.query("backup DIRECTORY", "Copy a snapshot of the broker into a new directory on this machine", func(ctx context.Context, b *mq.Broker, args []string) error {
		if err := checkNewDirectory(args[0]); err != nil {
			return err
		}
		err := a.busy("Backing up", func() error { return b.Backup(ctx, args[0]) })
		return a.reportChange(err, change{Done: "backed up", Directory: args[0]}, "Backed up to %s.", args[0])
	})
	cmd.Long = cmd.Short + ".\n\nThe copy is a broker's directory. To restore it, serve it."
	return cmd
}

// verificationView gives [mq.Verification] its names in JSON.
type verificationView struct {
	Topics         int   `json:"topics"`
	ConsumerGroups int   `json:"groups"`
	Subscriptions  int   `json:"subscriptions"`
	Schedules      int   `json:"schedules"`
	PendingTxs     int   `json:"pendingTransactions"`
	Messages       int64 `json:"messages"`
	Delayed        int64 `json:"delayed"`
	Half           int64 `json:"half"`
	Unfinished     int64 `json:"unfinished"`
	Marks          int64 `json:"marks"`
	Entries        int64 `json:"entries"`
	Bytes          int64 `json:"bytes"`
}

func (a *app) verifyCommand() *cobra.Command {
	return a.query("verify", "Read all that the broker has stored, and check that it agrees with itself", func(ctx context.Context, b *mq.Broker, _ []string) error {
		var v mq.Verification
		if err := a.busy("Verifying", func() (err error) {
			v, err = b.Verify(ctx)
			return err
		}); err != nil {
			return err
		}
		return a.report(verificationView(v), "No flaw in %s: %s, %s, %s.", show.Bytes(v.Bytes),
			show.Count(v.Topics, "topic"), show.Count(v.ConsumerGroups, "group"), show.Count(v.Messages+v.Delayed+v.Half, "message"))
	})
}
