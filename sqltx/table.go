package sqltx

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/sqltable"
)

const (
	// identityKey is the key of the one row that stays. In place of a transaction's ID it has a random text.
	identityKey = "identity"

	// These stand in a row in place of a transaction's ID.
	unprepared mq.TxID = "unprepared"
	noMessages mq.TxID = "no messages"
)

// table has a row for each SQL transaction that is open, or has committed and may have messages without a verdict.
type table struct {
	sqltable.Table
	db      *sql.DB
	sql     statements
	txGroup string
}

// statements are a dialect's SQL. They neither wait for nor conflict with a transaction that has another key.
type statements struct {
	create   string
	insert   string // ID, key; it waits for an open transaction with the key, and leaves the row that is there
	update   string // ID, key; it affects one row if that is there, and otherwise writes the ID nowhere
	location string // tells the table from a copy of it
}

func statementsOf(d sqltable.Dialect) statements {
	const (
		columns = `{table} (row_key VARCHAR(32) PRIMARY KEY, tx_id VARCHAR(128) NOT NULL)`
		insert  = `INSERT INTO {table} (tx_id, row_key) VALUES (?, ?) `
	)
	s := statements{insert: insert + `ON CONFLICT (row_key) DO NOTHING`, update: `UPDATE {table} SET tx_id = ? WHERE row_key = ?`}
	switch d {
	case sqltable.SQLite:
		s.create = `CREATE TABLE IF NOT EXISTS ` + columns + ` WITHOUT ROWID`
		s.location = `SELECT file || '/{name}' FROM pragma_database_list WHERE name = 'main'`
	case sqltable.PostgreSQL:
		s.create = `CREATE TABLE ` + columns
		// An UPDATE would count as a read of the table, and make serializable transactions fail one another.
		s.update = `WITH written AS (INSERT INTO {table} (tx_id, row_key) VALUES ('` + string(unprepared) + `', $2)
			ON CONFLICT (row_key) DO UPDATE SET tx_id = $1 RETURNING tx_id) SELECT 1 FROM written WHERE tx_id = $1`
		s.location = `SELECT current_database() || '/' || relnamespace::regnamespace || '/{name}'
			FROM pg_class WHERE oid = '{table}'::regclass`
	case sqltable.MySQL:
		s.create = `CREATE TABLE IF NOT EXISTS {table} (row_key VARBINARY(32) PRIMARY KEY, tx_id VARBINARY(128) NOT NULL) ENGINE = InnoDB`
		s.insert = insert + `ON DUPLICATE KEY UPDATE tx_id = tx_id`
		s.location = `SELECT CONCAT(DATABASE(), '/{name}')`
	}
	return s
}

func openTable(ctx context.Context, db *sql.DB, named sqltable.Table) (t *table, err error) {
	t = &table{Table: named, db: db, sql: statementsOf(named.Dialect)}
	if err := t.Create(ctx, db, t.sql.create); err != nil {
		return nil, fmt.Errorf("create the table (check that the dialect is the database's, and that the role may create tables): %w", err)
	}
	err = sqltable.Repeat(func() error {
		_, err := t.Exec(ctx, db, t.sql.insert, rand.Text(), identityKey)
		return err
	})
	if err != nil {
		return nil, err
	}
	// A role that may not delete would otherwise be noticed only by the table's growth.
	if err := t.delete(ctx, rand.Text()); err != nil {
		return nil, err
	}
	t.txGroup, err = t.readTxGroup(ctx, db)
	return t, err
}

func (t *table) delete(ctx context.Context, keys ...string) error {
	var args []any
	for _, key := range keys {
		args = append(args, key)
	}
	return sqltable.Repeat(func() error {
		_, err := t.Delete(ctx, t.db, "row_key", args)
		return err
	})
}

func (t *table) read(ctx context.Context, q sqltable.Querier, key string) (id mq.TxID, err error) {
	err = t.QueryRow(ctx, q, `SELECT tx_id FROM {table} WHERE row_key = ?`, key).Scan(&id)
	return id, err
}

// readAfter returns the next few committed rows above a key.
func (t *table) readAfter(ctx context.Context, key string) ([]sqltable.Row[string], error) {
	const query = `SELECT row_key, tx_id FROM {table} WHERE row_key > ? AND row_key <> ? ORDER BY row_key LIMIT ?`
	q, done, err := t.committedRows(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	return sqltable.Query[string](ctx, t.Table, q, query, key, identityKey, sqltable.MaxKeys)
}

// committedRows returns a view without uncommitted rows, which MySQL's connections may read by default.
func (t *table) committedRows(ctx context.Context) (q sqltable.Querier, done func(), err error) {
	if t.Dialect != sqltable.MySQL {
		return t.db, func() {}, nil
	}
	tx, err := t.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	return tx, func() { _ = tx.Rollback() }, err
}

// readTxGroup names the producers that can answer for this table's transactions. Any other table lacks their rows, and
// would roll them back.
func (t *table) readTxGroup(ctx context.Context, q sqltable.Querier) (string, error) {
	identity, err := t.read(ctx, q, identityKey)
	if err != nil {
		return "", fmt.Errorf("read the row %q: %w", identityKey, err)
	}
	var location string
	if err := t.QueryRow(ctx, q, t.sql.location).Scan(&location); err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(string(identity) + location))
	return fmt.Sprintf("sqltx-%x", sum[:16]), nil
}

// verdict waits until the SQL transaction that has inserted key is over, and returns whether it was committed with the
// given ID. It changes nothing. Once the broker has a verdict, the row may be gone and the answer means nothing.
func (t *table) verdict(ctx context.Context, key string, id mq.TxID) (mq.TxState, error) {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return mq.TxUnknown, err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := t.Exec(ctx, tx, t.sql.insert, string(unprepared), key); err != nil {
		return mq.TxUnknown, err
	}
	switch found, err := t.read(ctx, tx, key); {
	case err != nil:
		return mq.TxUnknown, err
	case found == id:
		return mq.TxCommit, nil
	}
	switch group, err := t.readTxGroup(ctx, tx); {
	case err != nil:
		return mq.TxUnknown, err
	case group != t.txGroup:
		return mq.TxUnknown, errors.New("the table has been emptied or replaced since the producer was made")
	}
	return mq.TxRollback, nil
}
