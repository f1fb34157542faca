package sqltx

import (
	"context"
	"errors"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/sqltable"
)

// check is the broker's [mq.TxChecker]. It applies its verdict itself, to learn when the row is no longer needed.
func (p *Producer) check(ctx context.Context, pending mq.PendingTx) (mq.TxState, error) {
	key := pending.Messages[0].Properties[keyProperty]
	state, err := p.askDatabase(ctx, key, pending.ID)
	if err != nil {
		return mq.TxUnknown, err
	}
	err = p.broker.ResolveTx(ctx, pending.ID, state)
	switch {
	case state == mq.TxRollback && errors.Is(err, mq.ErrConflict): // It has been committed and cleaned up meanwhile.
		return mq.TxCommit, nil
	case state == mq.TxCommit && err == nil:
		p.spend(key)
	}
	return state, nil
}

// askDatabase finds out what has become of a SQL transaction. It logs an error, whose text the broker would leave out.
func (p *Producer) askDatabase(ctx context.Context, key string, id mq.TxID) (state mq.TxState, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience) // An open transaction must not keep a connection from the pool for long.
	defer cancel()
	err = sqltable.Repeat(func() (err error) {
		state, err = p.table.verdict(ctx, key, id)
		return err
	})
	p.warn("a transaction stays undecided until the database answers", err)
	return state, err
}
