package remoting

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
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
		[]brokerData{c.broker()},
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
	topic := r.Fields["topic"]
	if _, err := c.host.Topic(ctx, topic); err != nil && strings.HasPrefix(topic, backend.RetryPrefix) {
		// It has gone with its group, which mqadmin deletes first. The name of an absent one counts as reserved.
		if errors.Is(err, errs.ErrInvalid) {
			return command{}, nil
		}
		return command{}, unlessMissing(err)
	}
	return command{}, unlessMissing(c.host.DeleteTopic(ctx, topic))
}

// listTopics has a retry topic for each group, even one that needs none, since mqadmin finds the groups by those.
func (c *conn) listTopics(ctx context.Context, _ *request) (command, error) {
	topics, topicsErr := c.host.Topics(ctx)
	groups, err := c.host.Groups(ctx)
	names := []string{}
	for _, t := range topics {
		names = append(names, t.Name)
	}
	for _, g := range groups {
		names = append(names, retryTopic(g.Name))
	}
	slices.Sort(names)
	return command{body: toJSON(map[string][]string{"topicList": slices.Compact(names)})}, cmp.Or(topicsErr, err)
}

type topicData struct {
	Name        string            `json:"topicName"`
	ReadQueues  int               `json:"readQueueNums"`
	WriteQueues int               `json:"writeQueueNums"`
	Perm        int               `json:"perm"`
	Attributes  map[string]string `json:"attributes"`
}

func topicDataOf(t backend.Topic) topicData {
	route := rocketmq.RouteOf(t)
	attributes := map[string]string{"message.type": strings.ToUpper(route.Type.String())}
	return topicData{t.Name, route.ReadQueues, route.WriteQueues, permBits[route.Perm], attributes}
}

func (c *conn) topicConfig(ctx context.Context, r *request) (command, error) {
	t, err := c.host.Topic(ctx, r.Fields["topic"])
	if err != nil {
		return command{}, err
	}
	return command{body: toJSON(topicDataOf(t))}, nil
}

func (c *conn) topicConfigs(ctx context.Context, _ *request) (command, error) {
	topics, err := c.host.Topics(ctx)
	table := map[string]topicData{}
	for _, t := range topics {
		table[t.Name] = topicDataOf(t)
	}
	return command{body: toJSON(map[string]map[string]topicData{"topicConfigTable": table})}, err
}
