package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"

	"github.com/pocketmq/mq/e2e/internal/databases"
)

// step is a point on a transaction's way. The steps are found by watching the SQL driver, so sqltx has no hooks.
type step string

const (
	beforeRow     step = "before the row"
	beforeOrder   step = "before the order"
	afterOrder    step = "after the order"
	afterPrepare  step = "after the prepare"
	beforeCommit  step = "before the commit"
	afterCommit   step = "after the commit"
	beforeDelete  step = "before the delete"
	beforeAnother step = "before another statement"
)

// watcher hears of each step. Its error becomes that of the statement.
type watcher func(step) error

// watch returns a pool whose connections tell w of their steps.
func watch(d databases.Database, w watcher) (*sql.DB, error) {
	plain, err := sql.Open(d.Driver, d.DSN)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector{plain.Driver(), d.DSN, w}), plain.Close()
}

type connector struct {
	driver driver.Driver
	dsn    string
	reach  watcher
}

func (c connector) Driver() driver.Driver { return c.driver }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	return &watchedConn{Conn: conn, reach: c.reach}, err
}

// watchedConn has few methods, so database/sql sends it every statement through Prepare.
type watchedConn struct {
	driver.Conn
	reach  watcher
	writes int // to the producer's table, in this transaction
}

func (c *watchedConn) Prepare(query string) (driver.Stmt, error) {
	s := beforeAnother
	switch {
	case strings.HasPrefix(query, "INSERT INTO orders"):
		s = beforeOrder
	case strings.HasPrefix(query, "DELETE"):
		s = beforeDelete
	case strings.HasPrefix(query, "INSERT"), strings.HasPrefix(query, "UPDATE"), strings.HasPrefix(query, "WITH"):
		c.writes++
		s = beforeRow
		if c.writes == 2 {
			s = afterPrepare
		}
	}
	if err := c.reach(s); err != nil {
		return nil, err
	}
	return c.Conn.Prepare(query)
}

func (c *watchedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c.writes = 0
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
	return watchedTx{tx, c.reach}, err
}

type watchedTx struct {
	driver.Tx
	reach watcher
}

func (tx watchedTx) Commit() error {
	if err := tx.reach(beforeCommit); err != nil {
		_ = tx.Rollback()
		return err
	}
	if err := tx.Tx.Commit(); err != nil {
		return err
	}
	return tx.reach(afterCommit)
}
