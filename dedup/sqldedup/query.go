package sqldedup

import (
	"context"
	"database/sql"
	"strings"
)

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// row is a row of the table.
type row struct {
	key     string
	expires int64
}

// exec runs a statement, and returns how many rows it has affected.
func (g *Guard) exec(ctx context.Context, q querier, statement string, args ...any) (int64, error) {
	result, err := q.ExecContext(ctx, g.sql.bind(statement, len(args)), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// upsert runs a statement whose parameters are rows.
func (g *Guard) upsert(ctx context.Context, q querier, statement string, rows ...row) error {
	var args []any
	for _, r := range rows {
		args = append(args, []byte(r.key), r.expires)
	}
	_, err := g.exec(ctx, q, statement, args...)
	return err
}

// expiries runs a query whose parameters are keys, and returns the expiry of each row that it finds.
func (g *Guard) expiries(ctx context.Context, q querier, query string, keys ...string) (map[string]int64, error) {
	var args []any
	for _, key := range keys {
		args = append(args, []byte(key))
	}
	rows, err := q.QueryContext(ctx, g.sql.bind(query, len(args)), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := map[string]int64{}
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.key, &r.expires); err != nil {
			return nil, err
		}
		found[r.key] = r.expires
	}
	return found, rows.Err()
}

// repeat calls try again for as long as the database gives up its transaction in favour of another.
func repeat(try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if !shouldRepeat(err, attempt) {
			return err
		}
	}
}

// shouldRepeat reports whether the database gave up a transaction in favour of another, as InnoDB does
// when several wait for a key whose holder rolls back. database/sql has no type for that SQLSTATE, so
// it is read from the text. A false alarm is harmless: only work that is safe to repeat is asked about.
func shouldRepeat(err error, attempt int) bool {
	const maxAttempts = 100
	return err != nil && attempt < maxAttempts && strings.Contains(err.Error(), "40001")
}
