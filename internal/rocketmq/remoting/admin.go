package remoting

import (
	"context"
	"errors"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

// The bits of a topic's permission.
const permWrite, permRead = 2, 4

var permBits = map[mqtype.Perm]int{mqtype.ReadWrite: permRead | permWrite, mqtype.ReadOnly: permRead, mqtype.WriteOnly: permWrite}

var topicTypes = map[string]mqtype.TopicType{
	"MIXED": mqtype.Mixed, "NORMAL": mqtype.Normal, "FIFO": mqtype.FIFO, "DELAY": mqtype.Delay, "TRANSACTION": mqtype.Transaction,
	"PRIORITY": mqtype.Priority,
}

type queueData struct {
	BrokerName  string `json:"brokerName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        int    `json:"perm"`
}

type brokerData struct {
	Cluster    string            `json:"cluster"`
	BrokerName string            `json:"brokerName"`
	Addresses  map[string]string `json:"brokerAddrs"`
}

func (c *conn) route(ctx context.Context, r *request) (command, error) {
	route, err := c.host.Route(ctx, r.Fields["topic"])
	if errors.Is(err, errs.ErrInvalid) {
		err = codedError{codeNoTopic, err}
	}
	return command{body: toJSON(struct {
		Queues  []queueData  `json:"queueDatas"`
		Brokers []brokerData `json:"brokerDatas"`
	}{
		[]queueData{{rocketmq.BrokerName, route.ReadQueues, route.WriteQueues, permBits[route.Perm]}},
		[]brokerData{{rocketmq.ClusterName, rocketmq.BrokerName, map[string]string{"0": c.address}}},
	})}, err
}

// createTopic also updates one. Queues are read for as long as they have messages, so only the count for writing
// matters.
func (c *conn) createTopic(ctx context.Context, r *request) (command, error) {
	topic, perm := r.text("topic"), r.intOr("perm", permRead|permWrite)
	cfg := mqtype.TopicConfig{Queues: r.int("writeQueueNums")}
	for p, bits := range permBits {
		if bits == perm&(permRead|permWrite) {
			cfg.Perm = p
		}
	}
	for attribute := range strings.SplitSeq(r.Fields["attributes"], ",") {
		if name, ok := strings.CutPrefix(attribute, "+message.type="); ok {
			cfg.Type = topicTypes[name]
			if cfg.Type == 0 {
				return command{}, errs.Invalid("message type %.32q is not supported", name)
			}
		}
	}
	if r.err != nil {
		return command{}, r.err
	} else if cfg.Perm == 0 {
		return command{}, errs.Invalid("perm %d allows neither reading nor writing", perm)
	}
	_, err := c.host.DeclareTopic(ctx, topic, cfg)
	return command{}, err
}

// deleteTopic is asked twice, as broker and as name server.
func (c *conn) deleteTopic(ctx context.Context, r *request) (command, error) {
	err := c.host.DeleteTopic(ctx, r.Fields["topic"])
	if errors.Is(err, errs.ErrNotFound) {
		err = nil
	}
	return command{}, err
}

func (c *conn) listTopics(ctx context.Context, _ *request) (command, error) {
	topics, err := c.host.Topics(ctx)
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return command{body: toJSON(map[string][]string{"topicList": names})}, err
}

type groupData struct {
	Name        string `json:"groupName"`
	Retries     int    `json:"retryMaxTimes"`
	RetryQueues int    `json:"retryQueueNums"`
	Consume     bool   `json:"consumeEnable"`
	Broadcast   bool   `json:"consumeBroadcastEnable"`
	Notify      bool   `json:"notifyConsumerIdsChangedEnable"`
}

func (c *conn) listGroups(ctx context.Context, _ *request) (command, error) {
	groups, err := c.host.Groups(ctx)
	table := map[string]groupData{}
	for _, g := range groups {
		table[g.Name] = groupData{Name: g.Name, Retries: g.Config.MaxAttempts - 1, RetryQueues: 1, Consume: true, Broadcast: true, Notify: true}
	}
	return command{body: toJSON(map[string]map[string]groupData{"subscriptionGroupTable": table})}, err
}
