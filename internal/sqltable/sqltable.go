// Package sqltable runs statements on one table of a user's database. It holds what sqldedup and sqltx share of the
// differences between SQLite, PostgreSQL and MySQL.
package sqltable

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
)

// Dialect is a kind of database. Package sqldedup exports and documents the values.
type Dialect int

// The dialects.
const (
	SQLite Dialect = iota + 1
	PostgreSQL
	MySQL
)

// MaxKeys is the most keys for one statement. From 1,000 on, an old SQLite refuses them, and MariaDB plans differently.
const MaxKeys = 500

// Querier is a *sql.DB or a *sql.Tx.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Table is a table in some dialect. Its statements may have these placeholders:
//
//	?        one parameter
//	{keys}   a list of all parameters
//	{rows}   a list of all parameters, in pairs
//	{table}  the table's name, quoted
//	{name}   the table's name
type Table struct {
	Dialect Dialect
	names   *strings.Replacer
}

var validName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,47}$`)

// New checks a dialect and a table's name.
func New(d Dialect, name string) (Table, error) {
	switch {
	case d < SQLite || d > MySQL:
		return Table{}, errs.Invalid("unknown dialect %d", d)
	case !validName.MatchString(name):
		return Table{}, errs.Invalid("table name %.64q does not match %s", name, validName)
	}
	quote := `"`
	if d == MySQL {
		quote = "`"
	}
	return Table{d, strings.NewReplacer("{table}", quote+name+quote, "{name}", name)}, nil
}

// bind spells out the placeholders of a statement that gets n parameters.
func (t Table) bind(statement string, n int) string {
	statement = t.names.Replace(statement)
	statement = strings.Replace(statement, "{keys}", list("?", n), 1)
	statement = strings.Replace(statement, "{rows}", list("(?, ?)", n/2), 1)
	if t.Dialect != PostgreSQL {
		return statement
	}
	parts := strings.Split(statement, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "")
}

func list(item string, n int) string { return strings.TrimSuffix(strings.Repeat(item+", ", n), ", ") }

// Exec runs a statement, and returns how many rows it has affected.
func (t Table) Exec(ctx context.Context, q Querier, statement string, args ...any) (int64, error) {
	result, err := q.ExecContext(ctx, t.bind(statement, len(args)), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// QueryRow runs a query for one row.
func (t Table) QueryRow(ctx context.Context, q Querier, query string, args ...any) *sql.Row {
	return q.QueryRowContext(ctx, t.bind(query, len(args)), args...)
}

// Row is a row of a table, each of which has a key and one other column.
type Row[V int64 | string] struct {
	Key   string
	Value V
}

// Query returns all rows of a query, so that its connection is free afterwards.
func Query[V int64 | string](ctx context.Context, t Table, q Querier, query string, args ...any) (found []Row[V], err error) {
	rows, err := q.QueryContext(ctx, t.bind(query, len(args)), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r Row[V]
		if err := rows.Scan(&r.Key, &r.Value); err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, rows.Err()
}

// Delete deletes the rows whose primary key, the given column, is among 1 to MaxKeys keys. It locks no other row. On
// MySQL the column has to be binary.
func (t Table) Delete(ctx context.Context, q Querier, column string, keys []any) (int64, error) {
	if t.Dialect != MySQL {
		return t.Exec(ctx, q, `DELETE FROM {table} WHERE `+column+` IN ({keys})`, keys...)
	}
	// For IN, MariaDB scans a table of which the keys are a large part, whatever the hints say. A join looks each one up.
	given := `SELECT CAST(? AS BINARY) AS given_key` + strings.Repeat(` UNION ALL SELECT CAST(? AS BINARY)`, len(keys)-1)
	return t.Exec(ctx, q, `DELETE {table} FROM (`+given+`) AS given_keys
		STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON `+column+` = given_key`, keys...)
}

// Create runs the statements that create the table and its indexes. They need IF NOT EXISTS, except on PostgreSQL.
// Processes may call it at the same time, and need no privilege to create a table that exists.
func (t Table) Create(ctx context.Context, db *sql.DB, statements ...string) error {
	// A server checks the privilege before it looks for the table. Whatever else fails here fails again below.
	if t.Dialect != SQLite && t.QueryRow(ctx, db, `SELECT COUNT(*) FROM {table} WHERE 1 = 0`).Scan(new(int)) == nil {
		return nil
	}
	if t.Dialect == PostgreSQL {
		// IF NOT EXISTS fails when two sessions create the table at once, and an index would wait for all open writes.
		statements = []string{`DO $$ BEGIN
			PERFORM pg_advisory_xact_lock(hashtext('pocketmq {name}'));
			` + strings.Join(statements, ";\n") + `;
			EXCEPTION WHEN duplicate_table THEN NULL;
			END $$`}
	}
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, t.bind(statement, 0)); err != nil {
			return err
		}
	}
	return nil
}

// Repeat calls try again for as long as the database gives up its transaction in favour of another.
func Repeat(try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if !ShouldRepeat(err, attempt) {
			return err
		}
	}
}

// ShouldRepeat reports whether the database gave up a transaction in favour of another, as InnoDB does
// when several wait for a key whose holder rolls back. database/sql has no type for that SQLSTATE, so
// it is read from the text. A false alarm is harmless: only work that is safe to repeat is asked about.
func ShouldRepeat(err error, attempt int) bool {
	const maxAttempts = 100
	return err != nil && attempt < maxAttempts && strings.Contains(err.Error(), "40001")
}
