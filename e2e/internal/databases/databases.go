// Package databases gives each test a database of its own, in SQLite or on the servers of .ci/with-databases.
package databases

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

// Database says how to reach a database. On a server it is a schema.
type Database struct {
	Driver, DSN string
	Dialect     sqldedup.Dialect
	Schema      string
}

// Missing skips a test that lacks a server, or fails it under .ci/with-databases.
func Missing(t *testing.T, what string) {
	require.Empty(t, os.Getenv("POCKETMQ_TEST_REQUIRE_DATABASES"), "%s is missing", what)
	t.Skipf("%s is missing; run the tests through .ci/with-databases", what)
}

func serverDSN(t *testing.T, variable string) string {
	if os.Getenv(variable) == "" {
		Missing(t, variable)
	}
	return os.Getenv(variable)
}

// Each runs a test on an empty database of every kind.
func Each(t *testing.T, test func(*testing.T, Database)) {
	t.Run("SQLite", func(t *testing.T) { test(t, SQLite(t)) })
	EachServer(t, test)
}

// EachServer is Each without SQLite, which has one writer at a time, no roles and no clock of its own.
func EachServer(t *testing.T, test func(*testing.T, Database)) {
	t.Run("PostgreSQL", func(t *testing.T) {
		test(t, Database{Driver: "pgx", DSN: serverDSN(t, "POCKETMQ_TEST_POSTGRES"), Dialect: sqldedup.PostgreSQL}.Another(t))
	})
	for name, settings := range map[string]string{"MariaDB": "", "MariaDBFoundRows": "?clientFoundRows=true&interpolateParams=true"} {
		t.Run(name, func(t *testing.T) {
			test(t, Database{Driver: "mysql", DSN: serverDSN(t, "POCKETMQ_TEST_MARIADB") + settings, Dialect: sqldedup.MySQL}.Another(t))
		})
	}
}

// SQLite returns an empty database in a file.
func SQLite(t *testing.T) Database {
	const settings = "?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
	return Database{Driver: "sqlite", DSN: filepath.Join(t.TempDir(), "db") + settings, Dialect: sqldedup.SQLite}
}

// Open returns a pool that is closed at the end of the test.
func (d Database) Open(t *testing.T) *sql.DB {
	db, err := sql.Open(d.Driver, d.DSN)
	require.NoError(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// setUp runs statements now, and others at the end of the test.
func (d Database) setUp(t *testing.T, now, atEnd []string) {
	db := d.Open(t)
	run := func(statements []string) {
		for _, statement := range statements {
			_, err := db.Exec(statement)
			require.NoError(t, err)
		}
	}
	run(now)
	t.Cleanup(func() { run(atEnd) })
}

func newName() string { return "test_" + strings.ToLower(rand.Text()) }

// Another returns an empty database of the same kind.
func (d Database) Another(t *testing.T) Database {
	if d.Dialect == sqldedup.SQLite {
		return SQLite(t)
	}
	name := newName()
	drop := "DROP SCHEMA " + name
	if d.Dialect == sqldedup.PostgreSQL {
		drop += " CASCADE"
	}
	d.setUp(t, []string{"CREATE SCHEMA " + name}, []string{drop})
	d.Schema = name
	return d.as(t, "")
}

// WithoutCreate returns the same database on a server, for a new role that may only use the rows of its present tables.
func (d Database) WithoutCreate(t *testing.T) Database {
	const grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON "
	role := newName()
	if d.Dialect == sqldedup.PostgreSQL {
		d.setUp(t, []string{
			"CREATE ROLE " + role + " LOGIN PASSWORD '" + role + "'",
			"GRANT USAGE ON SCHEMA " + d.Schema + " TO " + role,
			grant + "ALL TABLES IN SCHEMA " + d.Schema + " TO " + role,
		}, []string{"DROP OWNED BY " + role, "DROP ROLE " + role})
	} else {
		user := role + "@'127.0.0.1'"
		d.setUp(t, []string{"CREATE USER " + user + " IDENTIFIED BY '" + role + "'", grant + d.Schema + ".* TO " + user}, []string{"DROP USER " + user})
	}
	return d.as(t, role)
}

// as puts the schema into the DSN, and the role unless that is empty. A role's password is its name.
func (d Database) as(t *testing.T, role string) Database {
	if d.Dialect == sqldedup.MySQL {
		config, err := mysql.ParseDSN(d.DSN)
		require.NoError(t, err)
		config.DBName = d.Schema
		if role != "" {
			config.User, config.Passwd = role, role
		}
		d.DSN = config.FormatDSN()
		return d
	}
	u, err := url.Parse(d.DSN)
	require.NoError(t, err)
	query := u.Query()
	query.Set("search_path", d.Schema)
	u.RawQuery = query.Encode()
	if role != "" {
		u.User = url.UserPassword(role, role)
	}
	d.DSN = u.String()
	return d
}
