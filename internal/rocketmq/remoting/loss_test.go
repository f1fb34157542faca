package remoting_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestClientThatOnlyPullsLeavesMessagesForTheFirstGroup(t *testing.T) {
	for _, afterBroadcast := range []bool{false, true} {
		b, dial := start(t, nil)
		p := dial()
		if afterBroadcast {
			p.expect(0, 34, nil, edited("one", "CLUSTERING", "BROADCASTING"))
			p.expect(0, 35, ofOrders, "")
		}
		for i, body := range []string{"a", "b", "c"} {
			p.expect(0, 10, toOrders, body)
			p.expect(0, 11, pullFrom(i).with(fields{"sysFlag": "4", "subscription": "*"}), "")
			b.Advance(30 * 24 * time.Hour)
			p.expect(0, 35, ofOrders, "")
			b.Advance(30 * 24 * time.Hour)
		}
		require.Equal(t, "0", p.offset(31, ofOrders))
		require.Equal(t, []string{"a", "b", "c"}, bodiesIn(p.join("one").expect(0, 11, pullFrom(0), "").body))
	}
}

func TestMqadminSubscribesToNothingThatItPrints(t *testing.T) {
	b, dial := start(t, nil)
	p := dial()
	p.expect(0, 10, with("TAGS", "paid"), "a")
	p.expect(0, 34, nil, `{"clientID":"one","consumerDataSet":[{"groupName":"TOOLS_CONSUMER","consumeType":"CONSUME_ACTIVELY","messageModel":"CLUSTERING"}]}`)
	tools := fields{"consumerGroup": "TOOLS_CONSUMER"}
	require.Equal(t, []string{"a"}, bodiesIn(p.expect(0, 11, litePull.with(tools), "").body))
	p.expect(0, 35, tools, "")
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	require.Empty(t, stats.Subscriptions)
}

func TestResetWithoutForceSkipsNoUnfinishedMessage(t *testing.T) {
	b, dial := start(t, nil)
	p := dial()
	p.expect(0, 10, toOrders, "unfinished")
	b.Advance(time.Hour)
	p.expect(0, 320, toOrders, batchEntry("b", "")+batchEntry("c", ""))
	c, err := b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(t, err)
	got, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 3})
	require.NoError(t, err)
	require.NoError(t, c.Ack(t.Context(), got[1]))
	require.NoError(t, c.Ack(t.Context(), got[2]))

	reset := fields{"group": "billing", "topic": "orders", "isForce": "false", "timestamp": millis(b.Now())}
	require.Contains(t, p.expect(1, 222, reset, "").Remark, "unfinished messages")
	require.NoError(t, c.Ack(t.Context(), got[0]))
	require.Contains(t, p.expect(0, 222, reset, "").body, queueZero+"1,")
}

// withoutOffsets is a broker of the last release.
type withoutOffsets struct{ backend.Backend }

func (withoutOffsets) Offsets(context.Context, string, string) ([]backend.QueueOffset, error) {
	return nil, errors.ErrUnsupported
}

func TestResetOnAnOlderBrokerIsNotReportedAsFailed(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		s.host.Backend = withoutOffsets{s.host.Backend}
		p := s.member("one")
		p.expect(0, 10, toOrders, "a")
		p.expect(0, 222, fields{"group": "billing", "topic": "orders", "isForce": "true", "timestamp": "-1"}, "")
		require.Equal(t, "1", p.offset(14, ofOrders))
	})
}

func TestQueueLockThatCannotBeStoredIsNotGranted(t *testing.T) {
	store := &fillableStore{Store: memstore.New()}
	inBubbleOn(t, store, &mq.Options{Logger: slog.New(slog.DiscardHandler)}, func(t *testing.T, s piped) {
		p := s.member("one")
		store.full.Store(true)
		p.post(frame{Code: 41, body: `{"consumerGroup":"billing","clientId":"one","mqSet":[{"topic":"orders","queueId":1}]}`})
		require.NotContains(t, p.response().body, "orders")
	})
}
