// Package sqltx commits a SQL transaction and the messages about it together: both happen or neither does, wherever
// the process is killed and however long the database is away. It works with SQLite, PostgreSQL, MySQL and MariaDB,
// through a database/sql driver of your choice, and with a broker that is embedded, dialled or a cluster.
//
// [Producer.Do] takes these steps:
//
//  1. It begins a SQL transaction, inserts a row with a random key into the producer's table, and runs your function.
//  2. It stores the function's messages as half messages. Each has the key in its property "sqltx".
//  3. It writes their transaction's ID into the row, and commits the SQL transaction.
//  4. It commits the messages. The row is deleted a moment later.
//
// If it does not get to the end, the broker asks a producer on the same table, which tries to insert the key. The row
// is older than the half messages, so that insert waits for as long as the SQL transaction is open, and then shows how
// it has ended. No clock takes part, and a rollback leaves nothing in the table.
package sqltx
