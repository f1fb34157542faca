package mq

import (
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

// Position is a place in a topic. As the start of a subscription the zero value is [Earliest], except for a
// broadcast consumer, for which it is [Latest].
type Position struct{ plain backend.Position }

// Earliest is the oldest message that the topic still holds.
func Earliest() Position { return Position{backend.Position{Kind: backend.Earliest}} }

// Latest is the end of the topic: only messages that arrive later follow it.
func Latest() Position { return Position{backend.Position{Kind: backend.Latest}} }

// AtTime is the first message stored at or after t, or else the end.
func AtTime(t time.Time) Position {
	if t.IsZero() {
		return Position{backend.Position{Kind: backend.AtTime}}
	}
	return Position{backend.Position{Kind: backend.AtTime, Time: backend.UnixNano(t)}}
}

// AtOffset is one offset in one queue, from its FirstOffset to its NextOffset. As the start of a
// subscription, it leaves the other queues at their earliest message.
func AtOffset(queue int, offset int64) Position {
	return Position{backend.Position{Kind: backend.AtOffset, Queue: queue, Offset: offset}}
}

// String describes the position for people.
func (p Position) String() string {
	switch p.plain.Kind {
	case backend.Earliest:
		return "earliest"
	case backend.Latest:
		return "latest"
	case backend.AtTime:
		return time.Unix(0, p.plain.Time).UTC().Format(time.RFC3339Nano)
	case backend.AtOffset:
		return fmt.Sprintf("queue %d offset %d", p.plain.Queue, p.plain.Offset)
	}
	return "default"
}
