package mq

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

var delayLevels = [...]time.Duration{
	0, time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute,
	6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

// DelayLevel returns one of RocketMQ's 18 delays, for [Message.Delay]: 1 s, 5 s, 10 s, 30 s, each minute
// from 1 to 10, 20 min, 30 min, 1 h and 2 h. A lower level is no delay, and a higher one is 2 h.
func DelayLevel(level int) time.Duration { return delayLevels[min(max(level, 0), len(delayLevels)-1)] }

// Recall removes a delayed message, which is then never delivered, and frees its DedupKey. It returns
// [ErrConflict] once the message is due or has been replaced, and [ErrNotFound] if the topic has no such message.
// Repeating a recall within 24 hours is harmless.
func (p *Producer) Recall(ctx context.Context, topic string, id MessageID) error {
	parsed, err := parseID(id)
	err = p.orClosed(err)
	if err == nil {
		err = p.broker.backend.Recall(ctx, topic, parsed)
	}
	return during("recall", err)
}

// Reschedule gives a delayed message a new time; one in the past is now. It fails as [Producer.Recall]
// does, and with [ErrConflict] if the message has been recalled.
func (p *Producer) Reschedule(ctx context.Context, topic string, id MessageID, at time.Time) error {
	parsed, err := parseID(id)
	err = p.orClosed(err)
	if err == nil {
		err = p.broker.backend.Reschedule(ctx, topic, parsed, backend.UnixNano(at))
	}
	return during("reschedule", err)
}
