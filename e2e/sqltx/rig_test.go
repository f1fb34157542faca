package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/databases"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/sqltx"
)

// patience bounds each wait for something that is sure to happen.
const patience, pollInterval = time.Minute, 5 * time.Millisecond

var (
	errDeclined = errors.New("declined")
	errDown     = errors.New("the database is down")
	quiet       = slog.New(slog.DiscardHandler)
)

// rig is a database with a table of orders.
type rig struct {
	databases.Database
	t  *testing.T
	db *sql.DB
}

func newRig(t *testing.T, d databases.Database) *rig {
	r := &rig{d, t, d.Open(t)}
	id := map[sqltx.Dialect]string{sqltx.SQLite: "INTEGER", sqltx.PostgreSQL: "SERIAL", sqltx.MySQL: "INTEGER AUTO_INCREMENT"}[d.Dialect]
	r.exec("CREATE TABLE orders (id " + id + " PRIMARY KEY, cents INTEGER)")
	return r
}

func eachDatabase(t *testing.T, test func(*testing.T, *rig)) {
	databases.Each(t, func(t *testing.T, d databases.Database) { test(t, newRig(t, d)) })
}

func eachServer(t *testing.T, test func(*testing.T, *rig)) {
	databases.EachServer(t, func(t *testing.T, d databases.Database) { test(t, newRig(t, d)) })
}

func (r *rig) exec(statement string) {
	_, err := r.db.Exec(statement)
	require.NoError(r.t, err)
}

// placeOrder returns a function that inserts an order, and tells two topics the ID that the database has given it.
func placeOrder(d sqltx.Dialect) func(context.Context, *sql.Tx) ([]mq.Message, error) {
	return func(ctx context.Context, tx *sql.Tx) (_ []mq.Message, err error) {
		const insert = "INSERT INTO orders (cents) VALUES (100)"
		var id int64
		if d == sqltx.MySQL {
			var result sql.Result
			if result, err = tx.ExecContext(ctx, insert); err == nil {
				id, err = result.LastInsertId()
			}
		} else {
			err = tx.QueryRowContext(ctx, insert+" RETURNING id").Scan(&id)
		}
		body := fmt.Append(nil, id)
		return []mq.Message{{Topic: "orders", Body: body}, {Topic: "invoices", Body: body}}, err
	}
}

func (r *rig) place(p *sqltx.Producer) error {
	_, err := p.Do(r.t.Context(), placeOrder(r.Dialect))
	return err
}

func (r *rig) producerOn(b *mq.Broker, db *sql.DB, opts sqltx.Options) *sqltx.Producer {
	opts.Logger = quiet
	p, err := sqltx.NewProducer(r.t.Context(), b, db, r.Dialect, &opts)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

func (r *rig) producer(b *mq.Broker) *sqltx.Producer { return r.producerOn(b, r.db, sqltx.Options{}) }

func (r *rig) watchedProducer(b *mq.Broker, w watcher) *sqltx.Producer {
	db, err := watch(r.Database, w)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = db.Close() })
	return r.producerOn(b, db, sqltx.Options{})
}

// outage takes the database away from a producer at a step.
type outage struct {
	mu   sync.Mutex
	from step
	down bool
}

func (o *outage) reach(s step) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down = o.down || s == o.from
	if o.down {
		return errDown
	}
	return nil
}

func (o *outage) set(from step) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.from, o.down = from, false
}

// leaveUndecided leaves a transaction that is committed in the database, pending at the broker, and without a checker.
func (r *rig) leaveUndecided(b *mq.Broker) {
	p := r.watchedProducer(b, (&outage{from: afterCommit}).reach)
	require.ErrorIs(r.t, r.place(p), mq.ErrOutcomeUnknown)
	_ = p.Close()
}

func (r *rig) column(query string) (values []string) {
	rows, err := r.db.Query(query)
	require.NoError(r.t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(r.t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(r.t, rows.Err())
	return values
}

// rows counts the rows of transactions in the producer's table.
func (r *rig) rows() int { return len(r.column("SELECT row_key FROM pocketmq_tx")) - 1 }

func (r *rig) awaitRows(n int) {
	require.Eventually(r.t, func() bool { return r.rows() == n }, patience, pollInterval)
}

func (r *rig) pending(b *mq.Broker) (txs []mq.PendingTx) {
	for tx, err := range b.PendingTxs(r.t.Context()) {
		require.NoError(r.t, err)
		txs = append(txs, tx)
	}
	return txs
}

// requireOrders waits for all verdicts, and requires n orders, each of which has exactly one message in each topic.
func (r *rig) requireOrders(b *mq.Broker, n int) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return len(r.pending(b)) == 0 }, patience, pollInterval)
	orders := r.column("SELECT id FROM orders")
	require.Len(r.t, orders, n)
	slices.Sort(orders)
	for _, topic := range []string{"orders", "invoices"} {
		var bodies []string
		for m, err := range b.Browse(r.t.Context(), topic, nil) {
			if !errors.Is(err, mq.ErrNotFound) {
				require.NoError(r.t, err)
				bodies = append(bodies, string(m.Body))
			}
		}
		slices.Sort(bodies)
		require.Equal(r.t, orders, bodies, topic)
	}
}

func openBroker(t *testing.T, dir string) *mq.Broker {
	b, err := mq.Open(dir, &mq.Options{Logger: quiet, MemoryBytes: 8 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

const token = "a-token-for-the-tests-of-sqltx"

// serve serves a broker on loopback, and returns its URL.
func serve(t *testing.T, b *mq.Broker) string {
	handler, err := remote.NewHandler(b, &remote.HandlerOptions{Token: token})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func dial(ctx context.Context, url string) (*mq.Broker, error) {
	return remote.Dial(ctx, url, &remote.Options{Token: token})
}
