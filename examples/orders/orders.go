package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pocketmq/mq"
)

type order struct {
	ID    string
	Cents int
}

// place stores an order together with its two events, or none of the three.
func (s *shop) place(ctx context.Context, o order) error {
	event, err := json.Marshal(o)
	if err != nil {
		return err
	}
	// The messages are stored first, as half messages. They become visible only with TxCommit.
	_, err = s.producer.SendTx(ctx, func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
		if err := s.insert(ctx, o, tx.ID, tx.Messages[1].ID); err != nil {
			// A commit that reports an error may still have happened, so ask the database.
			verdict, checkErr := s.check(ctx, tx)
			return verdict, errors.Join(err, checkErr)
		}
		return mq.TxCommit, nil
	},
		mq.Message{Topic: placedTopic, Body: event},
		mq.Message{Topic: expiryTopic, Body: []byte(o.ID), Delay: s.payWithin},
	)
	return err
}

// insert commits the order and the verdict "committed" together. It fails if check has come first.
func (s *shop) insert(ctx context.Context, o order, id mq.TxID, expiry mq.MessageID) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `INSERT INTO verdicts VALUES (?, TRUE)`, id); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders (id, cents, expiry_id) VALUES (?, ?, ?)`, o.ID, o.Cents, expiry); err != nil {
		return err
	}
	return tx.Commit()
}

// check is what the broker asks about a transaction that was left without a verdict, as by a crash.
//
// Finding no order would prove nothing, since its commit may still be on the way. So check competes for
// the same unique key: once its row is in, insert can no longer succeed, and a rollback is safe.
func (s *shop) check(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
	if _, err := s.db.ExecContext(ctx, `INSERT INTO verdicts VALUES (?, FALSE) ON CONFLICT DO NOTHING`, tx.ID); err != nil {
		return mq.TxUnknown, err
	}
	var committed bool
	if err := s.db.QueryRowContext(ctx, `SELECT committed FROM verdicts WHERE tx_id = ?`, tx.ID).Scan(&committed); err != nil {
		return mq.TxUnknown, err
	}
	if committed {
		return mq.TxCommit, nil
	}
	return mq.TxRollback, nil
}

// bill charges for an order. The event comes again if the process dies before its ack, so the charge
// commits together with a mark that turns the repeat away.
func (s *shop) bill(ctx context.Context, d *mq.Delivery) error {
	var o order
	if err := json.Unmarshal(d.Body, &o); err != nil {
		return mq.DeadLetter(err)
	}
	_, err := s.billed.Do(ctx, o.ID, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO charges VALUES (?, ?)`, o.ID, o.Cents)
		return err
	})
	return err
}

// pay marks an open order as paid, and recalls its expiry.
func (s *shop) pay(ctx context.Context, id string) error {
	var expiry mq.MessageID
	err := s.db.QueryRowContext(ctx, `UPDATE orders SET state = 'paid' WHERE id = ? AND state = 'open' RETURNING expiry_id`, id).Scan(&expiry)
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("there is no open order %q", id)
	} else if err != nil {
		return err
	}
	// The expiry may be due already, or still a half message. Then it arrives, and finds the order paid.
	err = s.producer.Recall(ctx, expiryTopic, expiry)
	if errors.Is(err, mq.ErrConflict) || errors.Is(err, mq.ErrNotFound) {
		return nil
	}
	return err
}

// expire closes an order that is still unpaid.
func (s *shop) expire(ctx context.Context, d *mq.Delivery) error {
	_, err := s.db.ExecContext(ctx, `UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'open'`, string(d.Body))
	return err
}
