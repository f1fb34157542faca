package sqldedup

import "strings"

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

// statements are a dialect's SQL for one table, with their parameters in the comments.
type statements struct {
	create        []string
	reserve       string // key; if present, it runs before claim
	claim         string // expiry, key, now; it affects a row only if the key is fresh
	seen          string // key, now
	forget        string // key
	deleteExpired string // now, limit
}

func (d Dialect) statements(table string) (s statements, known bool) {
	on := strings.NewReplacer("{table}", table, "{mysql table}", "`"+table+"`").Replace
	switch d {
	case SQLite:
		return statements{
			create: []string{
				on(`CREATE TABLE IF NOT EXISTS "{table}"
					(dedup_key BLOB PRIMARY KEY, expires_at INTEGER NOT NULL) WITHOUT ROWID`),
				on(`CREATE INDEX IF NOT EXISTS "{table}_expires_at" ON "{table}" (expires_at)`),
			},
			claim: on(`INSERT INTO "{table}" AS mark (expires_at, dedup_key) VALUES (?, ?)
				ON CONFLICT (dedup_key) DO UPDATE SET expires_at = excluded.expires_at WHERE mark.expires_at <= ?`),
			seen:   on(`SELECT COUNT(*) FROM "{table}" WHERE dedup_key = ? AND expires_at > ?`),
			forget: on(`DELETE FROM "{table}" WHERE dedup_key = ?`),
			deleteExpired: on(`DELETE FROM "{table}" WHERE dedup_key IN
				(SELECT dedup_key FROM "{table}" WHERE expires_at <= ? LIMIT ?)`),
		}, true
	case PostgreSQL:
		return statements{
			// IF NOT EXISTS alone fails when two sessions create the table at once. CREATE INDEX would
			// wait for every open claim even if the index exists, so it runs only with a new table.
			create: []string{on(`DO $$ BEGIN
				PERFORM pg_advisory_xact_lock(hashtext('sqldedup {table}'));
				CREATE TABLE "{table}" (dedup_key BYTEA PRIMARY KEY, expires_at BIGINT NOT NULL);
				CREATE INDEX ON "{table}" (expires_at);
				EXCEPTION WHEN duplicate_table THEN NULL;
				END $$`)},
			claim: on(`INSERT INTO "{table}" AS mark (expires_at, dedup_key) VALUES ($1, $2)
				ON CONFLICT (dedup_key) DO UPDATE SET expires_at = excluded.expires_at WHERE mark.expires_at <= $3`),
			seen:   on(`SELECT COUNT(*) FROM "{table}" WHERE dedup_key = $1 AND expires_at > $2`),
			forget: on(`DELETE FROM "{table}" WHERE dedup_key = $1`),
			// The lock keeps a mark from being renewed between its selection and its deletion.
			deleteExpired: on(`DELETE FROM "{table}" WHERE dedup_key = ANY (ARRAY
				(SELECT dedup_key FROM "{table}" WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))`),
		}, true
	case MySQL:
		return statements{
			// Unlike the text types, VARBINARY ignores neither case nor trailing spaces.
			create: []string{on(`CREATE TABLE IF NOT EXISTS {mysql table}
				(dedup_key VARBINARY(255) PRIMARY KEY, expires_at BIGINT NOT NULL, INDEX (expires_at)) ENGINE = InnoDB`)},
			// Under clientFoundRows an upsert counts a row whether it inserts it or leaves it alone. So
			// the upsert only locks a row, already expired if it is new, and an update decides.
			reserve: on(`INSERT INTO {mysql table} (dedup_key, expires_at) VALUES (?, 0)
				ON DUPLICATE KEY UPDATE expires_at = expires_at`),
			claim:         on(`UPDATE {mysql table} SET expires_at = ? WHERE dedup_key = ? AND expires_at <= ?`),
			seen:          on(`SELECT COUNT(*) FROM {mysql table} WHERE dedup_key = ? AND expires_at > ?`),
			forget:        on(`DELETE FROM {mysql table} WHERE dedup_key = ?`),
			deleteExpired: on(`DELETE FROM {mysql table} WHERE expires_at <= ? ORDER BY expires_at, dedup_key LIMIT ?`),
		}, true
	}
	return statements{}, false
}
