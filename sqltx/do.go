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
// fn must not end tx, which on MySQL rules out statements such as CREATE TABLE too.
func (p *Producer) Do(ctx context.Context, fn func(context.Context, *sql.Tx) ([]mq.Message, error)) ([]mq.MessageID, error) {
	switch {
	case fn == nil:
		return nil, during("do", errs.Invalid("the function is nil"))
	case p.open.Err() != nil:
		return nil, during("do", fmt.Errorf("the producer is %w", mq.ErrClosed))
	}
	tx, err := p.table.db.BeginTx(ctx, &sql.TxOptions{Isolation: p.isolation})
	if err != nil {
		return nil, during("begin", err)
	}
	defer func() { _ = tx.Rollback() }()
	// The row has to be older than the half messages. It even precedes fn, because SQLite does not wait for another
	// writer in a transaction that has read.
	key := rand.Text()
	if _, err := p.table.Exec(ctx, tx, p.table.sql.insert, string(unprepared), key); err != nil {
		return nil, during("begin", err)
	}
	messages, err := fn(ctx, tx)
	if err != nil {
		return nil, err
	}
	if len(messages) == 0 {
		return nil, during("commit", p.commitAlone(ctx, tx, key))
	}
	ids, err := p.commitWith(ctx, tx, key, withKey(messages, key))
	return ids, during("commit", err)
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
func (p *Producer) commitSQL(ctx context.Context, tx *sql.Tx, key string, id mq.TxID) (mq.TxState, error) {
	updated, err := p.table.Exec(ctx, tx, p.table.sql.update, string(id), key)
	switch {
	case errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil:
		return mq.TxRollback, fmt.Errorf("%w: the function has ended the transaction itself, so no message is sent: %w", mq.ErrInvalid, err)
	case err != nil:
		return mq.TxRollback, err
	case updated == 0: // MySQL and SQLite go on after some errors, although they have rolled the transaction back.
		return mq.TxRollback, errors.New("the transaction was rolled back without an error from the function, or has switched to another schema")
	}
	if err := tx.Commit(); err != nil {
		return mq.TxUnknown, err
	}
	return mq.TxCommit, nil
}

func (p *Producer) commitAlone(ctx context.Context, tx *sql.Tx, key string) error {
	state, err := p.commitSQL(ctx, tx, key, noMessages)
	if state == mq.TxUnknown {
		return fmt.Errorf("%w: %w", mq.ErrOutcomeUnknown, err)
	}
	if state == mq.TxCommit {
		p.spend(key)
	}
	return err
}

func (p *Producer) commitWith(ctx context.Context, tx *sql.Tx, key string, messages []mq.Message) ([]mq.MessageID, error) {
	var ids []mq.MessageID
	var known mq.TxState // what is certain of the SQL transaction
	var sqlErr error
	applied, err := p.producer.SendTx(ctx, func(ctx context.Context, pending mq.PendingTx) (mq.TxState, error) {
		for _, m := range pending.Messages {
			ids = append(ids, m.ID)
		}
		known, sqlErr = p.commitSQL(ctx, tx, key, pending.ID)
		if known != mq.TxUnknown {
			return known, nil
		}
		state, _ := p.askDatabase(context.WithoutCancel(ctx), key, pending.ID) // After an error, the broker's checks go on asking.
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
		p.spend(key)
		return ids, nil
	case known == mq.TxCommit && (applied == mq.TxRollback || errors.Is(err, mq.ErrNotFound)):
		p.spend(key)
		return ids, fmt.Errorf("%w: the SQL transaction is committed, but its messages have been discarded: %w", mq.ErrConflict, err)
	case known == mq.TxCommit:
		p.warn("the messages of a committed transaction are delayed", err)
		return ids, nil
	case known == mq.TxRollback || applied == mq.TxRollback:
		return nil, sqlErr
	}
	return nil, fmt.Errorf("%w: %w", mq.ErrOutcomeUnknown, errors.Join(sqlErr, err))
}
