package sqldedup

import "github.com/pocketmq/mq/internal/sqltable"

// Dialect is the kind of database behind a *sql.DB. Package sqltx takes the same values.
type Dialect int

const (
	// SQLite is SQLite 3.24 or later. Set a busy timeout on its connections: without one, a call that
	// meets another writer fails instead of waiting.
	SQLite = Dialect(sqltable.SQLite)
	// PostgreSQL is PostgreSQL 9.5 or later.
	PostgreSQL = Dialect(sqltable.PostgreSQL)
	// MySQL is MySQL or MariaDB. Your tables must be transactional, as InnoDB's are.
	MySQL = Dialect(sqltable.MySQL)
)

// statements are a dialect's SQL for a [sqltable.Table], with their parameters in the comments.
type statements struct {
	create        []string
	reserve       string // {rows}; it inserts those that are missing, and locks all
	write         string // {rows}
	read          string // {keys}
	readLocked    string // {keys}, which are reserved; it sees past the transaction's snapshot
	readRange     string // first key, last key
	delete        string // key
	lastExpiry    string
	moveExpiries  string // new expiry, least expiry, greatest expiry
	deleteExpired string // now, limit; absent on MySQL
	readExpired   string // now, limit, offset; only on MySQL
	readUnlocked  string // {keys}; it locks those that nobody else has locked; only on MySQL
	serverTime    string // absent if there is no server
}

func (d Dialect) statements() statements {
	const (
		insert = `INSERT INTO {table} (dedup_key, expires_at) VALUES {rows} `
		read   = `SELECT dedup_key, expires_at FROM {table} `
	)
	s := statements{
		reserve:      insert + `ON CONFLICT (dedup_key) DO UPDATE SET expires_at = 0 WHERE FALSE`,
		write:        insert + `ON CONFLICT (dedup_key) DO UPDATE SET expires_at = excluded.expires_at`,
		read:         read + `WHERE dedup_key IN ({keys})`,
		readLocked:   read + `WHERE dedup_key IN ({keys})`,
		readRange:    read + `WHERE dedup_key BETWEEN ? AND ?`,
		delete:       `DELETE FROM {table} WHERE dedup_key = ?`,
		lastExpiry:   `SELECT MAX(expires_at) FROM {table}`,
		moveExpiries: `UPDATE {table} SET expires_at = ? WHERE expires_at BETWEEN ? AND ?`,
	}
	switch d {
	case SQLite:
		s.create = []string{
			`CREATE TABLE IF NOT EXISTS {table} (dedup_key BLOB PRIMARY KEY, expires_at INTEGER NOT NULL) WITHOUT ROWID`,
			`CREATE INDEX IF NOT EXISTS "{name}_expires_at" ON {table} (expires_at)`,
		}
		s.deleteExpired = `DELETE FROM {table} WHERE dedup_key IN
			(SELECT dedup_key FROM {table} WHERE expires_at <= ? LIMIT ?)`
	case PostgreSQL:
		s.create = []string{
			`CREATE TABLE {table} (dedup_key BYTEA PRIMARY KEY, expires_at BIGINT NOT NULL)`,
			`CREATE INDEX ON {table} (expires_at)`,
		}
		// The lock keeps a mark from being renewed between its selection and its deletion.
		s.deleteExpired = `DELETE FROM {table} WHERE dedup_key = ANY (ARRAY
			(SELECT dedup_key FROM {table} WHERE expires_at <= ? LIMIT ? FOR UPDATE SKIP LOCKED))`
		s.serverTime = `SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)`
	case MySQL:
		// Unlike the text types, VARBINARY ignores neither case nor trailing spaces.
		s.create = []string{`CREATE TABLE IF NOT EXISTS {table}
			(dedup_key VARBINARY(255) PRIMARY KEY, expires_at BIGINT NOT NULL, INDEX (expires_at)) ENGINE = InnoDB`}
		s.reserve = insert + `ON DUPLICATE KEY UPDATE expires_at = expires_at`
		s.write = insert + `ON DUPLICATE KEY UPDATE expires_at = VALUES(expires_at)`
		// A small table would otherwise be scanned, which locks the rows of other keys.
		s.readLocked = read + `FORCE INDEX (PRIMARY) WHERE dedup_key IN ({keys}) FOR UPDATE`
		s.readExpired = read + `WHERE expires_at <= ? ORDER BY expires_at, dedup_key LIMIT ? OFFSET ?`
		// MySQL runs the first comment from 8.0.1 on, and MariaDB the second from 10.6 on. Older ones wait for the lock.
		s.readUnlocked = s.readLocked + ` /*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */`
		s.serverTime = `SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`
	}
	return s
}
