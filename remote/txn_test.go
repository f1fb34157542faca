package remote_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/remote"
)

// checkedAs returns the options of a producer whose checker always gives one verdict.
func checkedAs(verdict mq.TxState) *mq.ProducerOptions {
	return &mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return verdict, nil }}
}

func (w *world) pendingTxs() (ids []mq.TxID) {
	for tx, err := range w.broker.PendingTxs(w.t.Context()) {
		require.NoError(w.t, err)
		ids = append(ids, tx.ID)
	}
	return ids
}

func TestTransactionOutlastsARestartDuringItsPrepare(t *testing.T) {
	for name, f := range map[string]netFault{"request": loseRequest, "answer": loseAnswer} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				p := w.dial()
				p.once("Prepare", f, w.crash)
				state, err := p.NewProducer(checkedAs(mq.TxRollback)).SendTx(t.Context(), func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
					require.Len(t, tx.Messages, 2)
					pass(time.Minute)
					require.Equal(t, []mq.TxID{tx.ID}, w.pendingTxs(), "it is stored once, and no check runs meanwhile")
					return mq.TxCommit, nil
				}, order("a"), order("b"))
				require.NoError(t, err)
				require.Equal(t, mq.TxCommit, state)
				require.Equal(t, []string{"a", "b"}, w.stored("orders"))
			})
		})
	}
}

func TestRepeatedPrepareIsStillChecked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		producer := p.NewProducer(checkedAs(mq.TxCommit))
		p.once("Prepare", loseAnswer, w.crash)
		_, err := producer.Prepare(t.Context(), order("a"))
		require.NoError(t, err)
		p.once("Prepare", loseAnswer, w.crash)
		_, err = producer.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }, order("b"))
		require.NoError(t, err)
		pass(7 * time.Second)
		require.ElementsMatch(t, []string{"a", "b"}, w.stored("orders"))
	})
}

func TestPrepareThatACheckOvertakesRunsNothing(t *testing.T) {
	for name, verdict := range map[string]mq.TxState{"commit": mq.TxCommit, "rollback": mq.TxRollback, "unknown": mq.TxUnknown} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				p := w.dial()
				p.once("Prepare", loseAnswer, func() {
					w.crash()
					w.broker.NewProducer(checkedAs(verdict))
					pass(7 * time.Second)
				})
				_, err := p.NewProducer(checkedAs(verdict)).SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
					t.Error("the local transaction has run after its check")
					return mq.TxCommit, nil
				}, order("a"))
				require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
				require.ErrorContains(t, err, "had a check or a verdict")
			})
		})
	}
}

func TestPrepareThatIsPassedOnIsStoredOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.between = func(h http.Handler) http.Handler { // each start has a go-between of its own
			back := memnet.Serve(h)
			client := &http.Client{Transport: &http.Transport{DialContext: back.Dial}}
			b, err := remote.Dial(t.Context(), memnet.URL, &remote.Options{HTTPClient: client, Logger: quiet})
			require.NoError(t, err)
			t.Cleanup(func() { _, _ = b.Close(), back.Close() }) // its broker may have crashed
			front, err := remote.NewHandler(b, nil)
			require.NoError(t, err)
			return front
		}
		w.crash()
		p := w.dial()
		p.once("Prepare", loseAnswer, w.crash)
		tx, err := p.NewProducer(checkedAs(mq.TxRollback)).Prepare(t.Context(), order("a"))
		require.NoError(t, err)
		require.Equal(t, []mq.TxID{tx.ID()}, w.pendingTxs())
	})
}
