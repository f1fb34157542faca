package system

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/pocketmq/mq/bench/internal/queue"
)

const (
	riverWorkers = 2000
	riverPause   = 20 * time.Millisecond // between fetches
)

// riverSQLite is River on the C SQLite: one connection as its driver advises, WAL and cached statements. It fetches no
// more jobs than it has free workers, and by default only each 100 ms, so it gets many workers and a shorter pause. It
// records completions in batches by itself.
func riverSQLite() System {
	return System{Name: "river", Role: Peer, Module: "github.com/riverqueue/river", Open: openRiver, Plan: func(cfg queue.Config) (Plan, bool) {
		return Plan{Durability: "fsynced, as are fetches and completions", Window: 4000}, cfg.Jobs && cfg.Durable
	}}
}

// Kind implements river.JobArgs.
func (jobArgs) Kind() string { return benchJob.Name }

type riverQueue struct {
	db     *sql.DB
	client *river.Client[*sql.Tx]
	handle func([]byte)
}

func openRiver(ctx context.Context, dir string, _ queue.Config) (queue.Sink, error) {
	settings := url.Values{
		"_journal":         {"WAL"},
		"_sync":            {"FULL"},
		"_cache_size":      {"-65536"}, // 64 MiB
		"_stmt_cache_size": {"64"},
	}
	db, err := sql.Open("sqlite3", filepath.Join(dir, "river.db")+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	q := &riverQueue{db: db}
	if err := q.setUp(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return q, nil
}

func (q *riverQueue) setUp(ctx context.Context) error {
	driver := riversqlite.New(q.db)
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, j *river.Job[jobArgs]) error {
		q.handle(j.Args.Body)
		return nil
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
		FetchCooldown:     riverPause,
		FetchPollInterval: riverPause,
		Workers:           workers,
		Logger:            logger,
	})
	return err
}

// Send cannot be cancelled, which spares the driver and database/sql the goroutines they start to watch a context.
func (q *riverQueue) Send(ctx context.Context, bodies [][]byte) error {
	batch := make([]river.InsertManyParams, len(bodies))
	for i, body := range bodies {
		batch[i].Args = jobArgs{body}
	}
	_, err := q.client.InsertManyFast(context.WithoutCancel(ctx), batch)
	return err
}

// Subscribe has nothing to do: River has no consumer groups.
func (q *riverQueue) Subscribe(context.Context) error { return nil }

func (q *riverQueue) Consume(ctx context.Context, handle func([]byte)) error {
	q.handle = handle
	return q.client.Start(context.WithoutCancel(ctx))
}

func (q *riverQueue) Settled(ctx context.Context) (done bool, err error) {
	const query = "select not exists (select 1 from river_job where state in ('available', 'running', 'retryable'))"
	err = q.db.QueryRowContext(ctx, query).Scan(&done)
	return done, err
}

func (q *riverQueue) Close() error {
	return errors.Join(q.client.Stop(context.Background()), q.db.Close())
}
