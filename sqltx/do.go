package sqltx

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
)

// keyProperty is the property in which a message carries the key of its row.
const keyProperty = "sqltx"

// Do runs fn in a SQL transaction, and commits that together with the messages that fn returns, if any. It returns the
// messages' IDs, in order. It calls fn at most once, and uses one connection at a time.
//
// Without an error, the SQL transaction is committed, and the messages are delivered even if the broker has just gone
// away. After [mq.ErrOutcomeUnknown], both happen or neither, but the database has not said which. [mq.ErrConflict] with
// IDs means that the SQL transaction is committed, but somebody has meanwhile rolled its messages back or deleted their
// topics. After any other error neither happens. An error from fn is returned as it is, and a panic goes on to the caller.
//
// Leave it to Do to end tx, which on MySQL rules out statements such as CREATE TABLE too. If fn calls tx.Commit, Do still
// sends the messages, but a crash in between loses them. If it cannot, or fn returns an error too, the result is
// [mq.ErrConflict] without IDs. If fn calls tx.Rollback and returns no error, the result is [mq.ErrInvalid].
func (p *Producer) Do(ctx context.Context, fn func(context.Context, *sql.Tx) ([]mq.Message, error)) ([]mq.MessageID, error) {
	switch {
	case fn == nil:
		return nil, during("do", errs.Invalid("the function is nil"))
	case p.open.Err() != nil:
		return nil, during("do", fmt.Errorf("the producer is %w", mq.ErrClosed))
	}
	begun, err := p.table.db.BeginTx(ctx, &sql.TxOptions{Isolation: p.isolation})
	if err != nil {
		return nil, during("begin", err)
	}
	tx := &transaction{Tx: begun, key: rand.Text()}
	defer func() { _ = tx.Rollback() }()
	// The row has to be older than the half messages. It even precedes fn, because SQLite does not wait for another
	// writer in a transaction that has read.
	if _, err := p.table.Exec(ctx, tx, p.table.sql.insert, string(unprepared), tx.key); err != nil {
		return nil, during("begin", err)
	}
	var ids []mq.MessageID
	messages, fnErr := fn(ctx, begun)
	switch {
	case fnErr != nil:
		err = fnErr
	case len(messages) == 0:
		err = during("commit", p.commitAlone(ctx, tx))
	default:
		ids, err = p.commitWith(ctx, tx, withKey(messages, tx.key))
		err = during("commit", err)
	}
	if tx.commitTried || !errors.Is(tx.Rollback(), sql.ErrTxDone) {
		return ids, err
	}

	// Either fn or the end of ctx has ended the transaction.
	switch committed, askErr := p.isCommitted(ctx, tx.key); {
	case committed:
		p.spend(tx.key)
		ids, err = p.sendLate(ctx, messages, fnErr)
	case askErr != nil && ctx.Err() == nil:
		err = fmt.Errorf("%w: the function has ended the SQL transaction itself, and may have committed it, but no message is sent: %w",
			mq.ErrConflict, errors.Join(fnErr, askErr))
	case fnErr != nil || ctx.Err() != nil:
		return nil, err
	default:
		err = fmt.Errorf("%w: the function has rolled back the SQL transaction, so no message is sent: %w", mq.ErrInvalid, sql.ErrTxDone)
	}
	return ids, during("commit", err)
}

// transaction is the SQL transaction of a call of Do.
type transaction struct {
	*sql.Tx
	key         string // of its row
	commitTried bool   // by the producer
}

