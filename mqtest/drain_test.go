package mqtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestDrainCountsOutcomesAsAPushConsumerDoes(t *testing.T) {
	handler := func(_ context.Context, d *mq.Delivery) error {
		switch string(d.Body) {
		case "fail":
			return errBoom
		case "panic":
			panic("boom")
		case "later":
			return mq.Postpone(10 * time.Second)
		case "dead":
			return mq.DeadLetter(errBoom)
		}
		d.Receipt = "" // the delivery is the handler's to change
		d.SendOnAck(mq.Message{Topic: "next"})
		return nil
	}
	b, r := mqtest.New(t, nil), &recorder{handler: handler}
	send(t, b, msg("ok"), msg("fail"), msg("panic"), msg("later"), msg("dead"))
	require.Equal(t, 5, b.Drain(group, topic, r.handle))
	require.Equal(t, []string{"dead"}, bodies(b.DeadLetters(group)))
	require.Len(t, b.Sent("next"), 1)
	require.Zero(t, b.Drain(group, topic, r.handle))

	b.Advance(10 * time.Second)
	require.Equal(t, 3, b.Drain(group, topic, r.handle))
	require.ElementsMatch(t, []string{"fail#2", "panic#2", "later#1"}, r.calls()[5:])
}

func TestDrainKeepsTheGroupsFilter(t *testing.T) {
	b := mqtest.New(t, nil)
	_, err := b.NewSimpleConsumer(t.Context(), group, mq.Subscription{Topic: topic, Filter: mq.Tags("paid")}, nil)
	require.NoError(t, err)
	send(t, b, msg("untagged"), mq.Message{Topic: topic, Tag: "paid", Body: []byte("paid")})
	require.Equal(t, []string{"paid#1"}, drain(b))
}

func TestDrainsHandlerMayMoveTheClockAndRestart(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, msg("a"))
	require.Equal(t, 1, b.Drain(group, topic, func(context.Context, *mq.Delivery) error {
		b.Advance(1000 * time.Hour)
		b.Restart()
		return nil
	}))
	b.RequireConsumed(group, topic)
}

func TestDrainFailsTheTestIfItsHandlerKeepsFeedingIt(t *testing.T) {
	require.Contains(t, failureOf(t, func(tb testing.TB) {
		b := mqtest.New(tb, &mqtest.Options{Timeout: time.Millisecond})
		send(tb, b, msg("a"))
		b.Drain(group, topic, func(_ context.Context, d *mq.Delivery) error {
			d.SendOnAck(msg("a"))
			return nil
		})
	}), "new ones keep coming")
}
