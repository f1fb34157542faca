package remoting

import (
	"fmt"
	"hash/crc32"
	"net/netip"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/mqtype"
)

// position stands in for RocketMQ's offset in the commit log. From its lowest bit, it has a message's queue, the low bits
// of its offset, a hash of its topic's name, and two flags.
type position int64

const (
	queueBits, offsetBits, topicBits = 10, 34, 17

	// unplaced is the position of any delayed or half message.
	unplaced position = 1 << 61
	// inRetryTopic is needed because a client names a retried message by the topic that it first came from.
	inRetryTopic position = 1 << 62
)

func lowBits(n int64, bits int) int64 { return n & (1<<bits - 1) }

func topicHash(topic string) int64 {
	return lowBits(int64(crc32.ChecksumIEEE([]byte(topic))), topicBits)
}

func positionOf(topic string, queue int, offset int64) position {
	if offset == backend.Unplaced {
		return unplaced
	}
	return position(topicHash(topic)<<(offsetBits+queueBits) | lowBits(offset, offsetBits)<<queueBits | int64(queue))
}

// mayBeIn is true of the message's topic, and by chance of one other in 131,072.
func (p position) mayBeIn(topic string) bool {
	return p&unplaced == 0 && lowBits(int64(p)>>(offsetBits+queueBits), topicBits) == topicHash(topic)
}

// placeIn returns the last place in a topic that has this position.
func (p position) placeIn(t mqtype.Topic) backend.QueueOffset {
	at := backend.QueueOffset{Queue: int(lowBits(int64(p), queueBits)), Offset: lowBits(int64(p)>>queueBits, offsetBits)}
	for _, q := range t.Queues {
		if since := q.NextOffset - 1 - at.Offset; q.ID == at.Queue && since > 0 {
			at.Offset += since - lowBits(since, offsetBits)
		}
	}
	return at
}

// offsetID is the ID that RocketMQ's broker gives a message, and that clients take apart.
func offsetID(store netip.AddrPort, at position) string {
	return fmt.Sprintf("%X", be.AppendUint64(appendHost(nil, store), uint64(at)))
}
