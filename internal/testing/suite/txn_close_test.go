package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestDelayTransactionAndLookUpCallsFailAfterClose(t *testing.T) {
	suiteEach(t, map[string]bool{"producer": false, "broker": true}, func(t *testing.T, r *rig, wholeBroker bool) {
		ctx, p := t.Context(), r.txProducer(answering(mq.TxUnknown))
		id, tx := r.sendMessages(delayed("delayed", time.Hour))[0].ID, r.prepareOn(p, msg("half"))
		var errs []error
		if wholeBroker {
			require.NoError(t, r.Close())
			errs = []error{
				r.ResolveTx(ctx, tx.ID(), mq.TxCommit), firstError(r.PendingTxs(ctx)),
				firstError(r.Browse(ctx, topic, nil)), firstError(r.FindByKey(ctx, topic, "k")),
				errorOf(r.FindByID(ctx, topic, id)), errorOf(r.Status(ctx, topic, id)), errorOf(r.Trace(ctx, topic, id)),
			}
		} else {
			require.NoError(t, p.Close())
		}
		for i, err := range append(errs,
			p.Recall(ctx, topic, id), p.Reschedule(ctx, topic, id, time.Now()), tx.Commit(ctx), tx.Rollback(ctx),
			errorOf(p.Prepare(ctx, msg("a"))), errorOf(p.SendTx(ctx, answering(mq.TxCommit), msg("a"))),
		) {
			require.ErrorIs(t, err, mq.ErrClosed, "call %d", i)
		}
		r.restart()
		require.Len(t, r.pendingTxs(), 1)
		r.simple().getsAfter(time.Hour, "delayed")
	})
}
