package metrics

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pocketmq/mq"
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

// NewCollector returns a collector that calls [mq.Broker.Stats] at each scrape. If the broker is nil or closed,
// has failed or does not answer in time, its only series is pocketmq_up, at 0, and the scrape succeeds.
func NewCollector(b *mq.Broker, opts *CollectorOptions) prometheus.Collector {
	o := *cmp.Or(opts, &CollectorOptions{})
	o.Cluster, o.NodeID = cmp.Or(o.Cluster, "pocketmq"), cmp.Or(o.NodeID, "broker")
	o.Timeout, o.Logger = cmp.Or(o.Timeout, 5*time.Second), cmp.Or(o.Logger, slog.Default())
	node := prometheus.Labels{"cluster": o.Cluster, "node_type": "broker", "node_id": o.NodeID}
	ofTopic := prometheus.Labels{"cluster": o.Cluster, "node_type": "broker", "node_id": o.NodeID, "is_system": "false"}
	return &collector{
		broker: b, opts: o, asking: make(chan struct{}, 1),
		up:       newTable(upSeries, node),
		whole:    newTable(brokerSeries, node),
		disk:     newTable(diskSeries, node),
		cluster:  newTable(clusterSeries, node),
		roles:    newTable(roleSeries, node, "member"),
		contact:  newTable(contactSeries, node, "member"),
		lags:     newTable(lagSeries, node, "member"),
		topics:   newTable(topicSeries, ofTopic, "topic"),
		backlogs: newTable(backlogSeries, ofTopic, "topic", "consumer_group"),
		traffic:  newTable(trafficSeries, ofTopic, "topic", "consumer_group"),
	}
}

type collector struct {
	broker *mq.Broker
	opts   CollectorOptions
	asking chan struct{} // holds a token while a call of Stats runs

	up       table[bool]
	whole    table[*mq.Stats]
	disk     table[int64]
	cluster  table[mq.ClusterStats]
	roles    table[role]
	contact  table[mq.MemberStats]
	lags     table[mq.MemberStats]
	topics   table[topic]
	backlogs table[*backlog]
	traffic  table[mq.TrafficStats]
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, descs := range [][]*prometheus.Desc{
		c.up.descs, c.whole.descs, c.disk.descs, c.cluster.descs, c.roles.descs, c.contact.descs, c.lags.descs,
		c.topics.descs, c.backlogs.descs, c.traffic.descs,
	} {
		for _, d := range descs {
			out <- d
		}
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats, err := c.ask()
	c.up.emit(out, err == nil)
	if err != nil {
		c.opts.Logger.Warn("a scrape has found the broker down", "node_id", c.opts.NodeID, "error", err)
		return
	}
	c.whole.emit(out, &stats)
	if stats.FreeDiskBytes >= 0 {
		c.disk.emit(out, stats.FreeDiskBytes)
	}
	if stats.Cluster.Node != "" {
		c.collectCluster(out, stats.Cluster)
	}
	verdicts := map[string]mq.VerdictStats{}
	for _, v := range stats.Verdicts {
		verdicts[v.Topic] = v
	}
	for _, t := range stats.Topics {
		c.topics.emit(out, topic{t, verdicts[t.Name]}, t.Name)
	}
	for of, b := range backlogs(stats.Subscriptions) {
		c.backlogs.emit(out, b, of.topic, of.group)
	}
	for _, t := range stats.Traffic {
		c.traffic.emit(out, t, t.Topic, t.ConsumerGroup)
	}
}

func (c *collector) collectCluster(out chan<- prometheus.Metric, cluster mq.ClusterStats) {
	c.cluster.emit(out, cluster)
	for _, m := range cluster.Members {
		c.roles.emit(out, role{leader: m.ID == cluster.Leader, voter: m.Voter}, m.ID)
		if cluster.Node == cluster.Leader { // nobody else knows
			c.contact.emit(out, m, m.ID)
		}
		if m.Lag >= 0 {
			c.lags.emit(out, m, m.ID)
		}
	}
}

// ask keeps to the timeout even if the broker is stuck on its disk, where no context reaches it. Then
// one call stays behind, however many scrapes follow.
func (c *collector) ask() (mq.Stats, error) {
	if c.broker == nil {
		return mq.Stats{}, errors.New("the broker is nil")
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
		return mq.Stats{}, ctx.Err()
	}
	var stats mq.Stats
	answered := make(chan error, 1)
	go func() {
		var err error
		stats, err = c.broker.Stats(ctx)
		<-c.asking
		answered <- err
	}()
	select {
	case err := <-answered:
		return stats, err
	case <-ctx.Done():
		return mq.Stats{}, ctx.Err()
	}
}

// table is the series that are read from one kind of row, and have the same labels.
type table[Row any] struct {
	series []series[Row]
	descs  []*prometheus.Desc
}

func newTable[Row any](all []series[Row], fixed prometheus.Labels, labels ...string) table[Row] {
	t := table[Row]{series: all}
	for _, s := range all {
		t.descs = append(t.descs, prometheus.NewDesc(s.name, s.help, labels, fixed))
	}
	return t
}

func (t table[Row]) emit(out chan<- prometheus.Metric, row Row, labels ...string) {
	for i, s := range t.series {
		m, err := prometheus.NewConstMetric(t.descs[i], s.kind, float64(s.value(row)), labels...)
		if err != nil {
			m = prometheus.NewInvalidMetric(t.descs[i], err)
		}
		out <- m
	}
}
