// Package sqltx tests package sqltx against SQLite, PostgreSQL and MariaDB. From the repository's root:
//
//	.ci/with-databases go -C e2e test ./sqltx
package sqltx
