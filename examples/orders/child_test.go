//go:build unix

package main

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"modernc.org/sqlite"
)

// A child is this test binary, run again to place orders until it reaches the step named in stepEnv. The
// steps are found by watching the SQL driver, so the shop has no hooks.
const stepEnv, dirEnv = "ORDERS_KILL_AT", "ORDERS_DIR"

var armed atomic.Bool

func TestMain(m *testing.M) {
	if os.Getenv(stepEnv) != "" {
		log.Fatal("the child has survived: ", child(context.Background()))
	}
	m.Run()
}

func child(ctx context.Context) error {
	driver = "watched"
	sql.Register(driver, watchedDriver{})
	s, err := openShop(ctx, os.Getenv(dirEnv), time.Hour)
	if err != nil {
		return err
	}
	for range 2 {
		if _, err := s.place(ctx, 100); err != nil {
			return err
		}
		if err := s.settle(ctx); err != nil {
			return err
		}
		armed.Store(true)
	}
	return nil
}

func reach(step string) {
	if armed.Load() && step == os.Getenv(stepEnv) {
		fmt.Print(step)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Minute)
	}
}

type watchedDriver struct{}

func (watchedDriver) Open(name string) (sqldriver.Conn, error) {
	c, err := new(sqlite.Driver).Open(name)
	return &watchedConn{Conn: c}, err
}

// watchedConn has only the required methods, so database/sql sends it every statement through Prepare.
type watchedConn struct {
	sqldriver.Conn
	table string // of the last insert
}

func (c *watchedConn) Prepare(query string) (sqldriver.Stmt, error) {
	if rest, ok := strings.CutPrefix(query, "INSERT INTO "); ok {
		c.table = strings.Fields(rest)[0]
		reach("before inserting into " + c.table)
	}
	return c.Conn.Prepare(query)
}

func (c *watchedConn) Begin() (sqldriver.Tx, error) {
	c.table = ""
	tx, err := c.Conn.(sqldriver.ConnBeginTx).BeginTx(context.Background(), sqldriver.TxOptions{})
	return watchedTx{tx, c}, err
}

type watchedTx struct {
	sqldriver.Tx
	conn *watchedConn
}

func (tx watchedTx) Commit() error {
	reach("before committing " + tx.conn.table)
	err := tx.Tx.Commit()
	reach("after committing " + tx.conn.table)
	return err
}
