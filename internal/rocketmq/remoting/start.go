package remoting

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

// A heartbeat says where a new group is to start. Any other value than these two means the earliest message.
const (
	fromEnd  = "CONSUME_FROM_LAST_OFFSET"
	fromTime = "CONSUME_FROM_TIMESTAMP"
)

const (
	// oldAge is how long RocketMQ keeps a message.
	oldAge = 72 * time.Hour
	// startTimeWait is how long, in real time, a client has to say the time at which its new subscription starts.
	startTimeWait = time.Minute
)

// startFor returns the start of a subscription that the client is about to use, and whether it has yet to name a time.
func (c *conn) startFor(ctx context.Context, m *membership, topic string) (start backend.Position, awaitsTime bool, err error) {
	_, declared := m.declared[topic]
	if !declared || m.spec.Broadcast || topic == retryTopic(m.spec.Group) || m.from != fromEnd && m.from != fromTime {
		return start, false, nil
	}
	_, err = c.host.Subscription(ctx, m.spec.Group, topic)
	if !errors.Is(err, errs.ErrNotFound) {
		return start, false, err
	} else if m.from == fromTime {
		return start, true, nil
	}
	skip, err := c.hasHistory(ctx, topic)
	if skip {
		start.Kind = backend.Latest
		c.host.Logger.Info("a new group starts at the end of a topic with old messages, as its client has asked", "group", m.spec.Group, "topic", topic)
	}
	return start, false, err
}

// hasHistory reports whether a new group that asks for the end is to skip a topic's messages. That is the clients' default,
// and RocketMQ too heeds it only in a topic with old messages. Those that wait for a first group are never skipped.
func (c *conn) hasHistory(ctx context.Context, topic string) (bool, error) {
	t, err := c.host.Topic(ctx, topic)
	if errors.Is(err, errs.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	groups, err := c.host.Subscribers(ctx, topic)
	keepsAll := t.Config.MaxAge == 0 && t.Config.WhenFull != mqtype.DropOldestWhenFull
	if err != nil || len(groups) == 0 && keepsAll {
		return false, err
	}
	if slices.ContainsFunc(t.Queues, func(q mqtype.Queue) bool { return q.FirstOffset > 0 }) {
		return true, nil
	}
	now, _ := c.host.Clock.Read()
	_, found, err := c.first(ctx, topic, backend.Query{Before: backend.Position{Kind: backend.AtTime, Time: now - int64(oldAge)}})
	return found, err
}

// pendingStart is a new subscription whose client has yet to name the time from which it reads. The heartbeat lacks that,
// but a client that is told of no committed offset asks for the offset of its time.
type pendingStart struct {
	until time.Time
	asked bool
}

var errNoOffset = codedError{codeNotFound, errors.New("the group is new, and has no offset yet")}

// askForStart reports whether to tell the client that a queue, in which nothing has been consumed, has no offset.
func (m *membership) askForStart(topic string, s backend.ReadResult) bool {
	start := m.pendingStarts[topic]
	if start == nil || time.Now().After(start.until) || s.Committed > s.First {
		delete(m.pendingStarts, topic)
		return false
	}
	start.asked = true
	return true
}

// startAt moves the new subscriptions to a topic, whose client has been asked for their start, to a time.
func (c *conn) startAt(ctx context.Context, topic string, millis int64) error {
	for group, m := range c.groups {
		if start := m.pendingStarts[topic]; start != nil && start.asked && time.Now().Before(start.until) {
			if err := c.host.ResetOffset(ctx, group, topic, c.positionAt(millis)); err != nil {
				return err
			}
			delete(m.pendingStarts, topic)
		}
	}
	return nil
}
