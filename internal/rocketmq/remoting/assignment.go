package remoting

import (
	"context"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// strategies are the ways to divide queues that RocketMQ's broker knows. Each returns a queue's owner, so that a group may
// mix members that ask with members that decide for themselves.
var strategies = map[string]func(queue, queues, members int) int{
	"AVG_BY_CIRCLE": func(queue, _, members int) int { return queue % members },
	"AVG": func(queue, queues, members int) int { // Each has a run of queues, and the longer runs come first.
		short, longRuns := queues/members, queues%members
		if queue < longRuns*(short+1) {
			return queue / (short + 1)
		}
		return (queue - longRuns) / short
	},
}

type assignment struct {
	Queue messageQueue `json:"messageQueue"`
	Mode  string       `json:"mode"`
}

// assign divides a topic's queues for a client that leaves that to the broker.
func (c *conn) assign(ctx context.Context, r *request) (command, error) {
	body, err := document[struct{ Topic, ConsumerGroup, ClientID, StrategyName string }](r)
	ownerOf := strategies[body.StrategyName]
	if err != nil {
		return command{}, err
	} else if ownerOf == nil {
		return command{}, errs.Invalid("strategy %.64q is not supported; use AVG or AVG_BY_CIRCLE, or let the client rebalance", body.StrategyName)
	}
	members, err := c.memberNames(ctx, body.ConsumerGroup)
	if err != nil {
		return command{}, err
	}
	var route rocketmq.Route
	if !isPopRetryTopic(body.Topic, body.ConsumerGroup, c.groups[body.ConsumerGroup].declared) {
		route, err = c.host.Route(ctx, body.Topic)
	}
	assigned, own := []assignment{}, slices.Index(members, body.ClientID)
	for queue := range route.ReadQueues {
		if own >= 0 && ownerOf(queue, route.ReadQueues, len(members)) == own {
			assigned = append(assigned, assignment{queueOf(body.Topic, queue), "PULL"})
		}
	}
	return command{body: toJSON(map[string][]assignment{"messageQueueAssignments": assigned})}, err
}

// isPopRetryTopic reports whether a name is that of the topic in which RocketMQ would keep what the group has failed, had it
// read one of its topics in pop mode. A client that is assigned queues subscribes to that too.
func isPopRetryTopic(name, group string, topics map[string]backend.Filter) bool {
	rest, ok := strings.CutPrefix(name, retryTopic(group))
	if !ok || !strings.HasPrefix(rest, "_") && !strings.HasPrefix(rest, "+") {
		return false
	}
	_, reads := topics[rest[1:]]
	return reads
}
