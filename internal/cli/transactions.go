package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

type txView struct {
	ID         mq.TxID      `json:"id"`
	TxGroup    string       `json:"txGroup"`
	PreparedAt time.Time    `json:"preparedAt"`
	Checks     int          `json:"checks"`
	Parked     bool         `json:"parked"`
	Messages   []jsonl.Line `json:"messages"`
}

func viewTx(tx mq.PendingTx) txView {
	return txView{tx.ID, tx.TxGroup, tx.PreparedAt.UTC(), tx.Checks, tx.Parked, operator.Map(tx.Messages, func(r mq.Record) jsonl.Line { return jsonl.Of(&r) })}
}

var txHeader = []string{"ID", "TX GROUP", "PREPARED", "STATE", "CHECKS", "MESSAGES", "TOPICS", "KEYS"}

func txRow(tx mq.PendingTx) []string {
	var topics, keys []string
	for _, m := range tx.Messages {
		topics = append(topics, m.Topic)
		keys = append(keys, m.Keys...)
	}
	distinct := func(names []string) string {
		slices.Sort(names)
		return show.Clip(strings.Join(slices.Compact(names), ","), 60)
	}
	state := "pending"
	if tx.Parked {
		state = "parked"
	}
	return []string{string(tx.ID), tx.TxGroup, show.Time(tx.PreparedAt), state, strconv.Itoa(tx.Checks), show.Number(len(tx.Messages)), distinct(topics), distinct(keys)}
}

func (a *app) txCommand() *cobra.Command {
	var parked bool
	var limit int
	listing := a.query("list", "List the transactions that have no verdict, oldest first", func(ctx context.Context, b *mq.Broker, _ []string) error {
		txs := operator.Where(b.PendingTxs(ctx), func(tx mq.PendingTx) bool { return tx.Parked || !parked })
		return stream(a, txs, limit, viewTx, txRow, "No transactions.", txHeader...)
	})
	listing.Flags().BoolVar(&parked, "parked", false, "only those that have used up their checks")
	addLimitFlag(listing, &limit)
	cmd := parent("tx", "List, commit and roll back pending transactions", listing,
		a.command("commit ID", "Release a transaction's messages", a.resolveTx(mq.TxCommit, "committed", "commit transaction %s for good, and deliver its %s")),
		a.command("rollback ID", "Discard a transaction's messages", a.resolveTx(mq.TxRollback, "rolled back", "roll back transaction %s for good, and discard its %s")))
	cmd.Aliases = []string{"transactions"}
	return cmd
}

func (a *app) resolveTx(verdict mq.TxState, done, question string) action {
	return func(ctx context.Context, b *mq.Broker, args []string) error {
		id, err := readID(args[0])
		if err != nil {
			return err
		}
		if err := a.confirmVerdict(ctx, b, mq.TxID(id), question); err != nil {
			return err
		}
		err = b.ResolveTx(ctx, mq.TxID(id), verdict)
		return a.reportChange(err, change{Done: done, Transaction: id}, "Transaction %s is %s.", id, done)
	}
}

// shownHalves is how many of a transaction's messages a question lists.
const shownHalves = 3

// confirmVerdict shows what a transaction holds, but only on a terminal, so that no body ends up in a script's log. With
// --yes it does not look the transaction up, since a verdict may be repeated.
func (a *app) confirmVerdict(ctx context.Context, b *mq.Broker, id mq.TxID, question string) error {
	if a.yes {
		return nil
	}
	tx, err := operator.FindTx(ctx, b, id)
	if err != nil {
		return err
	}
	if a.canAsk() {
		shown := tx.Messages[:min(len(tx.Messages), shownHalves)]
		messages := show.Rows(shown, func(r mq.Record) []string {
			return []string{r.Topic, r.Tag, keysCell(&r), show.Clip(string(r.Body), 80)}
		}, "TOPIC", "TAG", "KEYS", "BODY")
		if others := len(tx.Messages) - len(shown); others > 0 {
			messages = append(messages, []string{"and " + show.Count(others, "more message")})
		}
		if err := show.Tables(a.Stderr, show.Rows([]mq.PendingTx{tx}, txRow, txHeader...), messages); err != nil {
			return err
		}
	}
	return a.confirm(ctx, question, id, show.Count(len(tx.Messages), "message"))
}
