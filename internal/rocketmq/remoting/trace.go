package remoting

import (
	"context"
	"strings"

	"github.com/pocketmq/mq/mqtype"
)

// With enableMsgTrace, clients send records of what they do to a topic. Tools search that, but no group consumes it, so it
// would grow for ever.

const traceTopic, traceProducer = "RMQ_SYS_TRACE_TOPIC", "_INNER_TRACE_PRODUCER"

var traceTopicConfig = mqtype.TopicConfig{MaxAge: oldAge, MaxBytes: 256 << 20, WhenFull: mqtype.DropOldestWhenFull}

func (r *request) sendsTraces() bool {
	return r.Fields["topic"] == traceTopic || strings.Contains(r.Fields["producerGroup"], traceProducer)
}

// limitTraces gives limits to a topic that traces are about to create, and to the usual one if it has none. Any other
// may hold more than traces.
func (c *conn) limitTraces(ctx context.Context, topic string) error {
	if _, err := c.host.Route(ctx, topic); err != nil {
		return err
	}
	t, err := c.host.Topic(ctx, topic)
	if err == nil && topic == traceTopic && t.Config.MaxAge == 0 && t.Config.MaxBytes == 0 {
		_, err = c.host.DeclareTopic(ctx, topic, traceTopicConfig)
	} else if err != nil {
		err = c.ensureTopic(ctx, topic, traceTopicConfig)
	}
	return err
}
