package mq

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// TxID names a transaction. It is never used for another.
type TxID string

// PendingTx is a transaction without a verdict. Its messages are half messages: stored, and invisible.
type PendingTx struct {
	ID         TxID
	TxGroup    string
	Messages   []Record
	PreparedAt time.Time
	// Checks counts the checks so far, a running one included. Those that have failed are left out.
	Checks int
	// Parked reports that it has had its MaxChecks, and is now checked once an hour, or at its CheckInterval if
	// that is longer. [Broker.ResolveTx] decides it by hand.
	Parked bool
}

// TxChecker finds out what became of a transaction whose producer gave no verdict. It times out after a minute, or
// the CheckInterval if that is longer; a verdict that comes later still holds. An error, a panic or a timeout is
// logged, and uses up none of the transaction's checks.
//
// It may answer TxRollback only once the local commit has become impossible: finding no trace of that
// commit is not enough, since it may still be on its way. Have the local transaction insert the TxID
// under a unique key, and let the checker try to insert it too. For a SQL database, package sqltx does the whole job.
type TxChecker func(ctx context.Context, tx PendingTx) (TxState, error)

// Tx is a prepared transaction.
type Tx struct {
	producer *Producer
	id       record.ID
	messages []record.ID
}

// Prepare stores half messages, which may be for different topics. They are admitted now, so no limit
// can refuse the commit. A DedupKey is checked at the commit, and a Delay counts from now. The producer
// needs a TxGroup and a Checker.
func (p *Producer) Prepare(ctx context.Context, ms ...Message) (*Tx, error) {
	pending, err := p.prepare(ctx, ms, false)
	if err != nil {
		return nil, during("prepare", err)
	}
	return &Tx{p, pending.ID, convert(pending.Messages, func(r backend.Record) record.ID { return r.ID })}, nil
}

func (p *Producer) prepare(ctx context.Context, ms []Message, hold bool) (none backend.PendingTx, err error) {
	o := &p.opts
	err = backend.CheckBatchLength(len(ms))
	if o.TxGroup == "" || o.Checker == nil {
		err = errs.Invalid("the producer needs a TxGroup and a Checker for transactions")
	}
	err = p.orClosed(err)
	if err != nil {
		return none, err
	}
	out := make([]backend.Outgoing, len(ms))
	if err := p.encode(ctx, ms, out); err != nil {
		return none, err
	}
	return p.broker.backend.Prepare(ctx, backend.TxSpec{
		Group: o.TxGroup, FirstCheck: max(cmp.Or(o.FirstCheck, 6*time.Second), 0),
		CheckInterval: cmp.Or(o.CheckInterval, 30*time.Second), MaxChecks: cmp.Or(o.MaxChecks, 15), Hold: hold,
	}, out)
}

// ID returns the transaction's ID.
func (tx *Tx) ID() TxID { return TxID(tx.id.String()) }

// MessageIDs returns the IDs of its messages, in order.
func (tx *Tx) MessageIDs() []MessageID {
	return convert(tx.messages, func(id record.ID) MessageID { return MessageID(id.String()) })
}

// Commit releases the messages; see [TxState].
func (tx *Tx) Commit(ctx context.Context) error { return during("commit", tx.resolve(ctx, TxCommit)) }

// Rollback discards the messages; see [TxState].
func (tx *Tx) Rollback(ctx context.Context) error {
	return during("roll back", tx.resolve(ctx, TxRollback))
}

func (tx *Tx) resolve(ctx context.Context, s TxState) error {
	if err := tx.producer.orClosed(nil); err != nil {
		return err
	}
	return tx.producer.broker.backend.Resolve(ctx, tx.id, s)
}

// SendTx prepares the messages, runs local, and applies its verdict, even if ctx has ended by then. No check
// runs while local does.
//
// An error from local is no proof of a rollback, since a SQL commit can time out and still succeed. So
// local states the outcome itself, and its error is only passed on. A panic counts as TxUnknown, which
// leaves the matter to the Checker. SendTx returns local's verdict or, with [ErrConflict], the opposite one
// that came first. It returns TxUnknown if it has applied none.
func (p *Producer) SendTx(ctx context.Context, local func(context.Context, PendingTx) (TxState, error), ms ...Message) (TxState, error) {
	if local == nil {
		return TxUnknown, during("send transaction", errs.Invalid("local is nil"))
	}
	pending, err := p.prepare(ctx, ms, true)
	if err != nil {
		return TxUnknown, during("send transaction", err)
	}
	var state TxState
	var localErr error
	p.checker.Ask(ctx, TxChecker(local).callback, pending, func(answer TxState, failure error) {
		state, localErr = answer, failure
		err = p.broker.backend.Resolve(context.WithoutCancel(ctx), pending.ID, state)
	})
	switch {
	case errors.Is(err, ErrConflict):
		state = TxCommit + TxRollback - state
	case err != nil:
		state = TxUnknown
	}
	return state, errors.Join(localErr, during("send transaction", err))
}

// PendingTxs yields the transactions that have no verdict, parked ones too, oldest first. An error ends it.
func (b *Broker) PendingTxs(ctx context.Context) iter.Seq2[PendingTx, error] {
	return func(yield func(PendingTx, error) bool) {
		for after := uint64(0); ; {
			page, err := b.backend.PendingTxs(ctx, after)
			if err != nil {
				yield(PendingTx{}, during("list transactions", err))
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, tx := range page {
				after = tx.Serial
				if !yield(pendingTxOf(tx), nil) {
					return
				}
			}
		}
	}
}

// ResolveTx commits or rolls back any pending transaction by hand.
func (b *Broker) ResolveTx(ctx context.Context, id TxID, s TxState) error {
	parsed, err := parseID(id)
	if s != TxCommit && s != TxRollback {
		err = errs.Invalid("the verdict must be TxCommit or TxRollback")
	}
	if err == nil {
		err = b.backend.Resolve(ctx, parsed, s)
	}
	return during("resolve transaction", err)
}

func pendingTxOf(tx backend.PendingTx) PendingTx {
	return PendingTx{
		ID: TxID(tx.ID.String()), TxGroup: tx.Group, PreparedAt: backend.TimeOf(tx.PreparedAt), Checks: tx.Checks, Parked: tx.Parked,
		Messages: convert(tx.Messages, recordValueOf),
	}
}

func (check TxChecker) callback(ctx context.Context, tx backend.PendingTx) (TxState, error) {
	return check(ctx, pendingTxOf(tx))
}
