package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/sqltx"
	"github.com/pocketmq/mq/storage/memstore"
)

// An order and its event commit together, and the event has the ID that the database has chosen.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	b, err := mq.OpenStore(memstore.New(), nil)
	check(err)
	defer b.Close()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	_, err = db.ExecContext(ctx, "CREATE TABLE orders (id INTEGER PRIMARY KEY, cents INTEGER)")
	check(err)

	check(placeOneOrder(ctx, b, db))
	for event, err := range b.Browse(ctx, "orders", nil) {
		check(err)
		fmt.Println("placed: order", string(event.Body))
	}
	// Output: placed: order 1
}

func placeOneOrder(ctx context.Context, b *mq.Broker, db *sql.DB) error {
	p, err := sqltx.NewProducer(ctx, b, db, sqltx.SQLite, nil)
	if err != nil {
		return err
	}
	defer p.Close()

	_, err = p.Do(ctx, func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
		var id string
		err := tx.QueryRowContext(ctx, `INSERT INTO orders (cents) VALUES (4200) RETURNING id`).Scan(&id)
		return []mq.Message{{Topic: "orders", Body: []byte(id)}}, err
	})
	return err
}