// isCommitted reports whether a transaction that the producer has not committed has left its row behind.
func (p *Producer) isCommitted(ctx context.Context, key string) (bool, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	q, done, err := p.table.committedRows(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	_, err = p.table.read(ctx, q, key)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// sendLate sends the messages of a function that has committed by itself, in a transaction of their own.
func (p *Producer) sendLate(ctx context.Context, messages []mq.Message, fnErr error) (ids []mq.MessageID, err error) {
	const committed = "the function has committed the SQL transaction itself"
	if fnErr != nil {
		return nil, fmt.Errorf("%w: %s and then failed, so no message is sent: %w", mq.ErrConflict, committed, fnErr)
	}
	if len(messages) > 0 {
		ids, err = p.Do(ctx, func(context.Context, *sql.Tx) ([]mq.Message, error) { return messages, nil })
	}
	// The cause is only quoted, since a caller who matched it would repeat what is committed.
	switch {
	case errors.Is(err, mq.ErrOutcomeUnknown):
		return nil, fmt.Errorf("%w: %s, and its messages may not be sent: %s", mq.ErrConflict, committed, err.Error())
	case err != nil:
		return nil, fmt.Errorf("%w: %s, but its messages are not sent: %s", mq.ErrConflict, committed, err.Error())
	}
	return ids, nil
}

// withKey returns copies of the messages that carry key. Each needs it, since deleting a topic removes its half messages.
func withKey(messages []mq.Message, key string) []mq.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		properties := map[string]string{}
		maps.Copy(properties, messages[i].Properties)
		properties[keyProperty] = key
		messages[i].Properties = properties
	}
	return messages
}

// commitSQL writes id into the row, and commits. If it fails, the state says whether the commit may have happened.
func (p *Producer) commitSQL(ctx context.Context, tx *transaction, id mq.TxID) (mq.TxState, error) {
	updated, err := p.table.Exec(ctx, tx, p.table.sql.update, string(id), tx.key)
	switch {
	case err != nil:
		return mq.TxRollback, err
	case updated == 0: // MySQL and SQLite go on after some errors, although they have rolled the transaction back.
		p.spend(tx.key) // On PostgreSQL, the update has made a new row.
		return mq.TxRollback, errors.New("the transaction was rolled back without an error from the function, or has switched to another schema")
	}
	tx.commitTried = true
	if err := tx.Commit(); err != nil {
		return mq.TxUnknown, err
	}
	return mq.TxCommit, nil
}

func (p *Producer) commitAlone(ctx context.Context, tx *transaction) error {
	state, err := p.commitSQL(ctx, tx, noMessages)
	if state == mq.TxUnknown {
		return fmt.Errorf("%w: %w", mq.ErrOutcomeUnknown, err)
	}
	if state == mq.TxCommit {
		p.spend(tx.key)
	}
	return err
}

func (p *Producer) commitWith(ctx context.Context, tx *transaction, messages []mq.Message) ([]mq.MessageID, error) {
	var ids []mq.MessageID
	var known mq.TxState // what is certain of the SQL transaction
	var sqlErr error
	applied, err := p.producer.SendTx(ctx, func(ctx context.Context, pending mq.PendingTx) (mq.TxState, error) {
		for _, m := range pending.Messages {
			ids = append(ids, m.ID)
		}
		known, sqlErr = p.commitSQL(ctx, tx, pending.ID)
		if known != mq.TxUnknown {
			return known, nil
		}
		state, _ := p.askDatabase(context.WithoutCancel(ctx), tx.key, pending.ID) // After an error, the broker's checks go on asking.
		// A rollback is not certain before the broker has accepted it, since a sweep may have taken the row.
		if state == mq.TxCommit {
			known = state
		}
		return state, nil
	}, messages...)

	switch {
	case ids == nil && errors.Is(err, mq.ErrOutcomeUnknown):
		// The half messages may be stored, but a check will roll them back.
		return nil, fmt.Errorf("%w: nothing is committed, because the broker has not answered: %s", mq.ErrUnavailable, err.Error())
	case ids == nil:
		return nil, err
	case applied == mq.TxCommit && known != mq.TxRollback:
		p.spend(tx.key)
		return ids, nil
	case known == mq.TxCommit && (applied == mq.TxRollback || errors.Is(err, mq.ErrNotFound)):
		p.spend(tx.key)
		return ids, fmt.Errorf("%w: the SQL transaction is committed, but its messages have been discarded: %w", mq.ErrConflict, err)
	case known == mq.TxCommit:
		p.warn("the messages of a committed transaction are delayed", err)
		return ids, nil
	case known == mq.TxRollback || applied == mq.TxRollback:
		return nil, sqlErr
	}
	return nil, fmt.Errorf("%w: %w", mq.ErrOutcomeUnknown, errors.Join(sqlErr, err))
}
