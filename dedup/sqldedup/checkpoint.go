package sqldedup

import (
	"context"
	"database/sql"

	"github.com/pocketmq/mq/internal/sqltable"
)

// A checkpoint takes two rows. Their values are raised by neverExpires, so that no release deletes them.
const (
	trustedKey         = "\xffpocketmq trusted time"
	untrustedKey       = "\xffpocketmq doubted time"
	neverExpires int64 = 1 << 62
)

// readTime returns the present time. It writes nothing, and reads the table only in a guard's first call.
func (g *Guard) readTime(ctx context.Context, q sqltable.Querier) (reading, error) {
	started := g.time.followTest(ctx)
	if !started {
		c, err := g.loadCheckpoint(ctx, q)
		if err != nil {
			return reading{}, err
		}
		g.time.start(c)
	}
	return g.time.read(), nil
}

func (g *Guard) loadCheckpoint(ctx context.Context, q sqltable.Querier) (checkpoint, error) {
	rows, err := g.expiries(ctx, q, g.sql.read, trustedKey, untrustedKey)
	if err != nil {
		return checkpoint{}, err
	}
	if len(rows) == 2 {
		return checkpoint{trusted: rows[trustedKey] - neverExpires, untrusted: rows[untrustedKey] - neverExpires}, nil
	}
	// Without a checkpoint, the only sign of a wrong clock is that every mark has expired long ago.
	var last sql.NullInt64
	if err := g.table.QueryRow(ctx, q, g.sql.lastExpiry).Scan(&last); err != nil {
		return checkpoint{}, err
	}
	wall := g.time.wall()
	if last.Int64 > 0 && wall-last.Int64 > longestPause {
		return checkpoint{}, nil
	}
	return checkpoint{trusted: wall}, nil
}

// keepTime is readTime for a call that may write outside a transaction. It brings the table up to date with the clock.
func (g *Guard) keepTime(ctx context.Context) (reading, error) {
	now, err := g.readTime(ctx, g.db)
	if err != nil {
		return now, err
	}
	if err := g.correctExpiries(ctx, now); err != nil {
		return now, err
	}
	c, due := g.time.takeCheckpoint()
	if !due {
		return now, nil
	}
	return now, sqltable.Repeat(func() error {
		return g.upsert(ctx, g.db, g.sql.write, row{trustedKey, neverExpires + c.trusted}, row{untrustedKey, neverExpires + c.untrusted})
	})
}

// correctExpiries gives a window from now to the marks that were made while the clock was far ahead.
func (g *Guard) correctExpiries(ctx context.Context, now reading) error {
	wrongTime := g.time.takeWrongTime()
	if wrongTime == 0 {
		return nil
	}
	first := wrongTime + g.window
	return sqltable.Repeat(func() error {
		_, err := g.table.Exec(ctx, g.db, g.sql.moveExpiries, now.latest+g.window, first-largeJump, first+trustForwardAfter+largeJump)
		return err
	})
}
