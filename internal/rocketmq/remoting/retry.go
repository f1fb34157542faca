package remoting

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// defaultRetries is what a client asks for unless its user has chosen.
const defaultRetries = 16

// maxAttempts is zero where the group's configuration decides.
func (r *request) maxAttempts() int {
	retries := r.intOr("maxReconsumeTimes", defaultRetries)
	if retries == defaultRetries || retries < 0 {
		return 0
	}
	return attemptsFor(retries)
}

func attemptsFor(retries int) int { return min(retries, math.MaxInt32-1) + 1 }

func (c *conn) sendBack(ctx context.Context, r *request) (command, error) {
	group, at, level := r.text("group"), position(r.int64("offset")), r.intOr("delayLevel", 0)
	back := backend.SendBack{Topic: retryTopic(group), MaxAttempts: r.maxAttempts(), Delay: mq.DelayLevel(level)}
	if at&inRetryTopic == 0 {
		back.Topic = r.text("originTopic")
	}
	if level < 0 {
		back.MaxAttempts = 1
	}
	if r.err != nil {
		return command{}, r.err
	}
	t, err := c.host.Topic(ctx, back.Topic)
	if err != nil {
		return command{}, err
	}
	back.QueueOffset = at.placeIn(t.Topic)
	return command{}, c.retry(ctx, group, back)
}

// firstRetryLevel is the delay level that clients ask for after a first failure.
const firstRetryLevel = 3

// sendBackCopy serves a send to a retry topic. An orderly consumer makes that when it gives up, and any other when a
// send-back has failed. The stored message stands in for the client's copy.
func (c *conn) sendBackCopy(ctx context.Context, r *request, group string, properties map[string]string) (command, error) {
	// Up to 5.0.0, an orderly consumer leaves its last attempt out of the count. The level tells in all versions.
	level := int(r.number(propDelayLevel, properties[propDelayLevel], 32))
	back := backend.SendBack{Attempts: max(r.intOr("reconsumeTimes", 0), level-firstRetryLevel+1), MaxAttempts: r.maxAttempts()}
	if r.err != nil {
		return command{}, r.err
	} else if properties[propID] == "" || properties[propRetryTopic] == "" {
		return command{}, errs.Invalid("a retry topic takes only a message that its group has received, with %s and %s", propID, propRetryTopic)
	}
	response := receipt(offsetID(c.storeHost, unplaced), 0, backend.Unplaced)
	m, err := c.findSentBack(ctx, group, properties[propRetryTopic], record.IDFor(properties[propID]))
	if errors.Is(err, errs.ErrNotFound) && back.Attempts > r.intOr("maxReconsumeTimes", defaultRetries) {
		return response, c.buryCopy(ctx, r, group, properties)
	} else if err != nil {
		return command{}, err
	}
	back.Topic, back.Queue, back.Offset = m.Topic, m.Queue, m.Offset
	return response, c.retry(ctx, group, back)
}

// findSentBack looks in the group's namespace first, since a client leaves that out of the topic's name.
func (c *conn) findSentBack(ctx context.Context, group, topic string, id record.ID) (m backend.Record, err error) {
	topics := []string{topic, retryTopic(group)}
	if namespace, _, ok := strings.Cut(group, "%"); ok && len(namespace)+1+len(topic) <= maxTopicName {
		topics = slices.Insert(topics, 0, namespace+"%"+topic)
	}
	for _, topic := range topics {
		m, err = c.host.FindByID(ctx, topic, id)
		if !errors.Is(err, errs.ErrNotFound) {
			break
		}
	}
	return m, err
}

// buryCopy makes a dead letter of the client's copy of a message that has been removed meanwhile. If that were refused, the
// client would keep the message for ever, and its queue behind it.
func (c *conn) buryCopy(ctx context.Context, r *request, group string, properties map[string]string) error {
	if _, err := c.host.GroupWithinReach(ctx, group); err != nil {
		return asMissingGroup(err)
	}
	messages, _, err := c.messagesOf(ctx, r, properties)
	if err != nil {
		return err
	}
	letter := backend.Outgoing{Topic: mq.DeadLetterTopic(group), Head: messages[0].Head, Body: messages[0].Body, Queue: backend.AnyQueue}
	return c.host.Send(ctx, []backend.Outgoing{letter}, make([]backend.Sent, 1))
}

func (c *conn) retry(ctx context.Context, group string, back backend.SendBack) error {
	consumer, err := c.consumerFor(ctx, consumerNeed{group: group, topic: back.Topic})
	if err != nil {
		return err
	} else if consumer.Broadcast {
		return errs.Invalid("a broadcast consumer has no retries")
	}
	back.Reason = "a RocketMQ client sent the message back"
	return c.host.SendBack(ctx, consumer.id, back)
}
