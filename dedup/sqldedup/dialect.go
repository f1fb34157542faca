package sqldedup

import (
	"strconv"
	"strings"
)

// Dialect is the kind of database behind a *sql.DB.
type Dialect int

const (
	// SQLite is SQLite 3.24 or later. Set a busy timeout on its connections: without one, a call that
	// meets another writer fails instead of waiting.
	SQLite Dialect = iota + 1
	// PostgreSQL is PostgreSQL 9.5 or later.
	PostgreSQL
	// MySQL is MySQL or MariaDB. The effect's tables must be transactional, as InnoDB's are.
	MySQL
)

// statements are a dialect's SQL for one table, with their parameters in the comments. Each has to go through bind.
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
	deleteExpired string // now, limit
	serverTime    string // absent if there is no server

	numbered bool // Parameters are $1, $2 and so on.
}

func (d Dialect) statements(table string) (s statements, known bool) {
	quoted := `"` + table + `"`
	if d == MySQL {
		quoted = "`" + table + "`"
	}
	on := strings.NewReplacer("{table}", quoted, "{name}", table).Replace
	insert := on(`INSERT INTO {table} (dedup_key, expires_at) VALUES {rows} `)
	read := on(`SELECT dedup_key, expires_at FROM {table} WHERE dedup_key IN ({keys})`)
	s = statements{
		reserve:      insert + `ON CONFLICT (dedup_key) DO UPDATE SET expires_at = 0 WHERE FALSE`,
		write:        insert + `ON CONFLICT (dedup_key) DO UPDATE SET expires_at = excluded.expires_at`,
		read:         read,
		readLocked:   read,
		readRange:    on(`SELECT dedup_key, expires_at FROM {table} WHERE dedup_key BETWEEN ? AND ?`),
		delete:       on(`DELETE FROM {table} WHERE dedup_key = ?`),
		lastExpiry:   on(`SELECT MAX(expires_at) FROM {table}`),
		moveExpiries: on(`UPDATE {table} SET expires_at = ? WHERE expires_at BETWEEN ? AND ?`),
	}
	switch d {
	case SQLite:
		s.create = []string{
			on(`CREATE TABLE IF NOT EXISTS {table} (dedup_key BLOB PRIMARY KEY, expires_at INTEGER NOT NULL) WITHOUT ROWID`),
			on(`CREATE INDEX IF NOT EXISTS "{name}_expires_at" ON {table} (expires_at)`),
		}
		s.deleteExpired = on(`DELETE FROM {table} WHERE dedup_key IN
			(SELECT dedup_key FROM {table} WHERE expires_at <= ? LIMIT ?)`)
	case PostgreSQL:
		s.numbered = true
		// IF NOT EXISTS alone fails when two sessions create the table at once. CREATE INDEX would
		// wait for every open claim even if the index exists, so it runs only with a new table.
		s.create = []string{on(`DO $$ BEGIN
			PERFORM pg_advisory_xact_lock(hashtext('sqldedup {name}'));
			CREATE TABLE {table} (dedup_key BYTEA PRIMARY KEY, expires_at BIGINT NOT NULL);
			CREATE INDEX ON {table} (expires_at);
			EXCEPTION WHEN duplicate_table THEN NULL;
			END $$`)}
		// The lock keeps a mark from being renewed between its selection and its deletion.
		s.deleteExpired = on(`DELETE FROM {table} WHERE dedup_key = ANY (ARRAY
			(SELECT dedup_key FROM {table} WHERE expires_at <= ? LIMIT ? FOR UPDATE SKIP LOCKED))`)
		s.serverTime = `SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)`
	case MySQL:
		// Unlike the text types, VARBINARY ignores neither case nor trailing spaces.
		s.create = []string{on(`CREATE TABLE IF NOT EXISTS {table}
			(dedup_key VARBINARY(255) PRIMARY KEY, expires_at BIGINT NOT NULL, INDEX (expires_at)) ENGINE = InnoDB`)}
		s.reserve = insert + `ON DUPLICATE KEY UPDATE expires_at = expires_at`
		s.write = insert + `ON DUPLICATE KEY UPDATE expires_at = VALUES(expires_at)`
		// A small table would otherwise be scanned, which locks the rows of other keys.
		s.readLocked = on(`SELECT dedup_key, expires_at FROM {table} FORCE INDEX (PRIMARY) WHERE dedup_key IN ({keys}) FOR UPDATE`)
		s.deleteExpired = on(`DELETE FROM {table} WHERE expires_at <= ? ORDER BY expires_at, dedup_key LIMIT ?`)
		s.serverTime = `SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`
	default:
		return statements{}, false
	}
	return s, true
}

// bind spells out the placeholders of a statement that gets n parameters. A row takes two: its key and its expiry.
func (s *statements) bind(statement string, n int) string {
	statement = strings.Replace(statement, "{keys}", list("?", n), 1)
	statement = strings.Replace(statement, "{rows}", list("(?, ?)", n/2), 1)
	if s.numbered {
		for i := range n {
			statement = strings.Replace(statement, "?", "$"+strconv.Itoa(i+1), 1)
		}
	}
	return statement
}

func list(item string, n int) string { return strings.TrimSuffix(strings.Repeat(item+", ", n), ", ") }
