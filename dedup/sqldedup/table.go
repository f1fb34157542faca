package sqldedup

import (
	"context"
	"math"
)

// CreateTable creates the table of marks and its index, unless they exist. Processes may call it at
// the same time. The columns are dedup_key, a binary primary key, and expires_at, in Unix microseconds.
func (g *Guard) CreateTable(ctx context.Context) error {
	for _, statement := range g.sql.create {
		if _, err := g.db.ExecContext(ctx, statement); err != nil {
			return during("create table", err)
		}
	}
	_, err := g.keepTime(ctx)
	return during("check the clock", err)
}

// DeleteExpired deletes at most limit rows of expired marks, and returns how many. Nothing else frees their
// space, so call it from time to time, and again for as long as it returns limit.
//
// On PostgreSQL and MySQL, a mark must have expired by the server's clock too.
func (g *Guard) DeleteExpired(ctx context.Context, limit int) (int, error) {
	if limit <= 0 {
		return 0, invalid("limit %d is not positive", limit)
	}
	now, err := g.keepTime(ctx)
	if err != nil {
		return 0, during("check the clock", err)
	}
	serverTime, err := g.serverTime(ctx)
	if err != nil {
		return 0, during("check the clock", err)
	}
	var deleted int64
	err = repeat(func() (err error) {
		deleted, err = g.exec(ctx, g.db, g.sql.deleteExpired, min(now.earliest, serverTime), limit)
		return err
	})
	return int(deleted), during("delete expired marks", err)
}

// serverTime returns the time of the database server, or math.MaxInt64 if there is none or a test sets the time.
func (g *Guard) serverTime(ctx context.Context) (micros int64, err error) {
	if g.sql.serverTime == "" || g.time.followsTest() {
		return math.MaxInt64, nil
	}
	err = g.db.QueryRowContext(ctx, g.sql.serverTime).Scan(&micros)
	return micros, err
}
