package remoting

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

type brokerData struct {
	Cluster    string            `json:"cluster"`
	BrokerName string            `json:"brokerName"`
	Addresses  map[string]string `json:"brokerAddrs"`
}

func (c *conn) broker() brokerData {
	return brokerData{rocketmq.ClusterName, rocketmq.BrokerName, map[string]string{"0": c.address}}
}

func (c *conn) clusterInfo(context.Context, *request) (command, error) {
	return command{body: toJSON(struct {
		Brokers  map[string]brokerData `json:"brokerAddrTable"`
		Clusters map[string][]string   `json:"clusterAddrTable"`
	}{
		map[string]brokerData{rocketmq.BrokerName: c.broker()}, map[string][]string{rocketmq.ClusterName: {rocketmq.BrokerName}},
	})}, nil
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

// The broker counts messages, and mqadmin asks for rates. Those are measured over sampleTime, and then hold for ratesTime, so
// that a command which asks for each group does not wait for each. Both are real time.
const sampleTime, ratesTime = 250 * time.Millisecond, 5 * time.Second

type subscriptionName struct{ group, topic string }

// rates is messages a second. The zero key of each map has its total.
type rates struct {
	stored    map[string]float64
	delivered map[subscriptionName]float64
}

type rateSampler struct {
	mu    sync.Mutex
	last  rates
	until time.Time
}

func (s *rateSampler) get(ctx context.Context, host *rocketmq.Host) (rates, error) {
	s.mu.Lock()
	last, fresh := s.last, time.Now().Before(s.until)
	s.mu.Unlock()
	if fresh {
		return last, nil
	}
	before, err := host.Stats(ctx)
	if err != nil {
		return rates{}, err
	}
	began := time.Now()
	time.Sleep(sampleTime)
	after, err := host.Stats(ctx)
	if err != nil {
		return rates{}, err
	}
	last = ratesBetween(before, after, time.Since(began).Seconds())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last, s.until = last, time.Now().Add(ratesTime)
	return last, nil
}

func ratesBetween(before, after mqtype.Stats, seconds float64) rates {
	stored, delivered := map[string]int64{}, map[subscriptionName]int64{}
	for _, t := range before.Topics {
		stored[t.Name] = t.Stored
	}
	for _, t := range before.Traffic {
		delivered[subscriptionName{t.ConsumerGroup, t.Topic}] = t.Delivered
	}
	r := rates{map[string]float64{}, map[subscriptionName]float64{}}
	for _, t := range after.Topics {
		r.stored[t.Name] = float64(max(t.Stored-stored[t.Name], 0)) / seconds
		r.stored[""] += r.stored[t.Name]
	}
	for _, t := range after.Traffic {
		name := subscriptionName{t.ConsumerGroup, t.Topic}
		r.delivered[name] = float64(max(t.Delivered-delivered[name], 0)) / seconds
		r.delivered[subscriptionName{}] += r.delivered[name]
	}
	return r
}
