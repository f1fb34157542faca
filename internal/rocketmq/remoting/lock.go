package remoting

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
)

type messageQueue struct {
	Topic      string `json:"topic"`
	BrokerName string `json:"brokerName"`
	QueueID    int    `json:"queueId"`
}

func queueOf(topic string, queue int) messageQueue {
	return messageQueue{topic, rocketmq.BrokerName, queue}
}

// lock takes or releases the queue locks of an orderly consumer.
func (c *conn) lock(ctx context.Context, r *request) (command, error) {
	body, err := document[struct {
		ConsumerGroup, ClientID string
		MQSet                   []messageQueue
	}](r)
	switch {
	case err != nil:
		return command{}, err
	case body.ClientID == "":
		return command{}, errs.Invalid("the request has no clientId")
	case len(body.MQSet) > maxPulls:
		return command{}, tooMany("queues in one request", maxPulls)
	}
	queues := map[string][]int{}
	for _, q := range body.MQSet {
		queues[q.Topic] = append(queues[q.Topic], q.QueueID)
	}
	// A topic that fails does not cost the client its locks on the others.
	for topic, wanted := range queues {
		queues[topic] = nil
		consumer, failure := c.consumerFor(ctx, consumerNeed{group: body.ConsumerGroup, topic: topic, name: body.ClientID, create: true})
		if failure == nil {
			queues[topic], failure = c.host.Lock(ctx, consumer.id, topic, wanted, r.Code == reqUnlock)
			failure = consumer.failed(topic, failure)
		}
		if failure != nil {
			err = failure
		}
	}
	granted := []messageQueue{}
	for _, q := range body.MQSet {
		if slices.Contains(queues[q.Topic], q.QueueID) {
			granted = append(granted, q)
		}
	}
	if len(granted) == 0 && err != nil {
		return command{}, err
	}
	return command{body: toJSON(map[string][]messageQueue{"lockOKMQSet": granted})}, nil
}
