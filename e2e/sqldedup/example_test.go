package sqldedup_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

// A payment that is delivered twice is charged once. A push handler's context already names its group.
func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := sqldedup.WithGroup(context.Background(), "billing")
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	_, err = db.ExecContext(ctx, "CREATE TABLE charges (cents INTEGER)")
	check(err)

	guard, err := sqldedup.New(db, sqldedup.SQLite, nil)
	check(err)
	check(guard.CreateTable(ctx))

	for range 2 {
		ran, err := guard.Do(ctx, "charge order-17", func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO charges VALUES (?)", 1250)
			return err
		})
		check(err)
		fmt.Println("ran:", ran)
	}

	var total int
	check(db.QueryRowContext(ctx, "SELECT SUM(cents) FROM charges").Scan(&total))
	fmt.Println("charged:", total)
	// Output:
	// ran: true
	// ran: false
	// charged: 1250
}
