package suite_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// flakyStore is a user's own store, which cannot be reopened. It refuses writes for as long as it is told to.
type flakyStore struct {
	storage.Store
	failure atomic.Pointer[error]
	applies atomic.Int64
}

func newFlakyStore() *flakyStore { return &flakyStore{Store: memstore.New()} }

func (s *flakyStore) Apply(b *storage.Batch, d storage.Durability) error {
	s.applies.Add(1)
	if err := s.failure.Load(); err != nil && *err != nil {
		return *err
	}
	return s.Store.Apply(b, d)
}

func (s *flakyStore) fail(cause error)                       { s.failure.Store(&cause) }
func (s *flakyStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(keptOpen{s}, o) }
func (s *flakyStore) image(*testing.T) site                  { return memorySite{s.Store.(*memstore.Store).Clone()} }

// flakyRig is a rig whose writes can be made to fail.
type flakyRig struct {
	*rig
	fail func(cause error) // nil ends the failure
}

func (s *flakyStore) rig(t *testing.T) flakyRig { return flakyRig{newRig(t, s, mq.Options{}), s.fail} }

// suiteWithOutages runs a test on a user's store, on Pebble, and through a server.
func suiteWithOutages(t *testing.T, test func(*testing.T, flakyRig)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) flakyRig{
		"own store": func(t *testing.T) flakyRig { return newFlakyStore().rig(t) },
		"remote": func(t *testing.T) flakyRig {
			store := newFlakyStore()
			return flakyRig{newRig(t, remoteSite{store}, mq.Options{}), store.fail}
		},
		"pebble": newFlakyDiskRig,
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) { test(t, open(t)) })
		})
	}
}

func newFlakyDiskRig(t *testing.T) flakyRig {
	r := newSimRig(t, mq.Options{})
	return flakyRig{r, func(cause error) {
		r.disk().Intercept(func(op simdisk.Op) error {
			if cause != nil && op.Changes() {
				return op.Failure(cause)
			}
			return nil
		})
	}}
}

// breakDown makes the writes fail, and has the broker notice.
func (r flakyRig) breakDown(cause error) {
	r.t.Helper()
	r.fail(cause)
	_, err := r.NewProducer(nil).Send(r.t.Context(), mq.Message{Topic: "probe"})
	require.ErrorIs(r.t, err, mq.ErrOutcomeUnknown)
	pass(0)
}

// repair ends the failure, and waits until the broker has recovered.
func (r flakyRig) repair() {
	r.t.Helper()
	r.fail(nil)
	for start := time.Now(); errorOf(r.Topics(r.t.Context())) != nil; pass(100 * time.Millisecond) {
		require.LessOrEqual(r.t, time.Since(start), longestPause)
	}
	pass(0)
}

func (r flakyRig) outage(length time.Duration) {
	r.t.Helper()
	r.breakDown(syscall.ENOSPC)
	pass(length)
	r.repair()
}

func TestTheSameHandlesGoOnAfterAnOutage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		p, c := r.NewProducer(nil), r.simple()
		pushed := r.pushIn("pushed", everything, mq.PushOptions{}, nil)
		broadcast := r.pushIn("broadcast", everything, mq.PushOptions{Broadcast: true}, nil)
		puller := puller{must(r.NewPullConsumer(t.Context(), "pulled", everything, nil)), t}
		receive, poll := c.longPoll(mq.ReceiveOptions{}), puller.longPoll()

		r.breakDown(syscall.EMFILE)
		pass(10 * time.Minute)
		_, err := p.Send(t.Context(), msg("refused"))
		require.ErrorIs(t, err, mq.ErrUnavailable)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.ErrorContains(t, err, syscall.EMFILE.Error())
		require.ErrorIs(t, errorOf(r.Stats(t.Context())), mq.ErrUnavailable)
		require.ErrorIs(t, errorOf(r.Verify(t.Context())), mq.ErrUnavailable)
		require.True(t, receive.waiting() && poll.waiting())
		require.NoError(t, r.Err())

		r.repair()
		must(p.Send(t.Context(), msg("a")))
		require.Equal(t, []string{"a#1"}, receive.tries())
		require.Len(t, must(poll.result()), 1)
		require.Equal(t, []string{"a#1"}, pushed.calls())
		require.Equal(t, []string{"a#1"}, broadcast.calls())
		require.NoError(t, errors.Join(pushed.stop(), broadcast.stop()))
	})
}

