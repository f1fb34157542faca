package suite_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// writerFunc is a log's destination.
type writerFunc func(line []byte)

func (f writerFunc) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

// hookedStore calls a function before each commit, which fails with its error.
type hookedStore struct {
	storage.Store
	before func() error
}

func (s *hookedStore) Apply(b *storage.Batch, d storage.Durability) error {
	if s.before != nil {
		if err := s.before(); err != nil {
			return err
		}
	}
	return s.Store.Apply(b, d)
}

func (s *hookedStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }
func (s *hookedStore) image(*testing.T) site                  { return memorySite{s.Store.(*memstore.Store).Clone()} }

// An application may ship its logs through the very broker that writes to them.
func TestLoggerMaySendToItsBroker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var r *rig
		outcomes, store := make(chan error, 1), &hookedStore{Store: memstore.New()}
		ship := writerFunc(func(line []byte) {
			outcomes <- errorOf(r.NewProducer(nil).Send(context.Background(), mq.Message{Topic: "logs", Body: line}))
		})
		r = newRig(t, store, mq.Options{BacklogAlert: 3, Logger: slog.New(slog.NewTextHandler(ship, nil))})

		r.simple()
		r.simpleIn(group, mq.Subscription{Topic: "logs"})
		r.send("A:0", "A:1", "A:2")
		require.NoError(t, <-outcomes)
		r.prepareOn(r.txProducer(func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }), msg("half"))
		require.NoError(t, <-outcomes)
		logged := bodies(r.stored("logs"))
		require.Contains(t, logged[0], "large backlog")
		require.Contains(t, logged[1], "parked")

		pass(time.Hour)
		store.before = func() error { return errBoom }
		require.ErrorIs(t, errorOf(r.NewProducer(nil).Send(t.Context(), msg("lost"))), mq.ErrOutcomeUnknown)
		require.ErrorIs(t, <-outcomes, mq.ErrUnavailable)
		require.NoError(t, r.Close())
	})
}
