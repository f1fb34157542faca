package system

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"net/url"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3" // registers the driver
	"maragu.dev/goqite"

	"github.com/pocketmq/mq/bench/internal/queue"
)

const goqiteLeases = 32 // per transaction

//go:embed goqite.sql
var goqiteSchema string

// goqiteSQLite is goqite on the C SQLite: one connection as its README advises, WAL, cached
// statements, and a consumer that shares each transaction among many leases and deletes. goqite
// itself polls. Here a send wakes the consumer, as it can in one process, so no figure is a poll interval.
func goqiteSQLite() System {
	return System{Name: "goqite", Role: Peer, Module: "maragu.dev/goqite", Open: openGoqite, Plan: func(cfg queue.Config) (Plan, bool) {
		plan := Plan{Durability: "written to the OS, fsync at checkpoints", Window: 4000, MaxBacklog: 100_000}
		switch {
		case cfg.InMemory:
			plan.Durability = inMemory
		case cfg.Durable:
			plan.Durability = "fsynced, as are leases and acks"
		}
		return plan, true
	}}
}

type goqiteQueue struct {
	handlers int
	db       *sql.DB
	queue    *goqite.Queue
	sent     chan struct{}
	stop     func() error // ends the consumer and waits for it
}

func openGoqite(ctx context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
	path := filepath.Join(dir, "queue.db")
	settings := url.Values{
		"_journal":         {"WAL"},
		"_sync":            {"NORMAL"},
		"_cache_size":      {"-65536"}, // 64 MiB
		"_stmt_cache_size": {"16"},
	}
	if cfg.Durable {
		settings.Set("_sync", "FULL")
	}
	if cfg.InMemory {
		path = ":memory:"
	}
	db, err := sql.Open("sqlite3", path+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, goqiteSchema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &goqiteQueue{
		handlers: cfg.Handlers,
		db:       db,
		queue:    goqite.New(goqite.NewOpts{DB: db, Name: "bench", Timeout: time.Minute}),
		sent:     make(chan struct{}, 1),
		stop:     func() error { return nil },
	}, nil
}

// transact runs fn in a transaction that cannot be cancelled, which spares the driver and
// database/sql the goroutines they start to watch a context.
func (q *goqiteQueue) transact(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	tx, err := q.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(ctx, tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (q *goqiteQueue) Send(ctx context.Context, bodies [][]byte) error {
	defer q.wake()
	return q.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, body := range bodies {
			if err := q.queue.SendTx(ctx, tx, goqite.Message{Body: body}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (q *goqiteQueue) wake() {
	select {
	case q.sent <- struct{}{}:
	default:
	}
}

// Subscribe has nothing to do: goqite has no consumer groups.
func (q *goqiteQueue) Subscribe(context.Context) error { return nil }

func (q *goqiteQueue) Consume(ctx context.Context, handle func([]byte)) error {
	slots := max(q.handlers, goqiteLeases)
	done := make(chan *goqite.Message, slots)
	start := pooled(q.handlers, func(m *goqite.Message) {
		handle(m.Body)
		done <- m
	})
	q.stop = background(ctx, func(ctx context.Context) error {
		var handled []*goqite.Message
		for free := slots; ctx.Err() == nil; {
			for range len(done) {
				handled = append(handled, <-done)
			}
			free += len(handled)
			leased, err := q.exchange(ctx, handled, min(free, goqiteLeases))
			if err != nil {
				return err
			}
			free -= len(leased)
			handled = handled[:0]
			for _, m := range leased {
				start(m)
			}
			if len(leased) == 0 {
				select {
				case m := <-done:
					handled = append(handled, m)
				case <-q.sent:
				case <-ctx.Done():
				}
			}
		}
		return nil
	})
	return nil
}

// exchange deletes the handled messages and leases up to limit more, in one transaction.
func (q *goqiteQueue) exchange(ctx context.Context, handled []*goqite.Message, limit int) (leased []*goqite.Message, err error) {
	err = q.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, m := range handled {
			if err := q.queue.DeleteTx(ctx, tx, m.ID); err != nil {
				return err
			}
		}
		for range limit {
			m, err := q.queue.ReceiveTx(ctx, tx)
			if m == nil || err != nil {
				return err
			}
			leased = append(leased, m)
		}
		return nil
	})
	return leased, err
}

func (q *goqiteQueue) Settled(ctx context.Context) (empty bool, err error) {
	err = q.db.QueryRowContext(ctx, "select not exists (select 1 from goqite)").Scan(&empty)
	return empty, err
}

func (q *goqiteQueue) Close() error { return errors.Join(q.stop(), q.db.Close()) }
