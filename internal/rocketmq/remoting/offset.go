package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/mqtype"
)

func offsetResponse(offset int64) command { return command{Fields: fields{"offset": decimal(offset)}} }

// offsetsOf returns a queue's offsets, without any message.
func (c *conn) offsetsOf(ctx context.Context, r *consumer, q queueName) (backend.ReadResult, error) {
	s, err := c.host.Read(ctx, r.id, backend.ReadRequest{Topic: q.topic, QueueOffset: backend.QueueOffset{Queue: q.queue}})
	return s, r.failed(q.topic, err)
}

// queryOffset answers that there is none only to learn a start time, since other clients would then skip what was sent
// before they started.
func (c *conn) queryOffset(ctx context.Context, r *request) (command, error) {
	group := r.text("consumerGroup")
	q, err := c.namedQueue(ctx, r)
	if err != nil {
		return command{}, err
	}
	if m := c.groups[group]; m != nil && m.isProvisional() {
		if _, err := c.host.Subscription(ctx, group, q.topic); errors.Is(err, errs.ErrNotFound) {
			return c.firstOffset(ctx, r)
		}
	}
	consumer, err := c.consumerFor(ctx, consumerNeed{group: group, topic: q.topic})
	if errors.Is(err, errNoSubscription) {
		return c.firstOffset(ctx, r)
	} else if err != nil {
		return command{}, err
	}
	s, err := c.offsetsOf(ctx, consumer, q)
	if err == nil && c.groups[group].askForStart(q.topic, s) {
		return command{}, errNoOffset
	}
	return offsetResponse(s.Committed), err
}

func (c *conn) commitOffset(ctx context.Context, r *request) (command, error) {
	group, offset := r.text("consumerGroup"), r.int64("commitOffset")
	q, err := c.namedQueue(ctx, r)
	if err != nil {
		return command{}, err
	}
	consumer, err := c.consumerFor(ctx, consumerNeed{group: group, topic: q.topic, create: true})
	if err != nil {
		return command{}, err
	}
	// A push consumer that has lost a queue may still report an old offset.
	err = c.host.SetOffset(ctx, consumer.id, q.topic, backend.QueueOffset{Queue: q.queue, Offset: offset}, consumer.Manual)
	return command{}, consumer.failed(q.topic, err)
}

// bounds describes a queue. That of a topic which first use would create is empty.
func (c *conn) bounds(ctx context.Context, r *request) (mqtype.Queue, error) {
	q, err := c.namedQueue(ctx, r)
	if err != nil {
		return mqtype.Queue{}, err
	}
	route, err := c.host.Route(ctx, q.topic)
	if err != nil {
		return mqtype.Queue{}, err
	} else if q.queue < 0 || q.queue >= route.ReadQueues {
		return mqtype.Queue{}, errs.Invalid("topic %q has no queue %d; it has %d queues", q.topic, q.queue, route.ReadQueues)
	}
	t, err := c.host.Topic(ctx, q.topic)
	for _, queue := range t.Queues {
		if queue.ID == q.queue && isDown(queue) {
			return mqtype.Queue{}, fmt.Errorf("shard %d, which has the queue, is %w", queue.Shard, errs.ErrUnavailable)
		} else if queue.ID == q.queue {
			return queue, nil
		}
	}
	return mqtype.Queue{ID: q.queue}, unlessMissing(err)
}

// isDown reports whether a queue's shard has no quorum, so that its offsets are not known.
func isDown(q mqtype.Queue) bool { return q.NextOffset < 0 }

func (c *conn) firstOffset(ctx context.Context, r *request) (command, error) {
	queue, err := c.bounds(ctx, r)
	return offsetResponse(queue.FirstOffset), err
}

// endOffset is where a broadcast consumer begins. It asks only after its Start has returned, so it is told where
// the queue ended when it subscribed.
func (c *conn) endOffset(ctx context.Context, r *request) (command, error) {
	queue, err := c.bounds(ctx, r)
	if err != nil {
		return command{}, err
	}
	q := queueName{r.text("topic"), queue.ID}
	for _, m := range c.groups {
		if _, reads := m.consumer.filter(q.topic); reads && m.spec.Broadcast && !m.spec.Manual && !m.consumer.hasPulled(q) {
			s, err := c.offsetsOf(ctx, m.consumer, q)
			return offsetResponse(s.Committed), err
		}
	}
	return offsetResponse(queue.NextOffset), nil
}

// clientLead is how far a client's "now" may be ahead of the broker's.
const clientLead = 2 * time.Minute

// checkNotFuture refuses a time for which the answer would be the queue's end, since a client that commits that drops
// its group's backlog. A broadcast consumer has no backlog to drop.
func (c *conn) checkNotFuture(topic string, millis int64) error {
	for _, m := range c.groups {
		if _, reads := m.consumer.filter(topic); reads && m.spec.Broadcast && !m.isProvisional() {
			return nil
		}
	}
	at := time.Unix(0, int64(toDuration(millis, time.Millisecond)))
	wall, _ := c.host.Clock.Read()
	now := time.Unix(0, max(wall, time.Now().UnixNano())) // A client may go by a test's clock or by its own.
	if at.Sub(now) > clientLead {
		return errs.Invalid("the time %s is in the future, since it is %s now; to skip the whole backlog, ask for the queue's last offset",
			at.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return nil
}

// offsetByTime finds the first message stored at or after a time, or else the end.
func (c *conn) offsetByTime(ctx context.Context, r *request) (command, error) {
	topic, millis := r.text("topic"), r.int64("timestamp")
	queue, err := c.bounds(ctx, r)
	if err := cmp.Or(c.checkNotFuture(topic, millis), err); err != nil {
		return command{}, err
	}
	if err := c.startAt(ctx, topic, max(millis, 0)); err != nil || queue.FirstOffset == queue.NextOffset {
		return offsetResponse(queue.NextOffset), err
	}
	from := backend.Position{Kind: backend.AtTime, Time: int64(toDuration(millis, time.Millisecond))}
	m, found, err := c.first(ctx, topic, backend.Query{From: from, Queues: []int{queue.ID}})
	if !found {
		return offsetResponse(queue.NextOffset), err
	}
	return offsetResponse(m.Offset), nil
}
