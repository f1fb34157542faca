package suite_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// checkLog is a checker that notes its calls, as in "body#1 at 6s". A nil answer never knows.
type checkLog struct {
	start  time.Time
	answer mq.TxChecker
	mu     sync.Mutex
	calls  []string
}

func newCheckLog(answer mq.TxChecker) *checkLog { return &checkLog{start: time.Now(), answer: answer} }

func (l *checkLog) check(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
	l.mu.Lock()
	l.calls = append(l.calls, fmt.Sprintf("%s#%d at %v", tx.Messages[0].Body, tx.Checks, time.Since(l.start)))
	l.mu.Unlock()
	if l.answer == nil {
		return mq.TxUnknown, nil
	}
	return l.answer(ctx, tx)
}

func (l *checkLog) seen() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

func TestUndecidedTransactionIsParkedAfterFifteenChecks(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		log := newCheckLog(nil)
		tx := r.prepareOn(r.txProducer(log.check), msg("a"))
		var want []string
		for i := range 15 {
			want = append(want, fmt.Sprintf("a#%d at %v", i+1, time.Duration(6+30*i)*time.Second))
		}
		for _, d := range []time.Duration{time.Minute, time.Hour} {
			pass(d)
			interrupt()
			r.txProducer(log.check)
		}
		pass(48 * time.Hour)
		require.Equal(t, want, log.seen())
		parked := r.pendingTxs()[0]
		require.True(t, parked.Parked)
		require.Equal(t, 15, parked.Checks)
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
	})
}

func TestChecksFollowTheScheduleOfTheProducerThatPrepared(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.NewProducer(&mq.ProducerOptions{
			TxGroup: "checkout", Checker: answering(mq.TxCommit), FirstCheck: time.Second, CheckInterval: time.Minute, MaxChecks: 2,
		})
		r.prepareOn(p, msg("a"))
		require.NoError(t, p.Close())
		log := newCheckLog(func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, errBoom })
		r.txProducer(log.check)
		pass(time.Hour)
		require.Equal(t, []string{"a#1 at 1s", "a#2 at 1m1s"}, log.seen())
		require.True(t, r.pendingTxs()[0].Parked, "an error counts as unknown")
	})
}

func TestCheckersVerdictIsFinal(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		log := newCheckLog(func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			return map[string]mq.TxState{"yes": mq.TxCommit, "no": mq.TxRollback}[string(tx.Messages[0].Body)], nil
		})
		p := r.txProducer(log.check)
		yes, no := r.prepareOn(p, msg("yes")), r.prepareOn(p, msg("no"))
		r.simple().getsAfter(6*time.Second, "yes")
		require.NoError(t, yes.Commit(t.Context()))
		require.NoError(t, yes.Commit(t.Context()))
		require.ErrorIs(t, no.Commit(t.Context()), mq.ErrConflict)
		interrupt()
		r.txProducer(log.check)
		require.NoError(t, r.ResolveTx(t.Context(), yes.ID(), mq.TxCommit))
		pass(time.Hour)
		require.ElementsMatch(t, []string{"yes#1 at 6s", "no#1 at 6s"}, log.seen())
		require.Equal(t, []string{"yes"}, bodies(r.stored(topic)))
	})
}

func TestNoCheckIsCountedWithoutAChecker(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		log := newCheckLog(answering(mq.TxCommit))
		p := r.txProducer(log.check)
		r.prepareOn(p, msg("a"))
		require.NoError(t, p.Close())
		pass(time.Hour)
		interrupt()
		r.NewProducer(&mq.ProducerOptions{TxGroup: "other", Checker: log.check})
		pass(time.Hour)
		require.Zero(t, r.pendingTxs()[0].Checks)
		r.txProducer(log.check)
		r.txProducer(log.check)
		require.Equal(t, []string{"a#1 at 2h0m0s"}, log.seen())
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
	})
}

func TestNoCheckRunsWhileTheCallbackDoes(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := newCheckLog(answering(mq.TxRollback))
		r.txProducer(log.check)
		state, err := r.txProducer(log.check).SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
			time.Sleep(5 * time.Minute)
			return mq.TxCommit, nil
		}, msg("slow"))
		require.NoError(t, err)
		require.Equal(t, mq.TxCommit, state)
		pass(time.Hour)
		require.Empty(t, log.seen())
		require.Equal(t, []string{"slow"}, bodies(r.stored(topic)))
	})
}

func TestCheckerThatPanicsOrHangsDelaysNoOtherCheck(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.txProducer(func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
			switch fmt.Sprintf("%s#%d", tx.Messages[0].Body, tx.Checks) {
			case "panics#1":
				panic("oops")
			case "hangs#1":
				<-ctx.Done()
				return mq.TxRollback, ctx.Err()
			}
			return mq.TxCommit, nil
		})
		for _, body := range []string{"hangs", "panics", "fine"} {
			r.prepareOn(p, msg(body))
		}
		c := r.simple()
		c.getsAfter(6*time.Second, "fine")
		c.getsAfter(30*time.Second, "panics")
		pass(30*time.Second - 1)
		require.Empty(t, c.ready(), "the check has a minute")
		pass(30*time.Second + 1)
		require.Equal(t, []string{"hangs"}, bodies(c.drain()))
	})
}

func TestCloseCancelsARunningCheck(t *testing.T) {
	suiteEach(t, map[string]func(*rig, *mq.Producer) error{
		"producer": func(_ *rig, p *mq.Producer) error { return p.Close() },
		"broker":   func(r *rig, _ *mq.Producer) error { return r.Close() },
	}, func(t *testing.T, r *rig, closeIt func(*rig, *mq.Producer) error) {
		ended := make(chan error, 1)
		p := r.txProducer(func(ctx context.Context, _ mq.PendingTx) (mq.TxState, error) {
			<-ctx.Done()
			ended <- ctx.Err()
			return mq.TxUnknown, nil
		})
		r.prepareOn(p, msg("a"))
		pass(6 * time.Second)
		require.NoError(t, closeIt(r, p))
		synctest.Wait()
		require.Len(t, ended, 1)
	})
}

func TestDelaysChecksAndMarksFollowTheBrokersClock(t *testing.T) {
	t.Parallel()
	for _, year := range []int{1991, 2001, 2090} {
		t.Run(fmt.Sprint(year), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, fake := newClockRig(t, year)
				r.declareTopic(mq.TopicConfig{DedupWindow: time.Minute})
				r.sendMessages(deduped("first", "K"), delayed("delayed", 20*time.Second))
				r.prepareOn(r.txProducer(answering(mq.TxCommit)), msg("checked"))
				c, realStart, arrivals := r.simple(), time.Now(), map[string]int{}
				for second := range 70 {
					r.sendMessages(deduped("again", "K"))
					for _, body := range bodies(c.drain()) {
						arrivals[body] = second
					}
					fake.Advance(time.Second, synctest.Wait)
				}
				require.Equal(t, map[string]int{"first": 0, "checked": 6, "delayed": 20, "again": 60}, arrivals)
				require.Zero(t, time.Since(realStart))
			})
		})
	}
}

func TestLoggerHearsOfPanicsAndParkingButNoBody(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var logged strings.Builder
		r := newRig(t, newMemorySite(t), mq.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		tx := r.prepareOn(r.txProducer(func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			panic(string(tx.Messages[0].Body))
		}), msg("confidential"))
		pass(time.Hour)
		require.Equal(t, 15, strings.Count(logged.String(), "callback panicked"))
		require.Regexp(t, "parked.*"+string(tx.ID()), logged.String())
		require.NotContains(t, logged.String(), "confidential")
	})
}
