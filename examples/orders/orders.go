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
	ID    int64
	Cents int
}

// place stores an order together with its two events, or none of the three. The database chooses its ID.
func (s *shop) place(ctx context.Context, cents int) (id int64, err error) {
	_, err = s.producer.Do(ctx, func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
		if err := tx.QueryRowContext(ctx, `INSERT INTO orders (cents) VALUES (?) RETURNING id`, cents).Scan(&id); err != nil {
			return nil, err
		}
		event, err := json.Marshal(order{id, cents})
		return []mq.Message{
			{Topic: placedTopic, Body: event},
			{Topic: expiryTopic, Body: event, Delay: s.payWithin},
		}, err
	})
	return id, err
}

// bill charges for an order. The event comes again if the process dies before its ack, so the charge
// commits together with a mark that turns the repeat away.
func (s *shop) bill(ctx context.Context, d *mq.Delivery) error {
	var o order
	if err := json.Unmarshal(d.Body, &o); err != nil {
		return mq.DeadLetter(err)
	}
	_, err := s.billed.Do(ctx, fmt.Sprint(o.ID), func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO charges VALUES (?, ?)`, o.ID, o.Cents)
		return err
	})
	return err
}

// pay marks an open order as paid.
func (s *shop) pay(ctx context.Context, id int64) error {
	err := s.db.QueryRowContext(ctx, `UPDATE orders SET state = 'paid' WHERE id = ? AND state = 'open' RETURNING id`, id).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("there is no open order %d", id)
	}
	return err
}

// expire closes an order that is still unpaid.
func (s *shop) expire(ctx context.Context, d *mq.Delivery) error {
	var o order
	if err := json.Unmarshal(d.Body, &o); err != nil {
		return mq.DeadLetter(err)
	}
	_, err := s.db.ExecContext(ctx, `UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'open'`, o.ID)
	return err
}
