// Command orders is a small shop on SQLite and PocketMQ. An order's row and its events commit together,
// billing charges each order once, and an order expires unless it is paid within 30 minutes. That holds
// wherever the process is killed, as the test shows.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := openShop(ctx, dir, 30*time.Minute)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	paid, err := s.place(ctx, 4200)
	if err != nil {
		return err
	}
	if _, err := s.place(ctx, 999); err != nil {
		return err
	}
	// The database refuses this one, so nobody ever sees its events.
	_, err = s.place(ctx, -1)
	fmt.Println("refused:", err)
	if err := s.pay(ctx, paid); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	return s.report(ctx)
}

// settle waits until every transaction has its verdict, and the consumers have nothing left to do.
func (s *shop) settle(ctx context.Context) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		busy := false
		for _, err := range s.broker.PendingTxs(ctx) {
			busy = true
			if err != nil {
				return err
			}
		}
		stats, err := s.broker.Stats(ctx)
		if err != nil {
			return err
		}
		for _, sub := range stats.Subscriptions {
			busy = busy || sub.Backlog.Ready+sub.Backlog.InFlight+sub.Backlog.Retrying > 0
		}
		if !busy {
			return nil
		}
	}
}

func (s *shop) report(ctx context.Context) error {
	rows, err := s.db.QueryContext(ctx, `
		SELECT id, state, (SELECT coalesce(sum(cents), 0) FROM charges WHERE order_id = id) FROM orders ORDER BY id`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id, state string
		var cents int
		if err := rows.Scan(&id, &state, &cents); err != nil {
			return err
		}
		fmt.Printf("order %s: %s, charged %d cents\n", id, state, cents)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	stats, err := s.broker.Stats(ctx)
	for _, t := range stats.Topics {
		if t.Name == expiryTopic {
			fmt.Println("expiries still waiting:", t.Delayed)
		}
	}
	return err
}
