package sqldedup

import (
	"context"

	"github.com/pocketmq/mq/internal/sqltable"
)

// row is a row of the table.
type row struct {
	key     string
	expires int64
}

// upsert runs a statement whose parameters are rows.
func (g *Guard) upsert(ctx context.Context, q sqltable.Querier, statement string, rows ...row) error {
	var args []any
	for _, r := range rows {
		args = append(args, []byte(r.key), r.expires)
	}
	_, err := g.table.Exec(ctx, q, statement, args...)
	return err
}

// expiries runs a query whose parameters are keys, and returns the expiry of each row that it finds.
func (g *Guard) expiries(ctx context.Context, q sqltable.Querier, query string, keys ...string) (map[string]int64, error) {
	var args []any
	for _, key := range keys {
		args = append(args, []byte(key))
	}
	rows, err := sqltable.Query[int64](ctx, g.table, q, query, args...)
	found := map[string]int64{}
	for _, r := range rows {
		found[r.Key] = r.Value
	}
	return found, err
}
