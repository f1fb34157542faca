package sqldedup

import (
	"context"
	"math"

	"github.com/pocketmq/mq/internal/sqltable"
)

// CreateTable creates the table of marks and its index, unless they exist. Processes may call it at
// the same time, and need no privilege to create a table that exists. The columns are dedup_key, a binary
// primary key, and expires_at, in Unix microseconds.
func (g *Guard) CreateTable(ctx context.Context) error {
	if err := g.table.Create(ctx, g.db, g.sql.create...); err != nil {
		return during("create table", err)
	}
	_, err := g.keepTime(ctx)
	return during("check the clock", err)
}

// DeleteExpired deletes at most limit rows of expired marks, and returns how many. Nothing else frees their
// space, so call it from time to time, and again for as long as it returns limit.
//
// On PostgreSQL and MySQL, a mark must have expired by the server's clock too. There it passes over the keys
// of running effects, and holds up no others. Before MySQL 8 and MariaDB 10.6, it waits for an effect whose own key
// has an expired mark.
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
	deleted, err := g.deleteExpired(ctx, min(now.earliest, serverTime), int64(limit))
	return int(deleted), during("delete expired marks", err)
}

func (g *Guard) deleteExpired(ctx context.Context, now, limit int64) (deleted int64, err error) {
	if g.table.Dialect == sqltable.MySQL {
		return g.deleteByKey(ctx, now, limit)
	}
	err = sqltable.Repeat(func() (err error) {
		deleted, err = g.table.Exec(ctx, g.db, g.sql.deleteExpired, now, limit)
		return err
	})
	return deleted, err
}

// deleteByKey is deleteExpired for InnoDB, where a statement that locks by expiry would wait for the rows that open
// transactions have reserved, and keep new ones out meanwhile. A plain read sees no such row, and locks nothing.
func (g *Guard) deleteByKey(ctx context.Context, now, limit int64) (deleted int64, err error) {
	for skipped := int64(0); deleted < limit; {
		rows, err := sqltable.Query[int64](ctx, g.table, g.db, g.sql.readExpired, now, min(limit-deleted, sqltable.MaxKeys), skipped)
		if err != nil || len(rows) == 0 {
			return deleted, err
		}
		var keys []string
		for _, r := range rows {
			keys = append(keys, r.Key)
		}
		var n int64
		err = sqltable.Repeat(func() (err error) {
			n, err = g.deleteUnlocked(ctx, now, keys)
			return err
		})
		if err != nil {
			return deleted, err
		}
		deleted += n
		skipped += int64(len(rows)) - n
	}
	return deleted, nil
}

// deleteUnlocked deletes the rows of those keys that are not locked, and have not been renewed.
func (g *Guard) deleteUnlocked(ctx context.Context, now int64, keys []string) (int64, error) {
	tx, err := g.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	expiries, err := g.expiries(ctx, tx, g.sql.readUnlocked, keys...)
	var expired []any
	for key, expiry := range expiries {
		if expiry <= now {
			expired = append(expired, []byte(key))
		}
	}
	if err != nil || len(expired) == 0 {
		return 0, err
	}
	deleted, err := g.table.Delete(ctx, tx, "dedup_key", expired)
	if err != nil {
		return 0, err
	}
	return deleted, tx.Commit()
}

// serverTime returns the time of the database server, or math.MaxInt64 if there is none or a test sets the time.
func (g *Guard) serverTime(ctx context.Context) (micros int64, err error) {
	if g.sql.serverTime == "" || g.time.followsTest() {
		return math.MaxInt64, nil
	}
	err = g.db.QueryRowContext(ctx, g.sql.serverTime).Scan(&micros)
	return micros, err
}
