package mqtest_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/mqtest"
)

func TestClockStandsStillUntilItIsAdvanced(t *testing.T) {
	start := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	b := mqtest.New(t, &mqtest.Options{Start: start})
	send(t, b, mq.Message{Topic: topic, Body: []byte("later"), Delay: time.Hour})
	b.Advance(time.Hour - 1)
	require.Empty(t, b.Sent(topic))
	require.Equal(t, []string{"later"}, bodies(b.Delayed(topic)))

	b.Advance(1)
	require.WithinDuration(t, start.Add(time.Hour), b.Sent(topic)[0].StoredAt, 0)
	b.Advance(50 * 365 * 24 * time.Hour)
	require.Equal(t, 2051, b.Now().UTC().Year())
}

func TestAdvanceClimbsTheWholeLadderInManyBrokersAtOnce(t *testing.T) {
	const ladder = 4*time.Hour + 45*time.Minute + 40*time.Second
	for i := range sample.Size(100, 1000) {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			b := mqtest.New(t, nil)
			send(t, b, msg("a"))
			r := push(t, b, nil, fail)
			b.Advance(ladder - 1)
			require.Len(t, r.calls(), 16)
			require.Empty(t, b.DeadLetters(group))
			b.Advance(1)
			require.Equal(t, 17, b.RequireDeadLetter(group, msg("a")).Dead.Attempts)
		})
	}
}

func TestAdvanceWaitsForWhatHandlersSetOff(t *testing.T) {
	b := mqtest.New(t, nil)
	p := b.NewProducer(nil)
	r := push(t, b, nil, func(ctx context.Context, d *mq.Delivery) error {
		_, err := p.Send(ctx, mq.Message{Topic: topic, Body: append(d.Body, '+'), Delay: time.Minute})
		return err
	})
	send(t, b, msg("a"))
	b.Advance(3 * time.Minute)
	require.Equal(t, []string{"a#1", "a+#1", "a++#1", "a+++#1"}, r.calls())
}

func TestAdvanceWaitsForCheckers(t *testing.T) {
	for range 200 {
		b := mqtest.New(t, nil)
		start := b.Now()
		var at []time.Duration
		p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			at = append(at, b.Now().Sub(start))
			if tx.Checks < 3 {
				return mq.TxUnknown, nil
			}
			return mq.TxCommit, nil
		}})
		_, err := p.Prepare(t.Context(), msg("half"))
		require.NoError(t, err)
		require.Equal(t, []string{"half"}, bodies(b.Half(topic)))
		b.Advance(time.Hour)
		require.Equal(t, []time.Duration{6 * time.Second, 36 * time.Second, 66 * time.Second}, at)
		require.Empty(t, b.Half(topic))
		b.RequireSent(msg("half"))
	}
}

func TestAdvanceWorksInsideALocalTransaction(t *testing.T) {
	b := mqtest.New(t, nil)
	p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxRollback, nil }})
	state, err := p.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
		b.Advance(5 * time.Minute)
		return mq.TxCommit, nil
	}, msg("a"))
	require.NoError(t, err)
	require.Equal(t, mq.TxCommit, state)
}

func TestAdvanceFollowsARateLimit(t *testing.T) {
	b := mqtest.New(t, nil)
	for i := range 20 {
		send(t, b, msg(strconv.Itoa(i)))
	}
	r := push(t, b, &mq.PushOptions{RateLimit: 1}, nil)
	b.Advance(4500 * time.Millisecond)
	require.Len(t, r.calls(), 5)
}

func TestHandlerThatNeverReturnsFailsTheTest(t *testing.T) {
	var id mq.MessageID
	failure := failureOf(t, func(tb testing.TB) {
		b := mqtest.New(tb, &mqtest.Options{Timeout: time.Millisecond})
		id = send(tb, b, msg("stuck"))[0].ID
		started := make(chan struct{})
		push(tb, b, nil, func(ctx context.Context, d *mq.Delivery) error {
			close(started)
			return blockUntilCancelled(ctx, d)
		})
		<-started
		b.Advance(time.Hour)
	})
	require.Contains(t, failure, fmt.Sprintf(`a handler of group "billing", on message %s of topic "orders", attempt 1`, id))
	require.Contains(t, failure, `body "stuck"`)
}

func TestMessageThatKeepsComingBackFailsTheTest(t *testing.T) {
	again := func(context.Context, *mq.Delivery) error { return mq.Postpone(0) }
	for want, run := range map[string]func(testing.TB, *mqtest.Broker){
		"has not come to rest": func(tb testing.TB, b *mqtest.Broker) {
			push(tb, b, nil, again)
			b.WaitIdle()
		},
		"keeps coming back": func(_ testing.TB, b *mqtest.Broker) { b.Drain(group, topic, again) },
	} {
		require.Contains(t, failureOf(t, func(tb testing.TB) {
			b := mqtest.New(tb, &mqtest.Options{Timeout: time.Millisecond})
			send(tb, b, msg("a"))
			run(tb, b)
		}), want)
	}
}

func TestElapseReachesAHandlersTimeout(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, msg("slow"))
	push(t, b, nil, blockUntilCancelled)
	b.Elapse(15 * time.Minute)
	b.WaitIdle()
	require.Contains(t, b.Dump(), "retrying for 10s, attempt 1 failed with \"the handler timed out")
}

