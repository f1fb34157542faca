package remoting

import (
	"context"
	"errors"
	"math"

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
	return min(retries, math.MaxInt32-1) + 1
}

func (c *conn) sendBack(ctx context.Context, r *request) (command, error) {
	group, at, level := r.text("group"), position(r.int64("offset")), r.intOr("delayLevel", 0)
	back := backend.SendBack{Topic: retryTopic(group), QueueOffset: at.place(), MaxAttempts: r.maxAttempts(), Delay: mq.DelayLevel(level)}
	if at&inRetryTopic == 0 {
		back.Topic = r.text("originTopic")
	}
	if level < 0 {
		back.MaxAttempts = 1
	}
	if r.err != nil {
		return command{}, r.err
	}
	return command{}, c.retry(ctx, group, back)
}

// sendBackCopy serves a send to a retry topic, which is what a client tries when a send-back has failed. The stored
// message stands in for the client's copy.
func (c *conn) sendBackCopy(ctx context.Context, r *request, group string, properties map[string]string) (command, error) {
	back := backend.SendBack{Attempts: r.intOr("reconsumeTimes", 0), MaxAttempts: r.maxAttempts()}
	if r.err != nil {
		return command{}, r.err
	} else if properties[propID] == "" || properties[propRetryTopic] == "" {
		return command{}, errs.Invalid("a retry topic takes only a message that its group has received, with %s and %s", propID, propRetryTopic)
	}
	id := record.IDFor(properties[propID])
	m, err := c.host.FindByID(ctx, properties[propRetryTopic], id)
	if errors.Is(err, errs.ErrNotFound) {
		m, err = c.host.FindByID(ctx, retryTopic(group), id)
	}
	if err != nil {
		return command{}, err
	}
	back.Topic, back.Queue, back.Offset = m.Topic, m.Queue, m.Offset
	return receipt(offsetID(c.storeHost, unplaced), 0, backend.Unplaced), c.retry(ctx, group, back)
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
