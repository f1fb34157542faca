package remoting

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/errs"
)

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
	// A queue or topic that fails does not cost the client its locks on the others.
	queues, ids := map[string][]int{}, map[messageQueue]int{}
	for _, q := range body.MQSet {
		id, failure := c.find(ctx, q)
		if failure != nil {
			err = failure
			continue
		}
		queues[q.Topic], ids[q] = append(queues[q.Topic], id), id
	}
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
		if id, found := ids[q]; found && slices.Contains(queues[q.Topic], id) {
			granted = append(granted, q)
		}
	}
	if len(granted) == 0 && err != nil {
		return command{}, err
	}
	return command{body: toJSON(map[string][]messageQueue{"lockOKMQSet": granted})}, nil
}
