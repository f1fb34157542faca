package remoting

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
)

type brokerData struct {
	Cluster    string            `json:"cluster"`
	BrokerName string            `json:"brokerName"`
	Addresses  map[string]string `json:"brokerAddrs"`
}

func (c *conn) broker(name string) brokerData {
	return brokerData{rocketmq.ClusterName, name, map[string]string{"0": c.address}}
}

// clusterInfo has each broker that the client may find in a route.
func (c *conn) clusterInfo(_ context.Context, r *request) (command, error) {
	names := []string{rocketmq.BrokerName}
	if shards := c.host.ShardCount(); shards > 1 && r.seesBrokers() {
		for shard := range shards {
			names = append(names, rocketmq.ShardBroker(shard))
		}
	}
	brokers := map[string]brokerData{}
	for _, name := range names {
		brokers[name] = c.broker(name)
	}
	return command{body: toJSON(struct {
		Brokers  map[string]brokerData `json:"brokerAddrTable"`
		Clusters map[string][]string   `json:"clusterAddrTable"`
	}{brokers, map[string][]string{rocketmq.ClusterName: names}})}, nil
}

// brokerStatus has what clusterList shows. It marks what only RocketMQ has, for which that would show null or zero.
func (c *conn) brokerStatus(ctx context.Context, _ *request) (command, error) {
	rates, err := c.server.rates.get(ctx, c.host)
	in, out := fmt.Sprintf("%.2f", rates.stored[""]), fmt.Sprintf("%.2f", rates.delivered[subscriptionName{}])
	table := map[string]string{
		"brokerActive": "true", "brokerVersionDesc": "PocketMQ", "brokerVersion": decimal(version),
		"putTps": in, "getTransferredTps": out, "getTransferedTps": out, // Version 4 has the second spelling.
		"commitLogDiskRatio": "NaN", "pageCacheLockTimeMills": "N",
	}
	for _, pool := range []string{"send", "pull"} {
		table[pool+"ThreadPoolQueueSize"], table[pool+"ThreadPoolQueueHeadWaitTimeMills"] = "N", "N"
	}
	return command{body: toJSON(map[string]map[string]string{"table": table})}, err
}

type rateData struct {
	Rate float64 `json:"tps"`
}

// rate has what statsAll shows of a topic, or of a key such as "topic@group". The broker keeps no sums by the hour or day.
func (c *conn) rate(ctx context.Context, r *request) (command, error) {
	rates, err := c.server.rates.get(ctx, c.host)
	topic, group, _ := strings.Cut(r.text("statsKey"), "@")
	var now rateData
	switch name := r.text("statsName"); name {
	case "TOPIC_PUT_NUMS":
		now.Rate = rates.stored[topic]
	case "GROUP_GET_NUMS":
		now.Rate = rates.delivered[subscriptionName{group, topic}]
	default:
		err = errs.Invalid("the statistic %.64q is not supported", name)
	}
	return command{body: toJSON(map[string]rateData{"statsMinute": now, "statsHour": {}, "statsDay": {}})}, cmp.Or(r.err, err)
}

// deleteSetting has nothing to do, since the gateway keeps none of a name server's settings. Deleting a topic asks for it.
func (*conn) deleteSetting(context.Context, *request) (command, error) { return command{}, nil }
