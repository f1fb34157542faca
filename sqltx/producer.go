package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup/sqldedup"
	"github.com/pocketmq/mq/internal/clock/lograte"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/sqltable"
)

// Dialect is the kind of database behind a *sql.DB.
type Dialect = sqldedup.Dialect

// The dialects are those of package sqldedup, which says what each needs.
const (
	SQLite     = sqldedup.SQLite
	PostgreSQL = sqldedup.PostgreSQL
	MySQL      = sqldedup.MySQL
)

// patience is how long the database is given to say how a transaction has ended, and to delete the last rows.
const patience = 5 * time.Second

// Options configures a producer. Nil and zero mean the default.
type Options struct {
	// Table is the producer's table, "pocketmq_tx" by default. Its name has up to 48 lower-case
	// ASCII letters, digits and underscores, and does not start with a digit.
	Table string
	// Isolation is the level of the transactions of [Producer.Do]. The default is the database's.
	Isolation sql.IsolationLevel
	// Logger hears of failures that delay messages or the table's cleaning. The default is [slog.Default].
	Logger *slog.Logger
}

// Producer commits messages together with SQL transactions. It is safe for concurrent use. Any number of processes,
// services and brokers may share its table, and any number of databases may share its broker.
type Producer struct {
	broker    *mq.Broker
	producer  *mq.Producer
	table     *table
	isolation sql.IsolationLevel

	log      *slog.Logger
	logLimit lograte.Limit
	started  time.Time

	open     context.Context // ends with Close
	close    context.CancelFunc
	cleaners sync.WaitGroup

	mu    sync.Mutex
	spent map[string]bool // the keys of rows whose messages have their verdict
}

// NewProducer returns a producer on broker and db, which remain the caller's to close. It creates the table unless that
// exists, and needs no privilege to create one that does. ctx bounds only this call, and opts may be nil.
//
// Until it is closed, the producer finishes the transactions that any process has left undecided, and cleans the table.
// So make it at start-up, even if there is nothing to send yet.
func NewProducer(ctx context.Context, broker *mq.Broker, db *sql.DB, dialect Dialect, opts *Options) (*Producer, error) {
	const op = "new producer"
	opts = cmp.Or(opts, &Options{})
	named, err := sqltable.New(sqltable.Dialect(dialect), cmp.Or(opts.Table, "pocketmq_tx"))
	if broker == nil || db == nil {
		err = errs.Invalid("the broker or the database is nil")
	}
	if err != nil {
		return nil, during(op, err)
	}
	t, err := openTable(ctx, db, named)
	if err != nil {
		return nil, during(op, err)
	}
	p := &Producer{
		broker: broker, table: t, isolation: opts.Isolation,
		log: cmp.Or(opts.Logger, slog.Default()), started: time.Now(), spent: map[string]bool{},
	}
	p.open, p.close = context.WithCancel(context.Background())
	// A check is safe at any time, and either decides or fails. So the first need not wait, and there is no cause to park.
	p.producer = broker.NewProducer(&mq.ProducerOptions{
		TxGroup: t.txGroup, Checker: p.check, FirstCheck: -1, CheckInterval: time.Second, MaxChecks: math.MaxInt32,
	})
	p.startCleaning()
	return p, nil
}

// Close ends the producer's work, and deletes the rows that it has not got round to. Call it before closing the database.
// A running [Producer.Do] still commits both or neither, and later ones return [mq.ErrClosed]. Repeating it is harmless.
func (p *Producer) Close() error {
	p.close()
	err := p.producer.Close()
	p.cleaners.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return during("close", errors.Join(err, p.deleteSpent(ctx)))
}

// warn logs a failure that is made good later. Its error must be of the package's own statements, which hold no body.
func (p *Producer) warn(message string, err error) {
	if err == nil || p.open.Err() != nil {
		return
	}
	if omitted, ok := p.logLimit.Allow(time.Since(p.started)); ok {
		p.log.Warn("sqltx: "+message, "group", p.table.txGroup, "error", err, "omitted", omitted)
	}
}

// during names the step in an error.
func during(step string, err error) error { return errs.During("sqltx", step, err) }
