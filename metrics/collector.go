package metrics

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// CollectorOptions configures a collector.
type CollectorOptions struct {
	// Cluster and NodeID are the labels cluster and node_id of every series. Brokers that share a registry
	// must differ in one of them. The defaults are "pocketmq" and "broker".
	Cluster, NodeID string
	// Timeout is how long a scrape waits for the broker. The default is 5 s, and a negative value means
	// no limit.
	Timeout time.Duration
	// Logger hears why a scrape has found the broker down. The default is [slog.Default].
	Logger *slog.Logger
}

// NewCollector returns a collector that calls [mq.Broker.Stats] and [mq.Broker.ScheduleStats] at each scrape. If the broker
// is nil or closed, has failed or does not answer in time, its only series is pocketmq_up, at 0, and the scrape succeeds.
func NewCollector(b *mq.Broker, opts *CollectorOptions) prometheus.Collector {
	o := *cmp.Or(opts, &CollectorOptions{})
	o.Cluster, o.NodeID = cmp.Or(o.Cluster, "pocketmq"), cmp.Or(o.NodeID, "broker")
	o.Timeout, o.Logger = cmp.Or(o.Timeout, 5*time.Second), cmp.Or(o.Logger, slog.Default())
	node := prometheus.Labels{"cluster": o.Cluster, "node_type": "broker", "node_id": o.NodeID}
	ofTopic := prometheus.Labels{"cluster": o.Cluster, "node_type": "broker", "node_id": o.NodeID, "is_system": "false"}
	c := &collector{broker: b, opts: o, asking: make(chan struct{}, 1), descs: map[string]*prometheus.Desc{}}
	declare(c, upSeries, node)
	declare(c, brokerSeries, node)
	declare(c, memberSeries, node, "member")
	declare(c, shardSeries, node, "shard")
	declare(c, scheduleSeries, node, "schedule", "topic")
	declare(c, topicSeries, ofTopic, "topic")
	declare(c, backlogSeries, ofTopic, "topic", "consumer_group")
	declare(c, trafficSeries, ofTopic, "topic", "consumer_group")
	declare(c, prioritySeries, ofTopic, "topic", "consumer_group", "priority")
	return c
}

type collector struct {
	broker *mq.Broker
	opts   CollectorOptions
	asking chan struct{}               // holds a token while a call of Stats runs
	descs  map[string]*prometheus.Desc // by the name of the series
	steady steadyCounters              // belongs to whoever has put the token into asking
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	answer, err := c.ask()
	stats, missing := answer.stats, operator.MissingShards(answer.stats)
	to := sink{c.descs, out, len(missing) > 0}
	emit(to, upSeries, err == nil)
	if err != nil {
		c.opts.Logger.Warn("a scrape has found the broker down", "node_id", c.opts.NodeID, "error", err)
		return
	}
	emit(to, brokerSeries, &stats)
	for _, m := range stats.Cluster.Members {
		holds, leads := operator.Duties(stats.Cluster, m.ID)
		emit(to, memberSeries, member{m, &stats, holds, leads}, m.ID)
	}
	for _, s := range stats.Cluster.Shards {
		emit(to, shardSeries, shard{s, slices.Contains(missing, s.ID)}, strconv.Itoa(s.ID))
	}
	for _, s := range answer.schedules {
		emit(to, scheduleSeries, &s, strings.ToValidUTF8(s.Name, "?"), s.Topic)
	}
	verdicts := map[string]mq.VerdictStats{}
	for _, v := range stats.Verdicts {
		verdicts[v.Topic] = v
	}
	for _, t := range stats.Topics {
		emit(to, topicSeries, topic{t, verdicts[t.Name]}, t.Name)
	}
	type groupTopic struct{ group, topic string } // Each broadcast consumer has a subscription of its own.
	for of, b := range operator.LoadBy(stats, func(s mq.SubscriptionStats) groupTopic { return groupTopic{s.ConsumerGroup, s.Topic} }) {
		emit(to, backlogSeries, b, of.topic, of.group)
	}
	byPriority := map[groupTopic][]int64{} // Broadcast consumers share their group's.
	for _, s := range stats.Subscriptions {
		byPriority[groupTopic{s.ConsumerGroup, s.Topic}] = s.DeliveredByPriority
	}
	for of, counts := range byPriority {
		for priority, n := range counts {
			emit(to, prioritySeries, n, of.topic, of.group, strconv.Itoa(priority))
		}
	}
	for _, t := range stats.Traffic {
		emit(to, trafficSeries, t, t.Topic, t.ConsumerGroup)
	}
}

// answer is what a scrape learns from the broker.
type answer struct {
	stats     mq.Stats
	schedules []mq.ScheduleStats
}

// read does without the schedules while a shard is missing, since listing them would wait for it.
func (c *collector) read(ctx context.Context, a *answer) (err error) {
	a.stats, err = c.broker.Stats(ctx)
	if err != nil || len(operator.MissingShards(a.stats)) > 0 {
		return err
	}
	if operator.Sharded(a.stats) {
		c.steady = c.steady.raise(&a.stats)
	}
	a.schedules, err = c.broker.ScheduleStats(ctx)
	if errors.Is(err, errors.ErrUnsupported) { // A server of an older release has no schedules.
		return nil
	}
	return err
}

// ask keeps to the timeout even if the broker is stuck on its disk, where no context reaches it. Then
// one call stays behind, however many scrapes follow.
func (c *collector) ask() (answer, error) {
	if c.broker == nil {
		return answer{}, errors.New("the broker is nil")
	}
	ctx := context.Background()
	if c.opts.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.opts.Timeout)
		defer cancel()
	}
	select {
	case c.asking <- struct{}{}:
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	var a answer
	answered := make(chan error, 1)
	go func() {
		err := c.read(ctx, &a)
		<-c.asking
		answered <- err
	}()
	select {
	case err := <-answered:
		return a, err
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

func declare[Row any](c *collector, table []series[Row], fixed prometheus.Labels, labels ...string) {
	for _, s := range table {
		c.descs[s.name] = prometheus.NewDesc(s.name, s.help, labels, fixed)
	}
}

// sink takes the series of one scrape.
type sink struct {
	descs map[string]*prometheus.Desc
	out   chan<- prometheus.Metric
	// partial leaves counters out, since one that lacks a shard would seem to have started again.
	partial bool
}

func emit[Row any](to sink, table []series[Row], row Row, labels ...string) {
	for _, s := range table {
		value := s.value(row)
		if value == absent || to.partial && s.kind == counter {
			continue
		}
		m, err := prometheus.NewConstMetric(to.descs[s.name], s.kind, float64(value), labels...)
		if err != nil {
			m = prometheus.NewInvalidMetric(to.descs[s.name], err)
		}
		to.out <- m
	}
}
