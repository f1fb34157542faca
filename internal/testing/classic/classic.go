// Package classic does to a broker what a RocketMQ 4 client would, for tests that need no gateway.
package classic

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
)

// FailFirst has a group fail and pass the first message of a topic's queue 0, whose copy then waits in the retry topic.
func FailFirst(tb testing.TB, b *mq.Broker, group, topic string) {
	tb.Helper()
	ctx, be := tb.Context(), bridge.Get[mq.Broker, mq.Options]().PartsOf(b).Backend
	spec := backend.ConsumerSpec{Group: group, Name: "classic", Kind: backend.QueueConsumer, Foreign: true}
	id, err := be.OpenConsumer(ctx, spec, backend.Subscription{Topic: backend.RetryPrefix + group})
	require.NoError(tb, err)
	require.NoError(tb, be.Subscribe(ctx, id, backend.Subscription{Topic: topic}))
	require.NoError(tb, be.SendBack(ctx, id, backend.SendBack{Topic: topic}))
	require.NoError(tb, be.SetOffset(ctx, id, topic, backend.QueueOffset{Offset: 1}, false))
	require.NoError(tb, be.CloseConsumer(id))
}
