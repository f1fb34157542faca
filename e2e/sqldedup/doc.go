// Package sqldedup tests dedup/sqldedup against SQLite, PostgreSQL and MariaDB. From the repository's root:
//
//	.ci/with-databases go -C e2e test ./sqldedup
package sqldedup
