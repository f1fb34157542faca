package mqtest_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestSendFaultsHappenOnceInOrderAndOnTheirTopic(t *testing.T) {
	b := mqtest.New(t, nil)
	p := b.NewProducer(nil)
	b.FailSend(topic, nil)
	b.LoseSendReply(topic)
	b.FailSend(topic, mq.ErrFull)
	send(t, b, mq.Message{Topic: "other"})
	for i, want := range []error{mq.ErrUnavailable, mq.ErrOutcomeUnknown, mq.ErrFull, nil} {
		require.ErrorIs(t, errOf(p.Send(t.Context(), msg(strconv.Itoa(i)))), want)
	}
	require.Equal(t, []string{"1", "3"}, bodies(b.Sent(topic)))

	b.FailSend("", errBoom)
	require.ErrorIs(t, errOf(p.Send(t.Context(), mq.Message{Topic: "other"})), errBoom)
}

func TestCheckerSettlesATransactionWhoseReplyWasLost(t *testing.T) {
	b := mqtest.New(t, nil)
	p := transacting(b, mq.TxCommit)
	b.FailSend(topic, nil)
	b.LoseSendReply(topic)
	require.ErrorIs(t, errOf(p.Prepare(t.Context(), msg("failed"))), mq.ErrUnavailable)
	require.ErrorIs(t, errOf(p.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
		t.Error("the local transaction ran")
		return mq.TxRollback, nil
	}, msg("lost"))), mq.ErrOutcomeUnknown)
	require.Equal(t, []string{"lost"}, bodies(b.Half(topic)))
	b.Advance(time.Minute)
	require.Equal(t, []string{"lost"}, bodies(b.Sent(topic)))
}

// consumers has each way to consume all that is ready.
var consumers = map[string]func(*testing.T, *mqtest.Broker) []string{
	"drain": func(_ *testing.T, b *mqtest.Broker) []string { return drain(b) },
	"push": func(t *testing.T, b *mqtest.Broker) []string {
		r := push(t, b, nil, nil)
		b.WaitIdle()
		return r.calls()
	},
	"simple": func(t *testing.T, b *mqtest.Broker) (seen []string) {
		for c := simple(t, b); ; b.Advance(30 * time.Second) {
			ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Wait: -1})
			require.NoError(t, err)
			if len(ds) == 0 {
				return seen
			}
			seen = append(seen, fmt.Sprintf("%s#%d", ds[0].Body, ds[0].Attempt))
			require.NoError(t, c.Ack(t.Context(), ds...))
		}
	},
}

func TestAckFaultsRepeatAMessageInItsPlace(t *testing.T) {
	for name, consume := range consumers {
		t.Run(name, func(t *testing.T) {
			b := mqtest.New(t, nil)
			send(t, b, ordered("a"), ordered("b"))
			b.LoseAck("another")
			b.DuplicateDelivery(group)
			b.LoseAck("")
			require.Equal(t, []string{"a#1", "a#1", "a#2", "b#1"}, consume(t, b))
		})
	}
}

func TestLostAckLeavesASimpleLeaseInForce(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, msg("a"))
	c := simple(t, b)
	b.LoseAck(group)
	require.NoError(t, c.Ack(t.Context(), receiveOne(t, c)))
	b.Advance(30*time.Second - 1)
	require.Empty(t, drain(b))
	b.Advance(1)
	require.Equal(t, []string{"a#2"}, drain(b))
}

func TestRepeatingADuplicatedAckIsHarmless(t *testing.T) {
	b := mqtest.New(t, &mqtest.Options{Chaos: 1})
	send(t, b, msg("a"))
	c := simple(t, b)
	d := receiveOne(t, c)
	require.NoError(t, c.Ack(t.Context(), d))
	require.NoError(t, c.Ack(t.Context(), d))
	require.Equal(t, []string{"a#1"}, drain(b))
}

