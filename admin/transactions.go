package admin

import (
	"context"
	"errors"
	"iter"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// shownHalves is how many of a transaction's messages are listed.
const shownHalves = 3

type txRow struct {
	mq.PendingTx
	Shown  []messageRow
	Others int64
}

// transactions lists them all, or the one that the parameter id names.
func (v *request) transactions() (page, error) {
	data := struct {
		listing[txRow]
		Pending, Parked int64
		Single          bool
	}{Pending: int64(v.stats.PendingTxs), Parked: int64(v.stats.ParkedTxs), Single: v.given("id")}
	var err error
	if data.Single {
		data.Rows, err = v.namedTx()
	} else {
		data.listing, err = pageOfScan(v, func(ctx context.Context) iter.Seq2[txRow, error] {
			return operator.Mapped(v.broker.PendingTxs(ctx), txRowOf)
		})
	}
	return page{template: "transactions", Title: "Transactions", Section: "transactions", Data: data}, err
}

// namedTx returns the transaction that the parameter id names, or nothing if that is not pending.
func (v *request) namedTx() ([]txRow, error) {
	tx, err := operator.FindTx(v.ctx, v.broker, mq.TxID(v.id()))
	if errors.Is(err, mq.ErrNotFound) {
		return nil, nil
	}
	return []txRow{txRowOf(tx)}, err
}

func txRowOf(tx mq.PendingTx) txRow {
	row := txRow{PendingTx: tx, Others: int64(max(0, len(tx.Messages)-shownHalves))}
	for _, m := range tx.Messages[:min(len(tx.Messages), shownHalves)] {
		row.Shown = append(row.Shown, rowOf(&m))
	}
	row.Messages = nil
	return row
}
