// Package sqldedup makes an effect on an SQL database happen once for each key and consumer group.
// The mark is written in the effect's own transaction, so that no crash can keep one without the other.
//
// A key's row is locked from its check to the commit, so concurrent calls and processes take turns with it.
//
// It works with SQLite, PostgreSQL, MySQL and MariaDB, through a database/sql driver of your choice.
//
// Expiry is judged by the host's clock, which a guard checks against the time that has elapsed and against the
// table's last use. A clock that is wrong for less than 5 minutes deletes no mark.
package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/sqltable"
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
	// Window is how long a mark lasts from the moment it is asked for. The default is 7 days, which outlasts
	// a topic's default retention and a group's default retries. It cannot be negative.
	Window time.Duration
	// Logger hears of jumps of the clock. The default is [slog.Default].
	Logger *slog.Logger
}

// Guard remembers keys in a table. It is safe for concurrent use, and processes may share the table.
//
// Each consumer group has marks of its own. A call belongs to the group that its context names: that of
// the push handler, or the one given to [WithGroup]. A call that names none stands for every group: it sees
// and forgets the marks of all, and its own mark holds for all.
type Guard struct {
	db     *sql.DB
	table  sqltable.Table
	sql    statements
	window int64 // in microseconds
	time   *timekeeper
}

// WithGroup returns a context whose calls to a guard count for one consumer group. A push handler's context
// already names its group. Use WithGroup in the loop of a simple or pull consumer, and to act for one group
// from outside its handlers.
//
// The name may be any text of 1 to 255 bytes. With another, the guard's calls return [ErrInvalid].
func WithGroup(ctx context.Context, group string) context.Context { return scope.WithGroup(ctx, group) }

// New returns a Guard on db, which remains the caller's to close. It does not touch the database; see
// CreateTable. opts may be nil.
func New(db *sql.DB, dialect Dialect, opts *Options) (*Guard, error) {
	opts = cmp.Or(opts, &Options{})
	table, err := sqltable.New(sqltable.Dialect(dialect), cmp.Or(opts.Table, "pocketmq_dedup"))
	switch {
	case db == nil:
		return nil, invalid("the database is nil")
	case err != nil:
		return nil, fmt.Errorf("sqldedup: %w", err)
	case opts.Window < 0:
		return nil, invalid("window %v is negative", opts.Window)
	}
	window := max(1, cmp.Or(opts.Window, scope.DefaultWindow).Microseconds())
	return &Guard{db: db, table: table, sql: dialect.statements(), window: window, time: newTimekeeper(cmp.Or(opts.Logger, slog.Default()))}, nil
}

// Do runs fn unless key already succeeded for the caller's group within the window, and commits what fn
// wrote together with the mark. If fn fails or panics, both are rolled back. A concurrent call with the
// same key, of any group, waits for the first one's outcome. ran reports whether fn was called, which is at most once.
//
// fn must neither commit nor roll back tx, and must return any error that tx gives it, because the
// database may have ended the transaction. Use Mark to choose an isolation level.
func (g *Guard) Do(ctx context.Context, key string, fn func(context.Context, *sql.Tx) error) (ran bool, err error) {
	a, err := locate(ctx, key)
	if err != nil {
		return false, err
	}
	if fn == nil {
		return false, invalid("the function is nil")
	}
	if _, err := g.keepTime(ctx); err != nil {
		return false, during("check the clock", err)
	}
	for attempt := 1; ; attempt++ {
		ran, err = g.try(ctx, a, fn)
		if ran || !sqltable.ShouldRepeat(err, attempt) {
			return ran, err
		}
	}
}

func (g *Guard) try(ctx context.Context, a address, fn func(context.Context, *sql.Tx) error) (ran bool, err error) {
	tx, err := g.db.BeginTx(ctx, nil)
	if err != nil {
		return false, during("begin", err)
	}
	defer func() { _ = tx.Rollback() }()
	fresh, err := g.mark(ctx, tx, a)
	if !fresh {
		return false, during("mark", err)
	}
	if err := fn(ctx, tx); err != nil {
		return true, err
	}
	if err := tx.Commit(); err != nil {
		return true, fmt.Errorf("sqldedup: commit: %w: %w", ErrOutcomeUnknown, err)
	}
	return true, nil
}

// Mark marks key for the caller's group within the caller's transaction, and reports whether the key was fresh:
// unmarked or expired. If it was not, skip the effect. Mark waits for any other transaction that has marked the
// key. After an error, which may be a deadlock or a serialization failure, roll back and start again.
func (g *Guard) Mark(ctx context.Context, tx *sql.Tx, key string) (fresh bool, err error) {
	a, err := locate(ctx, key)
	if err != nil {
		return false, err
	}
	if tx == nil {
		return false, invalid("the transaction is nil")
	}
	fresh, err = g.mark(ctx, tx, a)
	return fresh, during("mark", err)
}

// Seen reports whether key has a committed mark that holds for the caller's group, and has not expired.
func (g *Guard) Seen(ctx context.Context, key string) (bool, error) {
	a, err := locate(ctx, key)
	if err != nil {
		return false, err
	}
	now, err := g.readTime(ctx, g.db)
	if err != nil {
		return false, during("check the clock", err)
	}
	expiries, err := g.expiries(ctx, g.db, g.sql.read, a.keys()...)
	if err != nil {
		return false, during("look up", err)
	}
	return a.expiry(expiries) > now.likely, nil
}

// Forget removes the marks of key that hold for the caller's group, so that its next [Guard.Do] runs.
func (g *Guard) Forget(ctx context.Context, key string) error {
	a, err := locate(ctx, key)
	if err != nil {
		return err
	}
	g.time.followTest(ctx)
	return during("forget", sqltable.Repeat(func() error {
		tx, err := g.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := g.forget(ctx, tx, a); err != nil {
			return err
		}
		return tx.Commit()
	}))
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("sqldedup: %w", errs.Invalid(format, args...))
}

// during names the step in an error.
func during(step string, err error) error { return errs.During("sqldedup", step, err) }
