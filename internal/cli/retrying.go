package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/cli/show"
	"github.com/pocketmq/mq/internal/operator/triage"
)

func (a *app) retryingCommand() *cobra.Command {
	var limit int
	cmd := a.query("retrying GROUP [TOPIC]", "List the messages that a group has failed and not finished, with their errors", func(ctx context.Context, b *mq.Broker, args []string) error {
		return stream(a, triage.Retries(ctx, b, args[0], args[1:]...), limit, viewRetry, retryRow,
			"No retrying messages.", "ID", "TOPIC", "KEYS", "STATE", "FAILURES", "UNTIL", "ERROR")
	})
	addLimitFlag(cmd, &limit)
	return cmd
}

func viewRetry(r triage.Retry) jsonl.Message {
	m := jsonl.Of(r.Record)
	m.Groups = []jsonl.Status{jsonl.StatusOf(r.Status)}
	return m
}

func retryRow(r triage.Retry) []string {
	s := r.Status
	return []string{
		string(r.ID), r.Topic, show.Clip(strings.Join(r.Keys, ","), 40), s.State.String(), strconv.Itoa(s.Attempts),
		show.Time(s.Until), show.Clip(s.Reason, 100),
	}
}
