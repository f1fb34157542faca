package suite_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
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

func TestUndecidedTransactionIsParkedAfterFifteenChecksAndThenCheckedHourly(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		log := newCheckLog(nil)
		tx := r.prepareOn(r.txProducer(log.check), msg("a"))
		var want []string
		for i := range 15 {
			want = append(want, fmt.Sprintf("a#%d at %v", i+1, time.Duration(6+30*i)*time.Second))
		}
		want = append(want, "a#16 at 1h7m6s", "a#17 at 2h7m6s")
		for _, d := range []time.Duration{time.Minute, time.Hour} {
			pass(d)
			interrupt()
			r.txProducer(log.check)
		}
		pass(2 * time.Hour)
		require.Equal(t, want, log.seen())
		parked := r.pendingTxs()[0]
		require.True(t, parked.Parked)
		require.Equal(t, 17, parked.Checks)
		require.Equal(t, 1, r.brokerStats().ParkedTxs)
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
		require.Zero(t, r.brokerStats().ParkedTxs)
	})
}

func TestParkedTransactionIsCommittedByALaterCheck(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.prepareOn(r.txProducer(func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			if tx.Parked {
				return mq.TxCommit, nil
			}
			return mq.TxUnknown, nil
		}), msg("a"))
		r.simple().getsAfter(time.Hour+7*time.Minute+6*time.Second, "a")
	})
}

func TestFailedChecksDoNotCount(t *testing.T) {
	suiteEach(t, map[string]mq.TxChecker{
		"error":     func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxRollback, errBoom },
		"panic":     func(context.Context, mq.PendingTx) (mq.TxState, error) { panic("oops") },
		"bad state": func(context.Context, mq.PendingTx) (mq.TxState, error) { return 3, nil },
		"goexit": func(context.Context, mq.PendingTx) (mq.TxState, error) {
			runtime.Goexit()
			return mq.TxRollback, nil
		},
		"timeout": func(ctx context.Context, _ mq.PendingTx) (mq.TxState, error) {
			<-ctx.Done()
			return mq.TxUnknown, nil
		},
	}, func(t *testing.T, r *rig, fail mq.TxChecker) {
		log, back := r.captureLog(), time.Now().Add(30*time.Minute)
		tx := r.prepareOn(r.txProducer(func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
			assert.Equal(t, 1, tx.Checks)
			if time.Now().Before(back) {
				return fail(ctx, tx)
			}
			return mq.TxCommit, nil
		}), msg("a"))
		pass(30*time.Minute - 1)
		require.False(t, r.pendingTxs()[0].Parked)
		pass(3 * time.Minute)
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
		require.Regexp(t, "check failed.*"+string(tx.ID()), log.String())
	})
}

func TestFailingChecksSlowDownAndStayUncountedAcrossARestart(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		log := newCheckLog(func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, errBoom })
		r.prepareOn(r.txProducer(log.check), msg("a"))
		pass(5 * time.Minute)
		require.Len(t, log.seen(), 10)
		pass(24 * time.Hour)
		before := len(log.seen())
		pass(5 * time.Hour)
		require.Len(t, log.seen(), before+5)
		interrupt()
		require.Zero(t, r.pendingTxs()[0].Checks)
	})
}

func TestStuckChecksGiveUpTheirTransactionsAndSlots(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		back := time.Now().Add(time.Minute)
		p := r.txProducer(func(context.Context, mq.PendingTx) (mq.TxState, error) {
			if time.Now().Before(back) {
				<-t.Context().Done()
			}
			return mq.TxCommit, nil
		})
		for range 70 {
			r.prepareOn(p, msg("a"))
		}
		pass(time.Minute + 6*time.Second)
		require.Len(t, r.stored(topic), 70)
	})
}

func TestChecksFollowTheScheduleOfTheProducerThatPrepared(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		p := r.NewProducer(&mq.ProducerOptions{
			TxGroup: "checkout", Checker: answering(mq.TxCommit), FirstCheck: time.Second, CheckInterval: time.Minute, MaxChecks: 2,
		})
		r.prepareOn(p, msg("a"))
		require.NoError(t, p.Close())
		log := newCheckLog(nil)
		r.txProducer(log.check)
		pass(time.Hour)
		require.Equal(t, []string{"a#1 at 1s", "a#2 at 1m1s"}, log.seen())
		require.True(t, r.pendingTxs()[0].Parked)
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
			switch fmt.Sprintf("%s at %v", tx.Messages[0].Body, time.Since(tx.PreparedAt)) {
			case "panics at 6s":
				panic("oops")
			case "hangs at 6s":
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
			if time.Since(tx.PreparedAt) < time.Minute {
				panic(string(tx.Messages[0].Body))
			}
			return mq.TxUnknown, nil
		}), msg("confidential"))
		pass(time.Hour)
		require.Equal(t, 2, strings.Count(logged.String(), "callback panicked"))
		require.Regexp(t, "parked.*"+string(tx.ID()), logged.String())
		require.NotContains(t, logged.String(), "confidential")
	})
}
