package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"path/filepath"
	"sync"
	"time"

	_ "modernc.org/sqlite"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup/sqldedup"
	"github.com/pocketmq/mq/sqltx"
)

const placedTopic, expiryTopic = "order-placed", "order-expiry"

const schema = `
CREATE TABLE IF NOT EXISTS orders (
	id    INTEGER PRIMARY KEY AUTOINCREMENT,
	cents INTEGER NOT NULL CHECK (cents > 0),
	state TEXT NOT NULL DEFAULT 'open' -- open, paid or expired
);
CREATE TABLE IF NOT EXISTS charges (order_id INTEGER NOT NULL, cents INTEGER NOT NULL);`

// driver is the database/sql driver's name.
var driver = "sqlite"

type shop struct {
	payWithin time.Duration // how long an order may stay unpaid

	db       *sql.DB
	broker   *mq.Broker
	producer *sqltx.Producer
	billed   *sqldedup.Guard

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// openShop opens the database and the broker in dir, and starts the consumers.
func openShop(ctx context.Context, dir string, payWithin time.Duration) (_ *shop, err error) {
	s := &shop{payWithin: payWithin}
	s.db, err = sql.Open(driver, filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)")
	if err != nil {
		return nil, err
	}
	s.broker, err = mq.Open(filepath.Join(dir, "queue"), nil)
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	ctx, s.stop = context.WithCancel(ctx)
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *shop) start(ctx context.Context) (err error) {
	if _, err := s.db.ExecContext(ctx, schema); err != nil {
		return err
	}
	// A mark has to outlast any redelivery, also one after a long outage.
	s.billed, err = sqldedup.New(s.db, sqldedup.SQLite, &sqldedup.Options{Window: 365 * 24 * time.Hour})
	if err != nil {
		return err
	}
	if err := s.billed.CreateTable(ctx); err != nil {
		return err
	}
	s.producer, err = sqltx.NewProducer(ctx, s.broker, s.db, sqltx.SQLite, nil)
	if err != nil {
		return err
	}
	return errors.Join(s.consume(ctx, "billing", placedTopic, s.bill), s.consume(ctx, "expiry", expiryTopic, s.expire))
}

func (s *shop) consume(ctx context.Context, group, topic string, h mq.Handler) error {
	c, err := s.broker.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return err
	}
	s.workers.Go(func() {
		if err := c.Run(ctx, h); err != nil {
			log.Printf("%s has stopped: %v", group, err)
		}
	})
	return nil
}

func (s *shop) close() (err error) {
	s.stop()
	s.workers.Wait()
	if s.producer != nil {
		err = s.producer.Close()
	}
	return errors.Join(err, s.broker.Close(), s.db.Close())
}
