package sqltx_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/databases"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/sqltx"
)

func TestOutageOfDaysOnlyDelaysTheVerdict(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b, o := mqtest.New(t, nil), &outage{}
		p := r.watchedProducer(b.Broker, o.reach)
		for _, from := range []step{beforeRow, beforeOrder, afterPrepare} {
			o.set(from)
			err := r.place(p)
			require.ErrorIs(t, err, errDown, from)
			require.NotErrorIs(t, err, mq.ErrOutcomeUnknown, from)
			require.Empty(t, r.pending(b.Broker), from)
		}
		for orders, from := range []step{beforeCommit, afterCommit} {
			o.set(from)
			require.ErrorIs(t, r.place(p), mq.ErrOutcomeUnknown, from)
			b.Advance(72 * time.Hour)
			pending := r.pending(b.Broker)
			require.Len(t, pending, 1, from)
			require.False(t, pending[0].Parked, from)
			o.set("")
			b.Advance(time.Hour)
			require.Empty(t, r.pending(b.Broker), from)
			r.requireOrders(b.Broker, orders)
		}
		require.NoError(t, p.Close())
		require.Zero(t, r.rows())
	})
}

// A producer that loses its connection also loses its hold, so the broker checks a transaction that is still open.
func TestCheckWaitsForAnOpenTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		at     step
		result error
		orders int
	}{
		"its ID is not written yet": {afterPrepare, nil, 1},
		"it commits":                {beforeCommit, nil, 1},
		"it fails":                  {afterPrepare, errDown, 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachDatabase(t, func(t *testing.T, r *rig) {
				b := openBroker(t, t.TempDir())
				r.producer(b)
				dialled, err := dial(t.Context(), serve(t, b))
				require.NoError(t, err)
				stalled, resume, placed := make(chan struct{}), make(chan struct{}), make(chan error, 1)
				goOn := sync.OnceFunc(func() { close(resume) })
				defer goOn()
				slow := r.watchedProducer(dialled, func(s step) error {
					if s != c.at {
						return nil
					}
					close(stalled)
					<-resume
					return c.result
				})
				go func() { placed <- r.place(slow) }()
				<-stalled
				require.NoError(t, dialled.Close())

				require.Eventually(t, func() bool { txs := r.pending(b); return len(txs) == 0 || txs[0].Checks > 0 }, patience, pollInterval)
				require.Never(t, func() bool { return len(r.pending(b)) == 0 }, 100*time.Millisecond, pollInterval)
				goOn()
				require.ErrorIs(t, <-placed, c.result)
				r.requireOrders(b, c.orders)
			})
		})
	}
}

func TestOtherTablesDoNotAnswer(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil)
		other, copied := newRig(t, r.Another(t)), newRig(t, r.Another(t))
		require.NoError(t, r.producer(b.Broker).Close())
		require.NoError(t, copied.producer(b.Broker).Close())
		copied.exec("UPDATE pocketmq_tx SET tx_id = '" + r.column("SELECT tx_id FROM pocketmq_tx")[0] + "'")

		r.leaveUndecided(b.Broker)
		other.producer(b.Broker)
		copied.producer(b.Broker)
		r.producerOn(b.Broker, r.db, sqltx.Options{Table: "another"})
		b.Advance(time.Hour)
		require.Len(t, r.pending(b.Broker), 1)
		r.producer(b.Broker)
		r.requireOrders(b.Broker, 1)
	})
}

func TestEmptiedTableRollsNothingBack(t *testing.T) {
	r, b, o := newRig(t, databases.SQLite(t)), mqtest.New(t, nil), &outage{from: afterCommit}
	require.ErrorIs(t, r.place(r.watchedProducer(b.Broker, o.reach)), mq.ErrOutcomeUnknown)
	r.exec("DELETE FROM pocketmq_tx")
	r.producer(b.Broker)
	o.set("")
	b.Advance(time.Minute)
	require.Len(t, r.pending(b.Broker), 1)
}
