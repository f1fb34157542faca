package sqldedup

import (
	"context"
	"time"
)

// CreateTable creates the table of marks and its index, unless they exist. Processes may call it at
// the same time. The columns are dedup_key, a binary primary key, and expires_at, in Unix microseconds.
func (g *Guard) CreateTable(ctx context.Context) error {
	for _, statement := range g.sql.create {
		if _, err := g.db.ExecContext(ctx, statement); err != nil {
			return failed("create table", err)
		}
	}
	return nil
}

// DeleteExpired deletes at most limit expired marks, and returns how many. Nothing else frees their
// space, so call it from time to time, and again for as long as it returns limit.
func (g *Guard) DeleteExpired(ctx context.Context, limit int) (int, error) {
	if limit <= 0 {
		return 0, invalid("limit %d is not positive", limit)
	}
	n, err := g.delete(ctx, g.sql.deleteExpired, time.Now().UnixMicro(), limit)
	return int(n), failed("delete expired marks", err)
}

func (g *Guard) delete(ctx context.Context, statement string, args ...any) (int64, error) {
	for attempt := 1; ; attempt++ {
		n, err := affected(g.db.ExecContext(ctx, statement, args...))
		if !shouldRepeat(err, attempt) {
			return n, err
		}
	}
}
