package remoting

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

// A reply may come through another gateway than its request. So it is stored in a topic, from which the connection of the
// client that has asked takes it, as a broadcast consumer.

const (
	replyTopic = rocketmq.ClusterName + "_REPLY_TOPIC"
	replyGroup = rocketmq.ClusterName + "_REPLY_GROUP"
	// replyBatch is how many replies a connection takes at once.
	replyBatch = 32
)

var replyTopicConfig = mqtype.TopicConfig{Queues: 1, MaxAge: time.Minute}

// replyListener passes replies on to one client.
type replyListener struct {
	client string
	life   context.Context
	end    context.CancelFunc
}

// prepareReply turns a client's send of a reply into an ordinary one.
func (c *conn) prepareReply(ctx context.Context, r *request, properties map[string]string) error {
	if properties[propReplyTo] == "" {
		return errs.Invalid("a reply needs the property %s of its request", propReplyTo)
	}
	r.Fields["topic"], r.Fields["queueId"] = replyTopic, ""
	return c.ensureTopic(ctx, replyTopic, replyTopicConfig)
}

// listenForReplies precedes the sending of a request, unless that is another client's, and is only being forwarded.
func (c *conn) listenForReplies(ctx context.Context, client string) error {
	if l := c.replies; client != cmp.Or(c.client.ID, client) || l != nil && l.client == client && l.life.Err() == nil {
		return nil
	} else if l != nil {
		l.end()
	}
	if err := c.ensureTopic(ctx, replyTopic, replyTopicConfig); err != nil {
		return err
	}
	if _, err := c.host.DeclareGroup(ctx, replyGroup, mqtype.ConsumerGroupConfig{Order: mqtype.OrderNone}); err != nil {
		return err
	}
	spec := backend.ConsumerSpec{Group: replyGroup, Name: client, Kind: backend.Push, Broadcast: true, Foreign: true}
	own := backend.Filter{Expr: propReplyTo + " = " + sqlString(client), SQL: true}
	id, err := c.host.OpenConsumer(ctx, spec, backend.Subscription{Topic: replyTopic, Filter: own})
	if err != nil {
		return err
	}
	life, end := context.WithCancel(c.life)
	c.replies = &replyListener{client, life, end}
	c.tasks.Go(func() {
		c.passReplies(life, id)
		end()
		_ = c.host.CloseConsumer(id) // Nobody else waits for its replies.
	})
	return nil
}

func sqlString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (c *conn) passReplies(ctx context.Context, id backend.ConsumerID) {
	account := c.host.Budget.Open(answerWeight)
	defer account.Release()
	var done []backend.Outcome
	for {
		leases, err := c.host.Next(quota.With(ctx, account), id, done, make([]backend.Lease, 0, replyBatch))
		if err != nil {
			return
		}
		done = nil
		for _, l := range leases {
			if c.notify(reqPushReply, c.replyFields(&l.Record), l.Payload.Body()) != nil {
				return
			}
			done = append(done, backend.Outcome{Receipt: l.Receipt, Outcome: delivery.Outcome{Verdict: delivery.Ack}})
		}
		account.Release()
	}
}

// replyFields has all that Java's client insists on, whether or not it uses it.
func (c *conn) replyFields(m *backend.Record) fields {
	from, storedAt := m.Payload.Client(), toMillis(m.StoredAt)
	return fields{
		"producerGroup": replyGroup, "topic": m.Topic, "defaultTopic": m.Topic, "defaultTopicQueueNums": "1", "queueId": decimal(m.Queue),
		"sysFlag": "0", "flag": decimal(int(from.Flag)), "properties": string(propertiesOf(m)), "reconsumeTimes": "0",
		"bornTimestamp": decimal(cmp.Or(from.BornAt, storedAt)), "bornHost": parseHost(from.Host).String(),
		"storeTimestamp": decimal(storedAt), "storeHost": c.storeHost.String(),
	}
}

// ensureTopic leaves a topic that exists as it is.
func (c *conn) ensureTopic(ctx context.Context, topic string, cfg mqtype.TopicConfig) error {
	_, err := c.host.Topic(ctx, topic)
	if errors.Is(err, errs.ErrNotFound) {
		_, err = c.host.DeclareTopic(ctx, topic, cfg)
	}
	return err
}