func TestElapseTimesOutOnlyTheHandlerThatIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, &mqtest.Options{Timeout: time.Millisecond})
		send(t, b, msg("blocked"), msg("quick"), mq.Message{Topic: topic, Body: []byte("later"), Delay: time.Minute})
		r := push(t, b, nil, func(ctx context.Context, d *mq.Delivery) error {
			if string(d.Body) == "blocked" && d.Attempt == 1 {
				return blockUntilCancelled(ctx, d)
			}
			time.Sleep(5 * time.Millisecond)
			return nil
		})
		b.Elapse(time.Hour)
		require.ElementsMatch(t, []string{"blocked#1", "quick#1", "later#1", "blocked#2"}, r.calls())
	})
}

func TestClockGoesOnPastAStuckHandlerWhoseMessageGroupWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, nil)
		send(t, b, ordered("stuck"), ordered("next"))
		release := make(chan struct{})
		r := push(t, b, nil, func(context.Context, *mq.Delivery) error {
			<-release
			return nil
		})
		b.Elapse(15 * time.Minute)
		b.Restart()
		b.Advance(time.Hour)
		require.Empty(t, drain(b))
		require.Equal(t, []string{"stuck#1"}, r.calls())

		close(release)
		synctest.Wait()
		require.Equal(t, []string{"stuck#1", "stuck#2", "next#1"}, r.calls())
	})
}

func TestElapseWaitsForAHandlerThatHeedsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, nil)
		send(t, b, ordered("slow"))
		r := push(t, b, nil, func(ctx context.Context, d *mq.Delivery) error {
			defer time.Sleep(5 * time.Millisecond)
			return blockUntilCancelled(ctx, d)
		})
		b.Elapse(15*time.Minute + 10*time.Second)
		require.Equal(t, []string{"slow#1", "slow#2"}, r.calls())
		require.NoError(t, b.Close())
		time.Sleep(time.Second)
	})
}

func TestElapseReachesACheckersTimeout(t *testing.T) {
	b := mqtest.New(t, nil)
	p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(ctx context.Context, _ mq.PendingTx) (mq.TxState, error) {
		<-ctx.Done()
		return mq.TxCommit, nil
	}})
	require.NoError(t, errOf(p.Prepare(t.Context(), msg("half"))))
	b.Elapse(6*time.Second + time.Minute)
	b.RequireSent(msg("half"))
}

func TestCheckerThatNeverReturnsFailsTheTestAlsoAfterARestart(t *testing.T) {
	require.Regexp(t, `the checker of TxGroup "shop", on transaction \w+`, failureOf(t, func(tb testing.TB) {
		b := mqtest.New(tb, &mqtest.Options{Timeout: time.Millisecond})
		p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(ctx context.Context, _ mq.PendingTx) (mq.TxState, error) {
			<-ctx.Done()
			return mq.TxUnknown, nil
		}})
		require.NoError(tb, errOf(p.Prepare(tb.Context(), msg("half"))))
		b.Elapse(6 * time.Second)
		b.Restart()
		b.WaitIdle()
	}))
}

func TestQuickHandlerHoldsOneMessageAtATime(t *testing.T) {
	b := mqtest.New(t, nil)
	for range 2000 {
		send(t, b, msg("a"))
	}
	var most int64
	push(t, b, &mq.PushOptions{Concurrency: 1}, func(ctx context.Context, d *mq.Delivery) error {
		if d.Offset%50 != 49 { // the others are quick enough to come in batches
			return nil
		}
		backlog, err := b.Backlog(ctx, group, topic)
		most = max(most, backlog.InFlight)
		return err
	})
	b.RequireConsumed(group, topic)
	require.EqualValues(t, 1, most)
}

func TestConsumerThatIsNeverRunHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, &mqtest.Options{Timeout: time.Millisecond})
		_, err := b.NewPushConsumer(t.Context(), group, everything, nil)
		require.NoError(t, err)
		send(t, b, msg("a"))
		b.Advance(time.Hour)
		require.Equal(t, 1, b.Drain(group, topic, fail))
	})
}

func TestReceiveWaitsInRealTime(t *testing.T) {
	b := mqtest.New(t, nil)
	c, err := b.NewSimpleConsumer(t.Context(), group, everything, nil)
	require.NoError(t, err)
	ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Wait: time.Millisecond})
	require.NoError(t, err)
	require.Empty(t, ds)
}

func TestRealTimeMovesByItselfAndByAdvance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, &mqtest.Options{RealTime: true})
		start := time.Now()
		send(t, b, mq.Message{Topic: topic, Delay: time.Second}, mq.Message{Topic: topic, Delay: time.Hour})
		c, err := b.NewSimpleConsumer(t.Context(), group, everything, nil)
		require.NoError(t, err)
		ds, err := c.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, c.Ack(t.Context(), ds...))
		require.Equal(t, time.Second, time.Since(start))

		b.Advance(time.Hour - time.Minute)
		_, err = c.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.InDelta(t, time.Minute, time.Since(start), float64(time.Second))
	})
}

func BenchmarkRetryLadder(b *testing.B) {
	for b.Loop() {
		broker := mqtest.New(b, nil)
		send(b, broker, msg("a"))
		push(b, broker, nil, fail)
		broker.Advance(5 * time.Hour)
		require.Len(b, broker.DeadLetters(group), 1)
		require.NoError(b, broker.Close())
	}
}

func BenchmarkCheckBack(b *testing.B) {
	commit := func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }
	for b.Loop() {
		broker := mqtest.New(b, nil)
		_, err := broker.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: commit}).Prepare(b.Context(), msg("a"))
		require.NoError(b, err)
		broker.Advance(time.Minute)
		require.Len(b, broker.Sent(topic), 1)
		require.NoError(b, broker.Close())
	}
}
