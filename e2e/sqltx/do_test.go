package sqltx_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/databases"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/sqltx"
)

// placeThen places an order, and lets then replace the function's result.
func (r *rig) placeThen(ctx context.Context, p *sqltx.Producer, then func(*sql.Tx, []mq.Message) ([]mq.Message, error)) ([]mq.MessageID, error) {
	return p.Do(ctx, func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
		messages, err := placeOrder(r.Dialect)(ctx, tx)
		if err != nil {
			return nil, err
		}
		return then(tx, messages)
	})
}

func TestOrderAndMessagesCommitTogether(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		p := r.producer(b.Broker)
		shared := map[string]string{"region": "eu"}
		ids, err := r.placeThen(t.Context(), p, func(_ *sql.Tx, ms []mq.Message) ([]mq.Message, error) {
			ms[1].Properties = shared
			return ms, nil
		})
		require.NoError(t, err)
		require.Equal(t, []mq.MessageID{b.Sent("orders")[0].ID, b.RequireSent(mq.Message{Topic: "invoices", Properties: shared}).ID}, ids)
		require.Len(t, shared, 1)
		r.requireOrders(b.Broker, 1)
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())
	})
}

func TestNoMessagesCommitsTheTransaction(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b, o := mqtest.New(t, nil), &outage{}
		p := r.watchedProducer(b.Broker, o.reach)
		none := func(*sql.Tx, []mq.Message) ([]mq.Message, error) { return nil, nil }
		ids, err := r.placeThen(t.Context(), p, none)
		require.NoError(t, err)
		require.Empty(t, ids)
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())

		o.set(afterCommit)
		_, err = r.placeThen(t.Context(), r.watchedProducer(b.Broker, o.reach), none)
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.Len(t, r.column("SELECT id FROM orders"), 2)
		r.producer(b.Broker)
		r.awaitRows(0)
	})
}

func TestFailureLeavesNeither(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r.db.SetMaxOpenConns(1)
		b := mqtest.New(t, nil)
		p := r.producer(b.Broker)
		fail := func(change func(tx *sql.Tx, ms []mq.Message, cancel func()) error) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ids, err := r.placeThen(ctx, p, func(tx *sql.Tx, ms []mq.Message) ([]mq.Message, error) { return ms, change(tx, ms, cancel) })
			require.Empty(t, ids)
			require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
			return err
		}
		require.Equal(t, errDeclined, fail(func(*sql.Tx, []mq.Message, func()) error { return errDeclined }))
		require.PanicsWithValue(t, "bug", func() { _ = fail(func(*sql.Tx, []mq.Message, func()) error { panic("bug") }) })
		require.ErrorIs(t, fail(func(_ *sql.Tx, _ []mq.Message, cancel func()) error { cancel(); return nil }), context.Canceled)
		require.ErrorIs(t, fail(func(_ *sql.Tx, ms []mq.Message, _ func()) error { ms[1].Topic = ""; return nil }), mq.ErrInvalid)
		require.ErrorIs(t, fail(func(tx *sql.Tx, _ []mq.Message, _ func()) error { return tx.Rollback() }), sql.ErrTxDone)
		require.ErrorIs(t, fail(func(*sql.Tx, []mq.Message, func()) error { b.LoseSendReply("orders"); return nil }), mq.ErrUnavailable)
		// An ignored error aborts the transaction on PostgreSQL. The others roll back and go on, as after a deadlock.
		ignored := "ROLLBACK"
		if r.Dialect == sqltx.PostgreSQL {
			ignored = "SELECT 1/0"
		}
		require.Error(t, fail(func(tx *sql.Tx, _ []mq.Message, _ func()) error { _, _ = tx.Exec(ignored); return nil }))

		r.requireOrders(b.Broker, 0)
		require.Zero(t, r.rows())
		require.NoError(t, r.place(p))
		r.requireOrders(b.Broker, 1)
	})
}

func TestFunctionThatEndsItsTransactionIsToldSo(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		p := r.producer(b.Broker)
		_, err := r.placeThen(t.Context(), p, func(tx *sql.Tx, ms []mq.Message) ([]mq.Message, error) {
			_, err := tx.Exec("ROLLBACK")
			return ms, err
		})
		require.ErrorContains(t, err, "rolled back")
		r.requireOrders(b.Broker, 0)

		_, err = r.placeThen(t.Context(), p, func(tx *sql.Tx, ms []mq.Message) ([]mq.Message, error) { return ms, tx.Rollback() })
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "the function has rolled back")
		r.requireOrders(b.Broker, 0)
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())
	})
}