func TestAReceiveWaitsThroughAnOutageAsItWouldForAMessage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		c, closed := r.simple(), r.simple()
		short, long := c.longPoll(mq.ReceiveOptions{Wait: time.Second}), c.longPoll(mq.ReceiveOptions{Wait: time.Minute})
		ended := closed.longPoll(mq.ReceiveOptions{})
		r.breakDown(syscall.ENOSPC)
		require.ErrorIs(t, errorOf(c.Receive(t.Context(), &mq.ReceiveOptions{Wait: -1})), mq.ErrUnavailable)
		require.NoError(t, closed.Close())
		require.ErrorIs(t, errorOf(ended.result()), mq.ErrClosed)
		pass(time.Second)
		require.ErrorIs(t, errorOf(short.result()), mq.ErrUnavailable)

		r.repair()
		require.True(t, long.waiting())
		pass(59 * time.Second)
		require.False(t, long.waiting())
		require.Empty(t, long.tries())
		require.ErrorIs(t, errorOf(closed.Receive(t.Context(), nil)), mq.ErrClosed)
	})
}

func TestRunningHandlersKeepTheirMessagesThroughOutages(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("A:long", "A:next", "B:short", "B:next", "long")
		p := r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			length := map[string]time.Duration{"A:long": 5 * time.Minute, "long": 5 * time.Minute, "B:short": time.Second}
			return working(length[string(d.Body)])(ctx, d)
		})
		for range 3 {
			r.outage(10 * time.Second)
		}
		require.ElementsMatch(t, []string{"A:long#1", "B:short#1", "long#1", "B:next#1"}, p.calls())
		pass(5 * time.Minute)
		require.Equal(t, []string{"A:next#1"}, p.calls()[4:])
		require.Zero(t, r.backlog())
		require.Empty(t, r.deadLetters())
	})
}

func TestAMessageGroupWhoseAckWasLostWaitsForItsRunningHandler(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.send("A:1", "A:2")
		var running atomic.Int64
		p := r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			assert.EqualValues(t, 1, running.Add(1))
			defer running.Add(-1)
			return working(10*time.Second)(ctx, d)
		})
		pass(10*time.Second - time.Millisecond)
		r.fail(syscall.ENOSPC)
		pass(time.Second)
		r.repair()
		require.Equal(t, []string{"A:1#1", "A:2#1"}, p.calls())
		pass(30 * time.Second)
		require.Equal(t, []string{"A:1#1", "A:2#1", "A:1#1", "A:2#1"}, p.calls())
		require.Zero(t, r.backlog())
	})
}

func TestAHandlerThatFailsForWantOfTheBrokerSpendsNoAttempt(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("forwards", "bad")
		p := r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			time.Sleep(time.Second)
			if string(d.Body) == "bad" {
				return errBoom
			}
			return errorOf(r.NewProducer(nil).Send(ctx, mq.Message{Topic: "out", Body: d.Body}))
		})
		r.outage(time.Minute)
		pass(time.Minute)
		require.ElementsMatch(t, []string{"forwards#1", "forwards#1", "bad#1", "bad#1"}, p.calls())
		require.Equal(t, []string{"forwards"}, bodies(r.stored("out")))
		require.Equal(t, []string{"bad"}, bodies(r.deadLetters()))
	})
}

func TestAnAckDuringAnOutageKeepsItsSends(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.send("a")
		p := r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			time.Sleep(time.Second)
			d.SendOnAck(mq.Message{Topic: "out", Body: d.Body})
			return nil
		})
		r.outage(time.Minute)
		require.Equal(t, []string{"a#1"}, p.calls())
		require.Equal(t, []string{"a"}, bodies(r.stored("out")))
	})
}

func TestOutagesAreNoCrashesToASuspect(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newFlakyDiskRig(t)
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		r.send("a")
		r.crash()
		p := r.push(mq.PushOptions{}, working(time.Minute))
		for range 3 {
			r.outage(time.Second)
		}
		require.Equal(t, []string{"a#1"}, p.calls())
		require.NoError(t, p.Close())
		require.Equal(t, []string{"a#1"}, tries(r.simple().ready()))
	})
}

func TestALeaseStandsStillDuringAnOutageAndThenSpendsNoAttempt(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("acked before", "acked after", "dropped")
		c := r.simple()
		before, after := c.next(), c.next()
		c.next()
		c.ack(before)
		r.breakDown(syscall.ENOSPC)
		require.ErrorIs(t, c.Ack(t.Context(), after), mq.ErrUnavailable)
		pass(2 * time.Minute)
		r.repair()

		pass(29 * time.Second)
		require.Empty(t, c.ready())
		c.ack(before, after)
		pass(time.Second)
		require.Equal(t, []string{"dropped#1"}, tries(c.ready()))
		pass(30 * time.Second)
		require.Equal(t, []string{"dropped"}, bodies(r.deadLetters()))
	})
}

