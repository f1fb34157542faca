package remoting

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// recallHandle has the layout that clients check: a version, topic, broker, time and ID. The time is not used.
func recallHandle(topic, id string) string {
	return base64.URLEncoding.EncodeToString([]byte(strings.Join([]string{"v1", topic, rocketmq.BrokerName, "0", id}, " ")))
}

func (c *conn) recall(ctx context.Context, r *request) (command, error) {
	topic, handle := r.text("topic"), r.text("recallHandle")
	text, err := base64.URLEncoding.DecodeString(handle)
	parts := strings.SplitN(string(text), " ", 5)
	if r.err != nil {
		return command{}, r.err
	} else if err != nil || len(parts) < 5 || parts[1] != topic {
		return command{}, errs.Invalid("%.64q is not a recall handle of topic %.127q", handle, topic)
	}
	if err := c.host.Recall(ctx, topic, record.IDFor(parts[4])); err != nil {
		return command{}, codedError{codeIllegalOperation, err}
	}
	return command{Fields: fields{"msgId": parts[4]}}, nil
}