func TestFunctionThatCommitsKeepsItsMessages(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r.db.SetMaxOpenConns(1)
		b := mqtest.New(t, nil)
		p := r.producer(b.Broker)
		commitThen := func(change func([]mq.Message) ([]mq.Message, error)) ([]mq.MessageID, error) {
			return r.placeThen(t.Context(), p, func(tx *sql.Tx, ms []mq.Message) ([]mq.Message, error) {
				require.NoError(t, tx.Commit())
				return change(ms)
			})
		}
		ids, err := commitThen(func(ms []mq.Message) ([]mq.Message, error) {
			// A producer that starts now sweeps the table, and must leave the row.
			other := r.producer(b.Broker)
			require.Never(t, func() bool { return r.rows() == 0 }, 1500*time.Millisecond, 100*time.Millisecond)
			require.NoError(t, other.Close())
			ms[0].DedupKey = "order"
			return ms, nil
		})
		require.NoError(t, err)
		require.Len(t, ids, 2)
		r.requireOrders(b.Broker, 1)

		_, err = commitThen(func([]mq.Message) ([]mq.Message, error) { return nil, nil })
		require.NoError(t, err)
		_, err = commitThen(func(ms []mq.Message) ([]mq.Message, error) { return ms, errDeclined })
		require.ErrorIs(t, err, mq.ErrConflict)
		require.ErrorIs(t, err, errDeclined)
		_, err = commitThen(func([]mq.Message) ([]mq.Message, error) { return []mq.Message{{Topic: "a b"}}, nil })
		require.ErrorIs(t, err, mq.ErrConflict)
		require.ErrorContains(t, err, "has committed the SQL transaction itself, but its messages are not sent")
		require.Len(t, b.Sent("orders"), 1)
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())
	})
}

func TestWrongDialectIsNamed(t *testing.T) {
	_, err := sqltx.NewProducer(t.Context(), mqtest.New(t, nil).Broker, databases.SQLite(t).Open(t), sqltx.PostgreSQL, nil)
	require.ErrorContains(t, err, "dialect")
}

// The ID would land in the other schema's table, so a check after a crash would roll back a committed order's messages.
func TestFunctionThatSwitchesToAnotherSchemasTableCommitsNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		if r.Dialect != sqltx.PostgreSQL {
			return
		}
		b, tenant := mqtest.New(t, nil), newRig(t, r.Another(t))
		tenant.producer(b.Broker)
		_, err := r.producer(b.Broker).Do(t.Context(), func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
			_, err := tx.Exec("SET LOCAL search_path = " + tenant.Schema)
			require.NoError(t, err)
			return placeOrder(r.Dialect)(ctx, tx)
		})
		require.ErrorContains(t, err, "schema")
		tenant.requireOrders(b.Broker, 0)
	})
}

func TestFailedCommitIsLookedUp(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		placeWithErrorAt := func(at step) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			db, err := watch(r.Database, func(s step) error {
				if s == at {
					cancel()
					return errDown
				}
				return nil
			})
			require.NoError(t, err)
			defer db.Close()
			db.SetMaxOpenConns(1)
			p := r.producerOn(b.Broker, db, sqltx.Options{})
			defer p.Close()
			_, err = p.Do(ctx, placeOrder(r.Dialect))
			require.Empty(t, r.pending(b.Broker))
			return err
		}
		err := placeWithErrorAt(beforeCommit)
		require.ErrorIs(t, err, errDown)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.NoError(t, placeWithErrorAt(afterCommit))
		r.requireOrders(b.Broker, 1)
	})
}

func TestMessagesDiscardedByHandAreReported(t *testing.T) {
	r, b := newRig(t, databases.SQLite(t)), mqtest.New(t, nil)
	for _, discard := range []func(){
		func() { assert.NoError(t, b.ResolveTx(t.Context(), r.pending(b.Broker)[0].ID, mq.TxRollback)) },
		func() {
			assert.NoError(t, b.DeleteTopic(t.Context(), "orders"))
			assert.NoError(t, b.DeleteTopic(t.Context(), "invoices"))
		},
	} {
		p := r.watchedProducer(b.Broker, func(s step) error {
			if s == beforeCommit {
				discard()
			}
			return nil
		})
		require.ErrorIs(t, r.place(p), mq.ErrConflict)
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())
	}
}