func TestAPullConsumerKeepsItsQueuesAndItsPlaceThroughAnOutage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a", "b", "c", "d")
		c, other := r.puller(everything), r.puller(everything)
		first := c.poll(1)
		r.outage(time.Second)
		require.Equal(t, []int{0}, c.queueIDs())
		c.commit(first...)
		require.Equal(t, []string{"c"}, c.rest())
		require.Equal(t, []string{"b", "d"}, other.rest())
	})
}

func TestAReadErrorMakesNoPollSkipAMessage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, want := newSimRig(t, mq.Options{MemoryBytes: 1 << 20}), kibibytes(2000)
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send(want...)
		r.restart()
		log, c := r.captureLog(), r.puller(everything)
		var failNext atomic.Bool
		r.disk().Intercept(func(op simdisk.Op) error {
			if !op.Changes() && strings.HasSuffix(op.Path, ".blob") && failNext.Swap(false) {
				return op.Failure(syscall.EIO)
			}
			return nil
		})
		var got []string
		for len(got) < len(want) {
			failNext.Store(true)
			got = append(got, polledBodies(must(c.Poll(t.Context(), &mq.PollOptions{Max: 500, Wait: time.Minute})))...)
			failNext.Store(false)
			pass(longestPause)
			c.commitPolled()
			require.Equal(t, want[len(got)-1], got[len(got)-1])
		}
		require.NotEmpty(t, log.lines("the broker has recovered"))
	})
}

func TestABroadcastConsumerMissesNothingInAnOutage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		p := r.push(mq.PushOptions{Broadcast: true, Concurrency: 1}, working(time.Second))
		r.send("a", "b", "c")
		r.outage(time.Minute)
		pass(time.Minute)
		require.Equal(t, []string{"a#1", "b#1", "c#1"}, p.calls())
	})
}

func TestNoCheckRunsBesideALocalTransactionThatOutlastsAnOutage(t *testing.T) {
	suiteWithOutages(t, func(t *testing.T, r flakyRig) {
		checks := newCheckLog(answering(mq.TxCommit))
		p := r.txProducer(checks.check)
		sendTx := func(body string, length time.Duration) <-chan error {
			result := make(chan error, 1)
			go func() {
				result <- errorOf(p.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
					time.Sleep(length)
					return mq.TxCommit, nil
				}, msg(body)))
			}()
			pass(0)
			return result
		}
		refused, slow := sendTx("refused", time.Second), sendTx("slow", 10*time.Minute)
		r.outage(time.Minute)
		require.ErrorIs(t, <-refused, mq.ErrUnavailable)
		require.NoError(t, <-slow)
		require.Len(t, checks.seen(), 1)
		require.Equal(t, []string{"refused", "slow"}, bodies(r.stored(topic)))
	})
}

// A commit whose sync fails may be stored all the same.
func TestACallThatAFailureInterruptsHoldsNothingAfterwards(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, r flakyRig, failing func(func() error)){
		"a new consumer": func(t *testing.T, r flakyRig, failing func(func() error)) {
			r.declareTopic(mq.TopicConfig{Queues: 2})
			failing(func() error { return errorOf(r.NewPullConsumer(t.Context(), group, everything, nil)) })
			require.Equal(t, []int{0, 1}, r.puller(everything).queueIDs())
		},
		"a transaction": func(t *testing.T, r flakyRig, failing func(func() error)) {
			p := r.txProducer(answering(mq.TxRollback))
			failing(func() error { return errorOf(p.SendTx(t.Context(), answering(mq.TxCommit), msg("a"))) })
			require.Len(t, r.pendingTxs(), 1)
			pass(time.Minute)
			require.Empty(t, r.pendingTxs())
		},
		"a fetch": func(t *testing.T, r flakyRig, _ func(func() error)) {
			r.simple()
			r.send("suspect")
			r.crash() // The start of a suspect's handler is written before it runs.
			c := must(r.NewPushConsumer(t.Context(), group, everything, nil))
			r.fail(syscall.EIO)
			go func() { assert.NoError(t, c.Run(t.Context(), working(0))) }()
			pass(time.Second)
			r.repair()
			pass(time.Second)
			require.Zero(t, r.backlog())
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newFlakyDiskRig(t)
				test(t, r, func(call func() error) {
					r.disk().Intercept(func(op simdisk.Op) error {
						if op.Syncs() {
							return op.Failure(syscall.EIO)
						}
						return nil
					})
					require.ErrorIs(t, call(), mq.ErrOutcomeUnknown)
					r.repair()
				})
			})
		})
	}
}

