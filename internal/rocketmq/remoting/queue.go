package remoting

import (
	"context"
	"fmt"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// messageQueue is a queue as clients name it.
type messageQueue struct {
	Topic      string `json:"topic"`
	BrokerName string `json:"brokerName"`
	QueueID    int    `json:"queueId"`
}

// queueName is a queue as the broker names it.
type queueName struct {
	topic string
	queue int
}

// The versions of Java's client that matter, as its requests number them.
const java495, java500, java510 = 403, 413, 433

func (r *request) language() string { return strings.Trim(string(r.Language), `"`) }

// seesBrokers reports whether the client is known to name the broker of each queue. Any other is shown one broker.
func (r *request) seesBrokers() bool {
	return r.language() == "JAVA" && (r.Version >= java495 && r.Version < java500 || r.Version >= java510)
}

// brokersIn returns those that the route's list of queues has for the client.
func (r *request) brokersIn(route rocketmq.Route) []rocketmq.Broker {
	if r.seesBrokers() {
		return route.Brokers
	}
	return []rocketmq.Broker{{Name: rocketmq.BrokerName, Queues: route.WriteQueues}}
}

// queueOf returns a queue as consumers know it.
func queueOf(topic string, queue int) messageQueue {
	return messageQueue{topic, rocketmq.BrokerName, queue}
}

// namedQueue returns the queue that a request's fields name, or the first fault in any that have been read.
func (c *conn) namedQueue(ctx context.Context, r *request) (queueName, error) {
	q := messageQueue{r.text("topic"), r.Fields["bname"], r.int("queueId")}
	if r.err != nil {
		return queueName{}, r.err
	}
	queue, err := c.find(ctx, q)
	return queueName{q.Topic, queue}, err
}

// find returns the topic's ID for a client's queue.
func (c *conn) find(ctx context.Context, q messageQueue) (int, error) {
	if !rocketmq.IsShardBroker(q.BrokerName) {
		return q.QueueID, nil
	}
	for _, fresh := range []bool{false, true} {
		p, err := c.host.Placement(ctx, q.Topic, fresh)
		if queue, ok := p.Find(q.BrokerName, q.QueueID); ok || err != nil {
			return queue, err
		}
	}
	return 0, fmt.Errorf("queue %d of topic %.127q was %w on broker %.64q", q.QueueID, q.Topic, errs.ErrNotFound, q.BrokerName)
}
