package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/mqtype"
)

func TestPositionNamesAMessageAtAnyOffset(t *testing.T) {
	const queue, wrap = topiclog.MaxQueues - 1, 1 << offsetBits
	for _, offset := range []int64{0, wrap - 1, wrap, 5*wrap + 7} {
		for _, behind := range []int64{1, 1000, wrap} {
			at := positionOf("orders", queue, offset) | inRetryTopic
			require.True(t, at.mayBeIn("orders"))
			require.False(t, at.mayBeIn("refunds"))
			topic := mqtype.Topic{Queues: []mqtype.Queue{{ID: 0, NextOffset: 9 * wrap}, {ID: queue, NextOffset: offset + behind}}}
			require.Equal(t, backend.QueueOffset{Queue: queue, Offset: offset}, at.placeIn(topic))
		}
	}
}
