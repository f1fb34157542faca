package admin

import (
	"context"
	"iter"

	"github.com/pocketmq/mq"
)

// shownHalves is how many of a transaction's messages are listed.
const shownHalves = 3

type txRow struct {
	mq.PendingTx
	Shown  []messageRow
	Others int64
}

func (v *request) transactions() (page, error) {
	rows, err := pageOfScan(v, func(ctx context.Context) iter.Seq2[txRow, error] { return mapped(v.broker.PendingTxs(ctx), txRowOf) })
	return page{template: "transactions", Title: "Transactions", Section: "transactions", Data: struct {
		listing[txRow]
		Pending, Parked int64
	}{rows, int64(v.stats.PendingTxs), int64(v.stats.ParkedTxs)}}, err
}

func txRowOf(tx mq.PendingTx) txRow {
	row := txRow{PendingTx: tx, Others: int64(max(0, len(tx.Messages)-shownHalves))}
	for _, m := range tx.Messages[:min(len(tx.Messages), shownHalves)] {
		row.Shown = append(row.Shown, rowOf(&m))
	}
	row.Messages = nil
	return row
}
