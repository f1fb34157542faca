// Package sqldedup makes an effect on an SQL database happen once for each key. The key's mark is a
// row that is written in the effect's own transaction, so that no crash can keep one without the other.
//
// It works with SQLite, PostgreSQL, MySQL and MariaDB, through a database/sql driver of your choice.
// Expiry is judged by the caller's clock, so hosts that share a table should agree on the time.
package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/errs"
)

// MaxKeyBytes is the length of the longest key. A key is compared as exact bytes, and cannot be empty.
const MaxKeyBytes = 255

// The kinds of failure. They are the same values as in package mq.
var (
	// ErrInvalid marks an argument that is malformed.
	ErrInvalid = errs.ErrInvalid
	// ErrTooLarge marks a key that is longer than MaxKeyBytes.
	ErrTooLarge = errs.ErrTooLarge
	// ErrOutcomeUnknown marks a failed commit in Do. The effect and the mark were both kept or both
	// lost, so calling Do again is safe.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
)

// Options configures a guard. Nil and zero mean the default.
type Options struct {
	// Table is the table of marks, "pocketmq_dedup" by default. Its name has up to 48 lower-case
	// ASCII letters, digits and underscores, and does not start with a digit.
	Table string
	// Window is how long a mark lasts from the moment it is asked for, 24 hours by default. It cannot be negative.
	Window time.Duration
}

var tableName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,47}$`)

// Guard remembers keys in a table. It is safe for concurrent use, and processes may share the table.
type Guard struct {
	db     *sql.DB
	sql    statements
	window time.Duration
}

// New returns a Guard on db, which remains the caller's to close. It does not touch the database; see
// CreateTable. opts may be nil.
func New(db *sql.DB, dialect Dialect, opts *Options) (*Guard, error) {
	opts = cmp.Or(opts, &Options{})
	table := cmp.Or(opts.Table, "pocketmq_dedup")
	statements, known := dialect.statements(table)
	switch {
	case db == nil:
		return nil, invalid("the database is nil")
	case !known:
		return nil, invalid("unknown dialect %d", dialect)
	case !tableName.MatchString(table):
		return nil, invalid("table name %.64q does not match %s", table, tableName)
	case opts.Window < 0:
		return nil, invalid("window %v is negative", opts.Window)
	}
	return &Guard{db: db, sql: statements, window: cmp.Or(opts.Window, 24*time.Hour)}, nil
}

// Do runs fn unless key already succeeded within the window, and commits what fn wrote together with
// the key's mark. If fn fails or panics, both are rolled back. A concurrent call with the same key
// waits for the first one's outcome. ran reports whether fn was called, which is at most once.
//
// fn must neither commit nor roll back tx, and must return any error that tx gives it, because the
// database may have ended the transaction. Use Mark to choose an isolation level.
func (g *Guard) Do(ctx context.Context, key string, fn func(context.Context, *sql.Tx) error) (ran bool, err error) {
	if err := checkKey(key); err != nil {
		return false, err
	}
	if fn == nil {
		return false, invalid("the function is nil")
	}
	for attempt := 1; ; attempt++ {
		ran, err = g.try(ctx, key, fn)
		if ran || !shouldRepeat(err, attempt) {
			return ran, err
		}
	}
}

func (g *Guard) try(ctx context.Context, key string, fn func(context.Context, *sql.Tx) error) (ran bool, err error) {
	tx, err := g.db.BeginTx(ctx, nil)
	if err != nil {
		return false, failed("begin", err)
	}
	defer func() { _ = tx.Rollback() }()
	if fresh, err := g.Mark(ctx, tx, key); !fresh {
		return false, err
	}
	if err := fn(ctx, tx); err != nil {
		return true, err
	}
	if err := tx.Commit(); err != nil {
		return true, fmt.Errorf("sqldedup: commit: %w: %w", ErrOutcomeUnknown, err)
	}
	return true, nil
}

// Mark marks key within the caller's transaction, and reports whether the key was fresh: unmarked or
// expired. If it was not, skip the effect. Mark waits for any other transaction that has marked the
// key. After an error, which may be a deadlock or a serialization failure, roll back and start again.
func (g *Guard) Mark(ctx context.Context, tx *sql.Tx, key string) (fresh bool, err error) {
	if err := checkKey(key); err != nil {
		return false, err
	}
	if tx == nil {
		return false, invalid("the transaction is nil")
	}
	if g.sql.reserve != "" {
		if _, err := tx.ExecContext(ctx, g.sql.reserve, []byte(key)); err != nil {
			return false, failed("mark", err)
		}
	}
	now := time.Now().UnixMicro()
	expiry := now + max(1, g.window.Microseconds())
	n, err := affected(tx.ExecContext(ctx, g.sql.claim, expiry, []byte(key), now))
	return n > 0, failed("mark", err)
}

// Seen reports whether key has a committed mark that has not expired.
func (g *Guard) Seen(ctx context.Context, key string) (bool, error) {
	if err := checkKey(key); err != nil {
		return false, err
	}
	var n int
	err := g.db.QueryRowContext(ctx, g.sql.seen, []byte(key), time.Now().UnixMicro()).Scan(&n)
	return n > 0, failed("look up", err)
}

// Forget removes the mark of key, if it has one.
func (g *Guard) Forget(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	_, err := g.delete(ctx, g.sql.forget, []byte(key))
	return failed("forget", err)
}

func checkKey(key string) error {
	if key == "" {
		return invalid("the key is empty")
	}
	if len(key) > MaxKeyBytes {
		return fmt.Errorf("sqldedup: %w: a key of %d bytes, and the limit is %d", ErrTooLarge, len(key), MaxKeyBytes)
	}
	return nil
}

// shouldRepeat reports whether the database gave up a transaction in favour of another, as InnoDB does
// when several wait for a key whose holder rolls back. database/sql has no type for that SQLSTATE, so
// it is read from the text. A false alarm is harmless: only work that is safe to repeat is asked about.
func shouldRepeat(err error, attempt int) bool {
	const maxAttempts = 100
	return err != nil && attempt < maxAttempts && strings.Contains(err.Error(), "40001")
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("sqldedup: %w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqldedup: %s: %w", action, err)
}
