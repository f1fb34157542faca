package remoting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

// queueTable is the members of a JSON object whose keys are queues. Only the parser of Java's clients reads such keys.
type queueTable []byte

func addRow[T any](t queueTable, topic string, queue int, value T) queueTable {
	if len(t) > 0 {
		t = append(t, ',')
	}
	return fmt.Appendf(t, "%s:%s", toJSON(queueOf(topic, queue)), toJSON(value))
}

type queueStats struct {
	First    int64 `json:"minOffset"`
	End      int64 `json:"maxOffset"`
	StoredAt int64 `json:"lastUpdateTimestamp"`
}

// topicStats has the queues of all brokers, since the request names none. It leaves out a shard that is down.
func (c *conn) topicStats(ctx context.Context, r *request) (command, error) {
	t, err := c.host.Topic(ctx, r.Fields["topic"])
	if err != nil {
		return command{}, err
	}
	var table queueTable
	for _, q := range t.Queues {
		if isDown(q) {
			continue
		}
		storedAt, err := c.storeTime(ctx, t.Name, q.ID, q.NextOffset-1)
		if err != nil {
			return command{}, err
		}
		table = addRow(table, t.Name, q.ID, queueStats{q.FirstOffset, q.NextOffset, storedAt})
	}
	rates, err := c.server.rates.get(ctx, c.host)
	share := rates.stored[t.Name] / float64(len(r.brokersIn(rocketmq.RouteOf(t)))) // A client asks each, and adds them up.
	return command{body: fmt.Appendf(nil, `{"offsetTable":{%s},"topicPutTps":%.2f}`, table, share)}, err
}

type queueProgress struct {
	End       int64 `json:"brokerOffset"`
	Committed int64 `json:"consumerOffset"`
	Pulled    int64 `json:"pullOffset"` // is not known for each queue
	StoredAt  int64 `json:"lastTimestamp"`
}

// progress describes a group's subscriptions, or the one to a topic.
func (c *conn) progress(ctx context.Context, r *request) (command, error) {
	g, err := c.group(ctx, r.Fields["consumerGroup"])
	if err != nil {
		return command{}, err
	}
	rates, err := c.server.rates.get(ctx, c.host)
	var table queueTable
	var rate float64
	for _, sub := range g.Subscriptions {
		if only := r.Fields["topic"]; err == nil && (only == "" || only == sub.Topic) {
			table, err = c.addProgress(ctx, table, g.Name, sub.Topic)
			rate += rates.delivered[subscriptionName{g.Name, sub.Topic}]
		}
	}
	return command{body: fmt.Appendf(nil, `{"offsetTable":{%s},"consumeTps":%.2f}`, table, rate)}, err
}

func (c *conn) addProgress(ctx context.Context, table queueTable, group, topic string) (queueTable, error) {
	offsets, err := c.host.Offsets(ctx, group, topic)
	if err != nil {
		return nil, err
	}
	t, err := c.host.Topic(ctx, topic) // It is asked second, so that no queue ends before its offset.
	if err != nil {
		return nil, err
	}
	for _, q := range t.Queues {
		var committed int64
		if i := slices.IndexFunc(offsets, func(o backend.QueueOffset) bool { return o.Queue == q.ID }); i >= 0 {
			committed = offsets[i].Offset
		}
		storedAt, err := c.storeTime(ctx, topic, q.ID, committed-1)
		if err != nil {
			return nil, err
		}
		table = addRow(table, topic, q.ID, queueProgress{q.NextOffset, committed, committed, storedAt})
	}
	return table, nil
}

// positionAt returns the position of a client's time, which checkNotFuture has accepted. To mqadmin, -1 is the end.
func (c *conn) positionAt(millis int64) backend.Position {
	now, _ := c.host.Clock.Read()
	switch at := int64(toDuration(millis, time.Millisecond)); {
	case millis == -1 || at > now:
		return backend.Position{Kind: backend.Latest}
	case at == 0:
		return backend.Position{Kind: backend.Earliest}
	default:
		return backend.Position{Kind: backend.AtTime, Time: at}
	}
}

// reset moves a group, whether or not it has consumers, and answers with its offsets. Without force, it moves no queue forward.
func (c *conn) reset(ctx context.Context, r *request) (command, error) {
	group, topic, millis := r.text("group"), r.text("topic"), r.int64("timestamp")
	queue, offset := r.intOr("queueId", -1), r.int64Or("offset", -1)
	if r.err != nil {
		return command{}, r.err
	}
	err := c.checkNotFuture(topic, millis)
	switch {
	case err != nil:
	case queue >= 0 && offset >= 0:
		err = c.host.ResetOffset(ctx, group, topic, backend.Position{Kind: backend.AtOffset, Queue: queue, Offset: offset})
	case queue >= 0:
		err = errs.Invalid("a reset of one queue needs an offset")
	case r.Fields["isForce"] == "false":
		err = c.rewind(ctx, group, topic, c.positionAt(millis))
	default:
		err = c.host.ResetOffset(ctx, group, topic, c.positionAt(millis))
	}
	if errors.Is(err, errs.ErrNotFound) {
		return command{}, codedError{codeNoSubscription, err}
	} else if err != nil {
		return command{}, err
	}
	offsets, err := c.host.Offsets(ctx, group, topic)
	if errors.Is(err, errors.ErrUnsupported) { // An older broker has made the reset, but cannot tell its result.
		err = nil
	}
	var table queueTable
	for _, o := range offsets {
		table = addRow(table, topic, o.Queue, o.Offset)
	}
	return command{body: fmt.Appendf(nil, `{"offsetTable":{%s}}`, table)}, err
}

// rewind resets those of a group's queues that have passed a position.
func (c *conn) rewind(ctx context.Context, group, topic string, to backend.Position) error {
	offsets, err := c.host.Offsets(ctx, group, topic)
	if err != nil {
		return err
	} else if err := c.checkSkipsNothing(ctx, group, topic, to); err != nil {
		return err
	}
	for _, o := range offsets {
		before := backend.Position{Kind: backend.AtOffset, Queue: o.Queue, Offset: o.Offset}
		m, found, err := c.first(ctx, topic, backend.Query{From: to, Before: before})
		if found {
			err = c.host.ResetOffset(ctx, group, topic, backend.Position{Kind: backend.AtOffset, Queue: m.Queue, Offset: m.Offset})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkSkipsNothing is for a group that shares single messages, which may have unfinished ones before its offsets.
func (c *conn) checkSkipsNothing(ctx context.Context, group, topic string, to backend.Position) error {
	stats, err := c.host.Stats(ctx)
	sharesMessages := slices.ContainsFunc(stats.Subscriptions, func(s mqtype.SubscriptionStats) bool {
		return s.ConsumerGroup == group && s.Topic == topic && !s.Pull && !s.Broadcast
	})
	if err != nil || !sharesMessages || to.Kind != backend.AtTime {
		return err
	}
	now, _ := c.host.Clock.Read()
	backlog, err := c.host.Backlog(ctx, group, topic)
	if err == nil && now-int64(backlog.OldestAge) < to.Time {
		return errs.Invalid("group %.255q has unfinished messages from before that time; name an earlier one, or force the reset to skip them", group)
	}
	return err
}
