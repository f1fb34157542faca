package sqldedup_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

// target is a table of marks in some database. Beside it lies a table of effects.
type target struct {
	Driver, DSN, Table string
	Dialect            sqldedup.Dialect
}

type rig struct {
	*sqldedup.Guard
	target
	t   *testing.T
	ctx context.Context
	db  *sql.DB
}

func serverDSN(t *testing.T, variable string) string {
	dsn := os.Getenv(variable)
	if dsn == "" {
		require.Empty(t, os.Getenv("POCKETMQ_TEST_REQUIRE_DATABASES"), "%s is not set", variable)
		t.Skipf("%s is not set; run the tests through .ci/with-databases", variable)
	}
	return dsn
}

// eachDatabase runs a test on new tables in every kind of database.
func eachDatabase(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("SQLite", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "db")
		onNewTables(t, sqldedup.SQLite, "sqlite", file+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)", test)
	})
	eachServer(t, test)
}

// eachServer is eachDatabase without SQLite, which has one writer at a time and no clock of its own.
func eachServer(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("PostgreSQL", func(t *testing.T) {
		onNewTables(t, sqldedup.PostgreSQL, "pgx", serverDSN(t, "POCKETMQ_TEST_POSTGRES"), test)
	})
	t.Run("MariaDB", func(t *testing.T) {
		onNewTables(t, sqldedup.MySQL, "mysql", serverDSN(t, "POCKETMQ_TEST_MARIADB"), test)
	})
	t.Run("MariaDBFoundRows", func(t *testing.T) {
		config, err := mysql.ParseDSN(serverDSN(t, "POCKETMQ_TEST_MARIADB"))
		require.NoError(t, err)
		config.ClientFoundRows, config.InterpolateParams = true, true
		onNewTables(t, sqldedup.MySQL, "mysql", config.FormatDSN(), test)
	})
}

func onNewTables(t *testing.T, dialect sqldedup.Dialect, driver, dsn string, test func(*testing.T, *rig)) {
	r := connect(t, target{driver, dsn, "marks_" + strings.ToLower(rand.Text()), dialect})
	require.NoError(t, r.CreateTable(t.Context()))
	r.exec("CREATE TABLE " + r.Table + "_effects (id INTEGER)")
	defer r.exec("DROP TABLE " + r.Table + "_effects")
	defer r.exec("DROP TABLE " + r.Table)
	test(t, r)
}

func connect(t *testing.T, to target) *rig {
	db, err := sql.Open(to.Driver, to.DSN)
	require.NoError(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	r := &rig{target: to, t: t, ctx: t.Context(), db: db}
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
