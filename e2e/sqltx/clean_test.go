package sqltx_test

import (
	"context"
	"database/sql"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/databases"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/sqltx"
	"github.com/pocketmq/mq/storage/memstore"
)

// inBubble runs a test on SQLite and virtual time.
func inBubble(t *testing.T, test func(t *testing.T, r *rig, newBroker func() *mq.Broker)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newRig(t, databases.SQLite(t)), func() *mq.Broker {
			b, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: quiet})
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, b.Close()) })
			return b
		})
	})
}

func TestRowsThatAnotherProcessHasLeftAreDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig, newBroker func() *mq.Broker) {
		const orders = 1200
		b, o := newBroker(), &outage{}
		r.producer(b)
		dying := r.watchedProducer(b, o.reach)
		synctest.Wait()
		for range orders {
			require.NoError(t, r.place(dying))
		}
		o.set(beforeDelete)
		require.ErrorIs(t, dying.Close(), errDown)
		require.Equal(t, orders, r.rows())
		time.Sleep(3 * time.Minute)
		require.Zero(t, r.rows())
	})
}

func TestRowIsDeletedAfterAnOutageThatOutlastsItsVerdict(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig, newBroker func() *mq.Broker) {
		o := &outage{}
		require.NoError(t, r.place(r.watchedProducer(newBroker(), o.reach)))
		o.set(beforeDelete)
		time.Sleep(25 * time.Hour)
		require.Equal(t, 1, r.rows())
		o.set("")
		time.Sleep(2 * time.Second)
		require.Zero(t, r.rows())
	})
}

func TestAnotherBrokerLeavesARowAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig, newBroker func() *mq.Broker) {
		own := newBroker()
		r.leaveUndecided(own)
		other := r.producer(newBroker())
		time.Sleep(25 * time.Hour)
		require.NoError(t, other.Close())
		require.Equal(t, 1, r.rows())

		r.producer(own)
		time.Sleep(2 * time.Second)
		r.requireOrders(own, 1)
		require.Zero(t, r.rows())
	})
}

// The transaction stays open until the cleaning has ended, so one that waits for it fails.
func TestCleaningPassesAnOpenTransaction(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		b := mqtest.New(t, nil).Broker
		_, err := r.producer(b).Do(t.Context(), func(context.Context, *sql.Tx) ([]mq.Message, error) {
			for _, orders := range []int{1, 2, 3, 10, 50} {
				p := r.producer(b)
				for range orders {
					assert.NoError(t, r.place(p))
				}
				assert.NoError(t, p.Close())
				assert.Zero(t, r.rows())
			}
			return nil, nil
		})
		require.NoError(t, err)
	})
}

func TestCleaningTakesNoUncommittedRowForACommit(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		if r.Dialect != sqltx.MySQL { // PostgreSQL has no dirty reads.
			return
		}
		b, dirty := mqtest.New(t, nil), r.Open(t)
		dirty.SetMaxOpenConns(1)
		_, err := dirty.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
		require.NoError(t, err)
		p := r.watchedProducer(b.Broker, func(s step) error {
			if s != beforeCommit {
				return nil
			}
			r.exec("INSERT INTO pocketmq_tx VALUES ('last', 'no messages')") // It is gone once the sweep is over.
			r.producerOn(b.Broker, dirty, sqltx.Options{})
			assert.Eventually(t, func() bool { return r.rows() == 0 || len(r.pending(b.Broker)) == 0 }, patience, pollInterval)
			return errDown
		})
		require.ErrorIs(t, r.place(p), errDown)
		r.requireOrders(b.Broker, 0)
	})
}