func TestConcurrentCallsAtEachIsolationLevel(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		const workers, calls = 8, 10
		b := mqtest.New(t, nil)
		levels := []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}
		for _, level := range levels {
			p := r.producerOn(b.Broker, r.db, sqltx.Options{Isolation: level})
			var wg sync.WaitGroup
			for range workers {
				wg.Go(func() {
					for range calls {
						assert.NoError(t, r.place(p), level)
					}
				})
			}
			wg.Wait()
			require.NoError(t, p.Close())
		}
		r.requireOrders(b.Broker, len(levels)*workers*calls)
		require.Zero(t, r.rows())

		if r.Dialect == sqltx.PostgreSQL {
			var level string
			_, err := r.producerOn(b.Broker, r.db, sqltx.Options{Isolation: sql.LevelSerializable}).Do(t.Context(),
				func(_ context.Context, tx *sql.Tx) ([]mq.Message, error) {
					return nil, tx.QueryRow("SHOW transaction_isolation").Scan(&level)
				})
			require.NoError(t, err)
			require.Equal(t, "serializable", level)
		}
	})
}

func TestFunctionThatReadsFirstWaitsForOtherWritersOfSQLite(t *testing.T) {
	r := newRig(t, databases.SQLite(t))
	p := r.producer(mqtest.New(t, nil).Broker)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			_, err := p.Do(t.Context(), func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
				assert.NoError(t, tx.QueryRow("SELECT COUNT(*) FROM orders").Scan(new(int)))
				return placeOrder(r.Dialect)(ctx, tx)
			})
			assert.NoError(t, err)
		})
	}
	wg.Wait()
}

func TestRoleWithoutCreate(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		r.leaveUndecided(b.Broker)
		db := r.WithoutCreate(t).Open(t)
		p := r.producerOn(b.Broker, db, sqltx.Options{})
		r.requireOrders(b.Broker, 1)
		_, err := p.Do(t.Context(), func(context.Context, *sql.Tx) ([]mq.Message, error) { return []mq.Message{{Topic: "mail"}}, nil })
		require.NoError(t, err)
		r.awaitRows(0)
		_, err = sqltx.NewProducer(t.Context(), b.Broker, db, r.Dialect, &sqltx.Options{Table: "absent"})
		require.ErrorContains(t, err, "denied")
	})
}

func TestProducersMayStartTogether(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { assert.NoError(t, r.place(r.producer(b.Broker))) })
		}
		wg.Wait()
		r.requireOrders(b.Broker, 4)
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	r, b, ctx := newRig(t, databases.SQLite(t)), mqtest.New(t, nil).Broker, t.Context()
	errOf := func(_ any, err error) error { return err }
	p := r.producer(b)
	for i, err := range []error{
		errOf(sqltx.NewProducer(ctx, nil, r.db, r.Dialect, nil)),
		errOf(sqltx.NewProducer(ctx, b, nil, r.Dialect, nil)),
		errOf(sqltx.NewProducer(ctx, b, r.db, 0, nil)),
		errOf(sqltx.NewProducer(ctx, b, r.db, r.Dialect, &sqltx.Options{Table: "a b"})),
		errOf(p.Do(ctx, nil)),
	} {
		require.ErrorIs(t, err, mq.ErrInvalid, "call %d", i)
	}
	require.NoError(t, p.Close())
	require.NoError(t, p.Close())
	require.ErrorIs(t, errOf(p.Do(ctx, func(context.Context, *sql.Tx) ([]mq.Message, error) { return nil, nil })), mq.ErrClosed)
}

func TestSerializableTransactionsDoNotConflictInTheProducersTable(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		const calls = 3
		b := mqtest.New(t, nil)
		var prepared, written sync.WaitGroup
		prepared.Add(calls)
		written.Add(calls)
		barriers := map[step]*sync.WaitGroup{afterPrepare: &prepared, beforeCommit: &written}
		db, err := watch(r.Database, func(s step) error {
			if barrier := barriers[s]; barrier != nil {
				barrier.Done()
				barrier.Wait()
			}
			return nil
		})
		require.NoError(t, err)
		defer db.Close()
		p := r.producerOn(b.Broker, db, sqltx.Options{Isolation: sql.LevelSerializable})
		if r.Dialect == sqltx.PostgreSQL {
			r.exec("ANALYZE pocketmq_tx") // From now on, a scan is the cheapest way to any row.
		}
		var wg sync.WaitGroup
		for range calls {
			wg.Go(func() { assert.NoError(t, r.place(p)) })
		}
		wg.Wait()
		r.requireOrders(b.Broker, calls)
	})
}
