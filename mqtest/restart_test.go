package mqtest_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestRestartKeepsAPushConsumerWithItsRetriesAndSubscriptions(t *testing.T) {
	b := mqtest.New(t, nil)
	c, err := b.NewPushConsumer(t.Context(), group, everything, nil)
	require.NoError(t, err)
	require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "other", Filter: mq.Tags("paid")}))
	r := &recorder{handler: fail}
	go func() { _ = c.Run(t.Context(), r.handle) }()
	send(t, b, msg("a"), mq.Message{Topic: "other", Body: []byte("filtered")},
		mq.Message{Topic: "other", Tag: "paid", Body: []byte("b"), Delay: 5 * time.Second})
	b.WaitIdle()
	b.Restart()
	b.Advance(10 * time.Second)
	require.Equal(t, []string{"a#1", "b#1", "a#2"}, r.calls())
}

func TestRestartStartsABroadcastConsumerAnew(t *testing.T) {
	b := mqtest.New(t, nil)
	r := push(t, b, &mq.PushOptions{Broadcast: true}, fail)
	send(t, b, msg("before"))
	b.WaitIdle()
	b.Restart()
	send(t, b, msg("after"))
	b.Advance(10 * time.Second)
	require.Equal(t, []string{"before#1", "after#1", "after#2"}, r.calls())
}

func TestRestartKeepsASimpleConsumersReceiptAndItsWaitingReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, nil)
		send(t, b, ordered("a"), ordered("b"))
		c := simple(t, b)
		held, next := receiveOne(t, c), make(chan []*mq.Delivery)
		go func() {
			ds, err := c.Receive(t.Context(), nil)
			assert.NoError(t, err)
			next <- ds
		}()
		synctest.Wait()
		b.Restart()
		require.NoError(t, c.Ack(t.Context(), held))
		require.Equal(t, "b", string((<-next)[0].Body))
	})
}

func TestRestartTakesAPullConsumerBackToItsLastCommit(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, ordered("a"), ordered("b"))
	c, err := b.NewPullConsumer(t.Context(), group, everything, nil)
	require.NoError(t, err)
	rs, err := c.Poll(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, c.Commit(t.Context(), rs[0]))
	b.Restart()
	rs, err = c.Poll(t.Context(), &mq.PollOptions{Wait: -1})
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, bodies(rs))
	require.NoError(t, c.CommitPolled(t.Context()))
	b.RequireConsumed(group, topic)
}

func TestRestartKeepsAProducerItsTransactionsAndItsChecker(t *testing.T) {
	b := mqtest.New(t, nil)
	p := transacting(b, mq.TxCommit)
	tx, err := p.Prepare(t.Context(), msg("by hand"))
	require.NoError(t, err)
	require.NoError(t, errOf(p.Prepare(t.Context(), msg("checked"))))
	b.Restart()
	require.NoError(t, tx.Commit(t.Context()))
	b.Advance(time.Minute)
	require.NoError(t, errOf(p.Send(t.Context(), msg("plain"))))
	require.Equal(t, []string{"by hand", "checked", "plain"}, bodies(b.Sent(topic)))
}

func TestRestartBringsNothingBack(t *testing.T) {
	b := mqtest.New(t, nil)
	closed, orphan := simple(t, b), simple(t, b)
	require.NoError(t, closed.Close())
	require.NoError(t, b.DeleteTopic(t.Context(), topic))
	b.Restart()
	require.ErrorIs(t, errOf(b.Topic(t.Context(), topic)), mq.ErrNotFound)
	require.ErrorIs(t, errOf(closed.Receive(t.Context(), nil)), mq.ErrClosed)
	require.ErrorIs(t, errOf(orphan.Receive(t.Context(), nil)), mq.ErrNotFound)

	require.NoError(t, orphan.Subscribe(t.Context(), everything))
	send(t, b, msg("a"))
	receiveOne(t, orphan)
}

func TestRestartLeavesASubscriptionToThoseWhoMadeItAnew(t *testing.T) {
	for name, end := range map[string]func(*mqtest.Broker) error{
		"group":        func(b *mqtest.Broker) error { return b.DeleteConsumerGroup(t.Context(), group) },
		"subscription": func(b *mqtest.Broker) error { return b.Unsubscribe(t.Context(), group, topic) },
	} {
		b := mqtest.New(t, nil)
		orphan := simple(t, b)
		require.NoError(t, end(b), name)
		require.NoError(t, errOf(b.NewSimpleConsumer(t.Context(), group, mq.Subscription{Topic: topic, Filter: mq.Tags("paid")}, nil)), name)
		b.Restart()
		require.ErrorIs(t, errOf(orphan.Receive(t.Context(), &mq.ReceiveOptions{Wait: -1})), mq.ErrNotFound, name)
	}
}

func TestRestartKeepsAConsumerWaitingForItsDeletedTopic(t *testing.T) {
	b := mqtest.New(t, nil)
	c := simple(t, b)
	require.NoError(t, b.DeleteTopic(t.Context(), topic))
	b.Restart()
	send(t, b, msg("a"))
	require.Equal(t, "a", string(receiveOne(t, c).Body))
}

func TestRestartsAmidTrafficLoseNothing(t *testing.T) {
	b := mqtest.New(t, nil)
	r, p := push(t, b, nil, nil), b.NewProducer(nil)
	var want []string
	var senders sync.WaitGroup
	for i := range 300 {
		m := msg(strconv.Itoa(i))
		want = append(want, string(m.Body)+"#1")
		senders.Go(func() {
			err := mq.ErrOutcomeUnknown
			for errors.Is(err, mq.ErrOutcomeUnknown) {
				_, err = p.Send(context.Background(), m)
			}
			assert.NoError(t, err)
		})
		if i%10 == 0 {
			b.Restart()
		}
	}
	senders.Wait()
	b.RequireConsumed(group, topic)
	require.ElementsMatch(t, want, slices.Compact(slices.Sorted(slices.Values(r.calls()))))
	require.NoError(t, b.Err())
}