func TestARunThatStopsDuringAnOutageHasItsAcksStoredAfterwards(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newFlakyDiskRig(t)
		r.send("A:1", "A:2")
		p := r.push(mq.PushOptions{}, working(time.Second))
		r.breakDown(syscall.ENOSPC)
		require.ErrorIs(t, p.stop(), mq.ErrOutcomeUnknown)
		r.repair()
		require.Equal(t, []string{"A:2#1"}, tries(r.simple().drain()))
	})
}

func TestAnErrorThatLastsFailsTheBrokerForGood(t *testing.T) {
	for name, tc := range map[string]struct {
		cause error
		after time.Duration
	}{
		"corruption": {fmt.Errorf("%w: a bad block", storage.ErrCorrupt), 0},
		"I/O error":  {syscall.EIO, 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newFlakyStore().rig(t)
				log := r.captureLog()
				p, start := r.push(mq.PushOptions{}, nil), time.Now()
				r.breakDown(tc.cause)
				<-r.Done()
				require.WithinRange(t, time.Now(), start.Add(tc.after), start.Add(tc.after+longestPause))
				require.ErrorIs(t, r.Err(), tc.cause)
				require.ErrorIs(t, p.wait(), tc.cause)
				require.ErrorIs(t, errorOf(r.Topics(t.Context())), mq.ErrUnavailable)
				require.Len(t, log.lines("the broker has failed and must be reopened"), 1)
			})
		})
	}
}

func TestAShortageIsWaitedOutForAnyTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := newFlakyStore()
		r := store.rig(t)
		log := r.captureLog()
		r.outage(2 * time.Hour)
		r.send("a")
		require.InDelta(t, 2*time.Hour/longestPause, store.applies.Load(), 20)
		require.Len(t, log.lines("the broker is unavailable"), 1)
		require.InDelta(t, 120, len(log.lines("the broker is still unavailable")), 1)
		require.Len(t, log.lines("the broker has recovered"), 1)
	})
}

func TestABrokerNoticesAtOnceThatItsDiskHasRoomAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newFlakyDiskRig(t)
		r.disk().SetCapacity(1)
		for i := 0; errorOf(r.DeclareTopic(t.Context(), fmt.Sprint("topic", i), nil)) == nil; i++ {
			require.Less(t, i, 10_000)
		}
		pass(8 * time.Second)
		require.ErrorIs(t, errorOf(r.Topics(t.Context())), syscall.ENOSPC)
		r.disk().SetCapacity(1 << 30)
		pass(100 * time.Millisecond)
		r.send("a")
	})
}

func TestAFailureThatComesStraightBackIsOneOutage(t *testing.T) {
	for name, tc := range map[string]struct {
		uptime  time.Duration
		survive bool
	}{"at once": {0, false}, "after a minute": {time.Minute, true}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newFlakyStore().rig(t)
				for range 100 {
					r.breakDown(syscall.EIO)
					r.fail(nil)
					pass(longestPause + tc.uptime)
					if r.Err() != nil {
						break
					}
				}
				require.Equal(t, tc.survive, r.Err() == nil)
			})
		})
	}
}

func TestCloseEndsAnOutageAtAnyPointAndOnlyThenFreesTheDirectory(t *testing.T) {
	t.Parallel()
	for n, chosen := 0, sampled(t, 11); n < 120; n++ {
		if !chosen(n) {
			continue
		}
		t.Run(fmt.Sprint("before operation ", n), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newFlakyDiskRig(t)
				r.send("a")
				p := r.pushIn("idle", mq.Subscription{Topic: "quiet"}, mq.PushOptions{}, nil)
				r.breakDown(syscall.ENOSPC)
				pass(time.Second)
				r.fail(nil)
				require.ErrorIs(t, errorOf(r.disk().Open()), mq.ErrLocked)
				var count atomic.Int64
				b := r.Broker
				r.disk().Intercept(func(simdisk.Op) error {
					if count.Add(1) == int64(n+1) {
						go b.Close()
						<-b.Done()
					}
					return nil
				})
				pass(longestPause)
				r.disk().Intercept(nil)
				require.NoError(t, b.Close())
				require.Error(t, p.wait())
				require.ErrorIs(t, errorOf(b.Topics(t.Context())), mq.ErrClosed)
				r.open()
				require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
			})
		})
	}
}

func TestAnOutageKeepsUnsyncedSendsThroughAPowerCut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{Flush: mq.FlushAsync})
		r.send("unsynced")
		r.disk().Intercept(func(op simdisk.Op) error {
			if op.Changes() && !op.Syncs() {
				return op.Failure(syscall.ENOSPC)
			}
			return nil
		})
		require.Error(t, errorOf(r.NewProducer(nil).Send(t.Context(), msg("refused"))))
		pass(500 * time.Millisecond)
		r.cutPower()
		require.Equal(t, []string{"unsynced"}, bodies(r.stored(topic)))
	})
}
