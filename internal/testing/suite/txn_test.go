package suite_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// answering returns a checker, or a local transaction, that always gives one verdict.
func answering(s mq.TxState) mq.TxChecker {
	return func(context.Context, mq.PendingTx) (mq.TxState, error) { return s, nil }
}

func (r *rig) txProducer(checker mq.TxChecker) *mq.Producer {
	return r.NewProducer(&mq.ProducerOptions{TxGroup: "checkout", Checker: checker})
}

func (r *rig) prepareOn(p *mq.Producer, ms ...mq.Message) *mq.Tx {
	r.t.Helper()
	tx, err := p.Prepare(r.t.Context(), ms...)
	require.NoError(r.t, err)
	return tx
}

// undecided prepares a transaction on a producer whose checker never knows.
func (r *rig) undecided(ms ...mq.Message) *mq.Tx {
	r.t.Helper()
	return r.prepareOn(r.txProducer(answering(mq.TxUnknown)), ms...)
}

// yielded returns all of a sequence, which must not fail.
func yielded[Item any](t *testing.T, seq iter.Seq2[Item, error]) (items []Item) {
	t.Helper()
	for item, err := range seq {
		require.NoError(t, err)
		items = append(items, item)
	}
	return items
}

func (r *rig) pendingTxs() []mq.PendingTx {
	r.t.Helper()
	return yielded(r.t, r.PendingTxs(r.t.Context()))
}

func TestCommitReleasesHalfMessagesTogetherAndWakesAReceive(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		poll := r.simple().longPoll(mq.ReceiveOptions{Max: 9, PerGroup: 9})
		tx := r.undecided(msg("A:1"), msg("A:2"), mq.Message{Topic: "refunds"})
		pass(time.Second)
		require.True(t, poll.waiting())
		require.Empty(t, r.stored("refunds"))
		require.NoError(t, tx.Commit(t.Context()))
		require.Equal(t, []string{"A:1#1", "A:2#1"}, poll.tries())
		got := slices.Concat(poll.ds, r.stored("refunds"))
		require.Equal(t, tx.MessageIDs(), each(got, func(d *mq.Delivery) mq.MessageID { return d.ID }))
		require.WithinDuration(t, time.Now(), got[0].StoredAt, 0)
	})
}

func TestFirstVerdictWinsForADay(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		ctx, yes, no := t.Context(), r.undecided(msg("yes")), r.undecided(msg("no"))
		for range 2 {
			require.NoError(t, yes.Commit(ctx))
			require.NoError(t, no.Rollback(ctx))
			require.ErrorIs(t, yes.Rollback(ctx), mq.ErrConflict)
			require.ErrorIs(t, no.Commit(ctx), mq.ErrConflict)
		}
		interrupt()
		pass(24*time.Hour - time.Second)
		require.NoError(t, r.ResolveTx(ctx, yes.ID(), mq.TxCommit))
		require.ErrorIs(t, r.ResolveTx(ctx, no.ID(), mq.TxCommit), mq.ErrConflict)
		pass(2 * time.Second)
		require.ErrorIs(t, r.ResolveTx(ctx, no.ID(), mq.TxCommit), mq.ErrNotFound)
		require.Equal(t, []string{"yes"}, bodies(r.stored(topic)))
		require.Empty(t, r.pendingTxs())
	})
}

func TestRacingVerdictsHaveOneWinner(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.txProducer(answering(mq.TxUnknown))
		var want []string
		for _, body := range series("A:%d", 30) {
			tx, rolledBack := r.prepareOn(p, msg(body)), make(chan error)
			go func() { rolledBack <- tx.Rollback(t.Context()) }()
			commitErr, rollbackErr := tx.Commit(t.Context()), <-rolledBack
			require.NotEqual(t, commitErr == nil, rollbackErr == nil)
			require.ErrorIs(t, errors.Join(commitErr, rollbackErr), mq.ErrConflict)
			if commitErr == nil {
				want = append(want, body)
			}
		}
		require.Equal(t, want, bodies(r.stored(topic)))
	})
}

func TestPendingTxsAreListedOldestFirst(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		p, start := r.txProducer(answering(mq.TxUnknown)), time.Now()
		txs := each(series("%d", 70), func(body string) *mq.Tx { return r.prepareOn(p, msg(body)) })
		interrupt()
		txs = append(txs, r.undecided(msg("last")))
		require.NoError(t, r.ResolveTx(t.Context(), txs[0].ID(), mq.TxCommit))
		pending := r.pendingTxs()
		require.Equal(t, each(txs[1:], (*mq.Tx).ID), each(pending, func(tx mq.PendingTx) mq.TxID { return tx.ID }))
		require.Equal(t, mq.PendingTx{ID: txs[1].ID(), TxGroup: "checkout", PreparedAt: time.Unix(0, start.UnixNano()), Messages: pending[0].Messages}, pending[0])
		half := pending[0].Messages[0]
		require.Equal(t, msg("1"), half.Message)
		require.Equal(t, txs[1].MessageIDs()[0], half.ID)
		require.EqualValues(t, -1, half.Offset)
		require.Equal(t, []string{"0"}, bodies(r.stored(topic)))
	})
}

func TestBadTransactionCallsChangeNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, checker := t.Context(), answering(mq.TxCommit)
		for _, o := range []mq.ProducerOptions{{}, {TxGroup: "g"}, {Checker: checker}, {TxGroup: "no spaces", Checker: checker}} {
			require.ErrorIs(t, errorOf(r.NewProducer(&o).Prepare(ctx, msg("a"))), mq.ErrInvalid)
		}
		p := r.txProducer(checker)
		require.ErrorIs(t, errorOf(p.Prepare(ctx)), mq.ErrInvalid)
		require.ErrorIs(t, errorOf(p.Prepare(ctx, msg("a"), mq.Message{})), mq.ErrInvalid)
		require.ErrorIs(t, errorOf(p.SendTx(ctx, nil, msg("a"))), mq.ErrInvalid)
		tx := r.prepareOn(p, msg("a"))
		for _, s := range []mq.TxState{mq.TxUnknown, -1, 3, 257} {
			require.ErrorIs(t, r.ResolveTx(ctx, tx.ID(), s), mq.ErrInvalid, "%v", s)
		}
		require.ErrorIs(t, r.ResolveTx(ctx, "nonsense", mq.TxCommit), mq.ErrNotFound)
		require.Len(t, r.pendingTxs(), 1)
		require.Empty(t, r.stored(topic))
	})
}

func TestSendTxAppliesWhatTheCallbackStates(t *testing.T) {
	type outcome struct {
		stated, inForce mq.TxState
		err, wantErr    error
		stored, pending int
	}
	suiteEach(t, map[string]outcome{
		"commit":            {mq.TxCommit, mq.TxCommit, nil, nil, 1, 0},
		"commit with error": {mq.TxCommit, mq.TxCommit, errBoom, errBoom, 1, 0},
		"rollback":          {mq.TxRollback, mq.TxRollback, errBoom, errBoom, 0, 0},
		"unknown":           {mq.TxUnknown, mq.TxUnknown, errBoom, errBoom, 0, 1},
		"nonsense":          {7, mq.TxUnknown, nil, mq.ErrInvalid, 0, 1},
	}, func(t *testing.T, r *rig, o outcome) {
		ctx, cancel := context.WithCancel(t.Context())
		state, err := r.txProducer(answering(mq.TxCommit)).SendTx(ctx, func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			cancel()
			require.Equal(t, r.pendingTxs(), []mq.PendingTx{tx})
			return o.stated, o.err
		}, msg("a"))
		require.Equal(t, o.inForce, state)
		require.ErrorIs(t, err, o.wantErr)
		require.Len(t, r.stored(topic), o.stored)
		require.Len(t, r.pendingTxs(), o.pending)
		pass(time.Minute)
		require.Len(t, r.stored(topic), o.stored+o.pending, "the checker commits the rest")
	})
}

func TestSendTxReturnsTheVerdictInForce(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.txProducer(answering(mq.TxCommit))
		state, err := p.SendTx(t.Context(), func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
			return mq.TxCommit, r.ResolveTx(ctx, tx.ID, mq.TxRollback)
		}, msg("overruled"))
		require.Equal(t, mq.TxRollback, state)
		require.ErrorIs(t, err, mq.ErrConflict)
		state, err = p.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) { panic("oops") }, msg("checked"))
		require.Equal(t, mq.TxUnknown, state)
		require.ErrorContains(t, err, "oops")
		r.simple().getsAfter(6*time.Second, "checked")
	})
}

func TestCommitSkipsATopicThatWasDeleted(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		tx := r.undecided(msg("deleted"), mq.Message{Topic: "refunds"})
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		r.send("new")
		interrupt()
		require.Len(t, r.pendingTxs()[0].Messages, 1)
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		require.Equal(t, []string{"new"}, bodies(r.stored(topic)))
		require.Len(t, r.stored("refunds"), 1)
	})
}

func TestPowerCutCommitsAllOfATransactionOrLeavesItPending(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, outcomes := newSimRig(t, mq.Options{}), map[[3]int]bool{}
		tx := r.undecided(msg("a"), msg("b"), mq.Message{Topic: "refunds"})
		for _, disk := range r.aftermaths(func() { require.NoError(t, tx.Commit(t.Context())) }) {
			after := newRig(t, simSite{disk}, mq.Options{})
			outcomes[[3]int{len(after.pendingTxs()), len(after.stored(topic)), len(after.stored("refunds"))}] = true
			require.NoError(t, after.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
			require.Len(t, after.stored(topic), 2)
		}
		require.Equal(t, map[[3]int]bool{{1, 0, 0}: true, {0, 2, 1}: true}, outcomes)
	})
}

func TestPendingTxsShowsOnlyWhatIsConfirmed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := &stallingStore{Store: memstore.New()}
		r := newRig(t, store, mq.Options{})
		r.send("a")
		first, second := make(chan struct{}), make(chan struct{})
		store.until.Store(&first)
		var calls sync.WaitGroup
		var listed atomic.Int32
		for _, call := range []func(){
			func() { r.send("b") },
			func() { r.undecided(msg("half")) }, // It is all that the next commit has.
			func() { listed.Store(int32(len(r.pendingTxs()))) },
		} {
			calls.Go(call)
			synctest.Wait()
		}
		store.until.Store(&second)
		close(first)
		synctest.Wait()
		early := listed.Load()
		close(second)
		calls.Wait()
		require.Equal(t, []int32{0, 1}, []int32{early, listed.Load()})
	})
}
