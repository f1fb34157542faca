package sqldedup_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
	"github.com/pocketmq/mq/e2e/internal/databases"
)

// target is a table of marks in some database. Beside it lies a table of effects.
type target struct {
	databases.Database
	Table string
}

type rig struct {
	*sqldedup.Guard
	target
	t   *testing.T
	ctx context.Context
	db  *sql.DB
}

// eachDatabase runs a test on new tables in every kind of database.
func eachDatabase(t *testing.T, test func(*testing.T, *rig)) { databases.Each(t, onNewTables(test)) }

// eachServer is eachDatabase without SQLite.
func eachServer(t *testing.T, test func(*testing.T, *rig)) {
	databases.EachServer(t, onNewTables(test))
}

func onNewTables(test func(*testing.T, *rig)) func(*testing.T, databases.Database) {
	return func(t *testing.T, d databases.Database) {
		r := connect(t, target{d, "marks"})
		require.NoError(t, r.CreateTable(t.Context()))
		r.exec("CREATE TABLE " + r.Table + "_effects (id INTEGER)")
		test(t, r)
	}
}

func connect(t *testing.T, to target) *rig {
	r := &rig{target: to, t: t, ctx: t.Context(), db: to.Open(t)}
	r.Guard = r.guard(sqldedup.Options{Table: to.Table})
	return r
}

func (r *rig) guard(opts sqldedup.Options) *sqldedup.Guard {
	g, err := sqldedup.New(r.db, r.Dialect, &opts)
	require.NoError(r.t, err)
	return g
}

// with returns a rig whose helpers call the same guard with ctx.
func (r *rig) with(ctx context.Context) *rig {
	other := *r
	other.ctx = ctx
	return &other
}

func (r *rig) as(group string) *rig { return r.with(sqldedup.WithGroup(r.ctx, group)) }

func (r *rig) forget(key string) { require.NoError(r.t, r.Forget(r.ctx, key)) }

func (r *rig) deleteExpired() int {
	n, err := r.DeleteExpired(r.ctx, 100)
	require.NoError(r.t, err)
	return n
}

func (r *rig) exec(statement string) {
	_, err := r.db.Exec(statement)
	require.NoError(r.t, err)
}

func (r *rig) effect(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO "+r.Table+"_effects VALUES (1)")
	return err
}

func (r *rig) effects() (n int) {
	require.NoError(r.t, r.db.QueryRow("SELECT COUNT(*) FROM "+r.Table+"_effects").Scan(&n))
	return n
}

func (r *rig) do(key string) bool {
	ran, err := r.Do(r.ctx, key, r.effect)
	require.NoError(r.t, err)
	return ran
}

func (r *rig) seen(key string) bool {
	seen, err := r.Seen(r.ctx, key)
	require.NoError(r.t, err)
	return seen
}

// markExpired leaves marks whose window is over before their commit is.
func (r *rig) markExpired(keys ...string) {
	brief := r.guard(sqldedup.Options{Table: r.Table, Window: time.Nanosecond})
	for _, key := range keys {
		ran, err := brief.Do(r.ctx, key, func(context.Context, *sql.Tx) error { return nil })
		require.NoError(r.t, err)
		require.True(r.t, ran)
	}
}