func TestChaosLetsAWholeMessageGroupBeAckedAtOnce(t *testing.T) {
	b := mqtest.New(t, &mqtest.Options{Chaos: 1})
	send(t, b, ordered("a"), ordered("b"), ordered("c"))
	c := simple(t, b)
	ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 3, PerGroup: 3})
	require.NoError(t, err)
	require.NoError(t, c.Ack(t.Context(), ds...))
	require.Equal(t, []string{"a#1", "b#1", "c#1"}, drain(b))
}

func TestExpireLeasesMakesAReceiptStale(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, msg("a"))
	c := simple(t, b)
	d := receiveOne(t, c)
	require.Equal(t, 1, b.ExpireLeases(group))
	require.ErrorIs(t, c.Ack(t.Context(), d), mq.ErrStaleReceipt)
	require.Equal(t, []string{"a#2"}, drain(b))
	require.Zero(t, b.ExpireLeases(group))
}

func TestHandlerThatHasLostItsLeaseIsStillWaitedFor(t *testing.T) {
	for want, lose := range map[string]func(*mqtest.Broker){
		"a#2": func(b *mqtest.Broker) { b.ExpireLeases(group) },
		"a#1": (*mqtest.Broker).Restart,
	} {
		var r *recorder
		entered := make(chan struct{})
		failure := failureOf(t, func(tb testing.TB) {
			b := mqtest.New(tb, &mqtest.Options{Timeout: time.Millisecond})
			send(tb, b, msg("a"))
			first := make(chan bool, 1)
			first <- true
			close(first)
			r = push(tb, b, nil, func(ctx context.Context, d *mq.Delivery) error {
				blocks := <-first
				entered <- struct{}{}
				if blocks {
					return blockUntilCancelled(ctx, d)
				}
				return nil
			})
			<-entered
			lose(b)
			<-entered
			b.WaitIdle()
		})
		require.Regexp(t, `a handler of group "billing", on message \w+ of topic "orders", attempt 1`, failure)
		require.Equal(t, []string{"a#1", want}, r.calls())
	}
}

func TestChaosShowsAHandlerThatIsNotIdempotentAndRepeatsBySeed(t *testing.T) {
	const n = 200
	run := func(consumer string, chaos float64, seed uint64) []string {
		b := mqtest.New(t, &mqtest.Options{Chaos: chaos, Seed: seed})
		for i := range n {
			send(t, b, msg(strconv.Itoa(i)))
		}
		return slices.Sorted(slices.Values(consumers[consumer](t, b)))
	}
	calm, wild := run("push", 0, 1), run("push", 0.25, 1)
	require.Len(t, calm, n)
	require.InDelta(t, 1.25*n, len(wild), 0.1*n, "a handler that counts is wrong")
	require.Equal(t, calm, slices.Compact(slices.Clone(wild)), "one that keeps a set is right")
	for consumer := range consumers {
		require.Equal(t, wild, run(consumer, 0.25, 1), consumer)
	}
	require.NotEqual(t, wild, run("push", 0.25, 2))
	require.Len(t, run("push", 1, 1), 2*n)
}

func TestSeedDecidesTheIDs(t *testing.T) {
	id := func(seed uint64) mq.MessageID {
		return send(t, mqtest.New(t, &mqtest.Options{Seed: seed}), msg("a"))[0].ID
	}
	require.Equal(t, id(1), id(1))
	require.NotEqual(t, id(1), id(2))
}

func TestFailedTestWithChaosLogsItsSeed(t *testing.T) {
	failed := &failedTest{}
	t.Run("", func(t *testing.T) {
		failed.TB = t
		mqtest.New(failed, &mqtest.Options{Chaos: 0.5, Seed: 42})
	})
	require.Contains(t, failed.log, "set Options.Seed to 42")
}

type failedTest struct {
	testing.TB
	log string
}

func (*failedTest) Failed() bool                      { return true }
func (f *failedTest) Logf(format string, args ...any) { f.log += fmt.Sprintf(format, args...) }
