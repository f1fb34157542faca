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

type routeData struct {
	Queues  []queueData  `json:"queueDatas"`
	Brokers []brokerData `json:"brokerDatas"`
	// SendTo replaces Queues for the producers that read it.
	SendTo string `json:"orderTopicConf,omitempty"`
}

func (c *conn) route(ctx context.Context, r *request) (command, error) {
	route, err := c.host.Route(ctx, r.Fields["topic"])
	if errors.Is(err, errs.ErrInvalid) {
		return command{}, codedError{codeNoTopic, err}
	} else if err != nil {
		return command{}, err
	}
	var d routeData
	brokers := r.brokersIn(route)
	for _, b := range brokers {
		d.Queues = append(d.Queues, queueData{b.Name, 0, b.Queues, permBits[route.Perm]})
	}
	d.Queues[0].ReadQueues = route.ReadQueues
	// This list keeps the brokers in the order of the topic's queues, so that a key gets the same queue from all producers.
	// All versions of the Go client look alike, but those that name no broker, up to 2.1.2, also pass over it.
	if len(route.Brokers) > 1 && (r.seesBrokers() || r.language() == "GO") {
		brokers, d.SendTo = route.Brokers, sendList(route.Brokers)
	}
	for _, b := range brokers {
		d.Brokers = append(d.Brokers, c.broker(b.Name))
	}
	return command{body: toJSON(d)}, nil
}

func sendList(brokers []rocketmq.Broker) string {
	var items []string
	for _, b := range brokers {
		items = append(items, b.Name+":"+decimal(b.Queues))
	}
	return strings.Join(items, ";")
}

// createTopic also updates one. Queues are read for as long as they have messages, so only the count for writing
// matters. It is that of each shard.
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
	if c.host.ShardCount() > 1 {
		// To change only the permission, mqadmin repeats the first count in its route, which need not be that of each shard.
		t, err := c.host.Topic(ctx, topic)
		if c.host.IsShardDown(err) {
			return command{}, err
		} else if err == nil && cfg.Perm != t.Config.Perm && cfg.Queues == r.brokersIn(rocketmq.RouteOf(t))[0].Queues {
			cfg.Queues = t.Config.Queues
		}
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
	if len(t.Route.Shards) > 1 { // An update takes the count of each shard.
		route.ReadQueues, route.WriteQueues = t.Config.Queues, t.Config.Queues
	}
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
