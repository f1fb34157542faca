package metrics_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestAClosedBrokerIsDown(t *testing.T) {
	b, log := mqtest.New(t, nil), new(bytes.Buffer)
	c := metrics.NewCollector(b.Broker, &metrics.CollectorOptions{Logger: slog.New(slog.NewTextHandler(log, nil))})
	requireValues(t, c, values{"pocketmq_up": 1})
	require.NoError(t, b.Close())
	require.Equal(t, values{"pocketmq_up": 0}, scrape(t, c))
	require.Contains(t, log.String(), "closed")
}

func TestANilBrokerIsDown(t *testing.T) {
	c := metrics.NewCollector(nil, &metrics.CollectorOptions{Logger: slog.New(slog.DiscardHandler)})
	require.Equal(t, values{"pocketmq_up": 0}, scrape(t, c))
}

// stuckStore has a disk that answers only once it is freed.
type stuckStore struct {
	storage.Store
	freed chan struct{}
}

func (s *stuckStore) FreeBytes() (int64, error) {
	if s.freed != nil {
		<-s.freed
	}
	return 1 << 40, nil
}

func TestAStuckBrokerIsDownAfterTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &stuckStore{Store: memstore.New()}
		b := must(mq.OpenStore(store, nil))
		defer b.Close()
		c := metrics.NewCollector(b, &metrics.CollectorOptions{Timeout: time.Second, Logger: slog.New(slog.DiscardHandler)})
		time.Sleep(time.Minute)
		synctest.Wait()
		store.freed = make(chan struct{})
		for range 3 {
			began := time.Now()
			require.Equal(t, values{"pocketmq_up": 0}, scrape(t, c))
			require.Equal(t, time.Second, time.Since(began))
		}
		close(store.freed)
		requireValues(t, c, values{"pocketmq_up": 1, "pocketmq_disk_free_bytes": 1 << 40})
	})
}

func TestBrokersShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for i, node := range []string{"a", "b"} {
		b := mqtest.New(t, nil)
		send(t, b, i+1, order)
		require.NoError(t, registry.Register(metrics.NewCollector(b.Broker, &metrics.CollectorOptions{Cluster: "shop", NodeID: node})))
	}
	require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP rocketmq_messages_in_total Messages that have entered the topic's queues.
# TYPE rocketmq_messages_in_total counter
rocketmq_messages_in_total{cluster="shop",is_system="false",node_id="a",node_type="broker",topic="orders"} 1
rocketmq_messages_in_total{cluster="shop",is_system="false",node_id="b",node_type="broker",topic="orders"} 2
`), "rocketmq_messages_in_total"))
	require.Error(t, registry.Register(metrics.NewCollector(nil, &metrics.CollectorOptions{Cluster: "shop", NodeID: "a"})))
	require.ErrorContains(t, registry.Register(metrics.NewCollector(nil, &metrics.CollectorOptions{NodeID: "\xff"})), "UTF-8")
}

func TestAThousandTopicsHaveTheirSeries(t *testing.T) {
	b := mqtest.New(t, nil)
	for i := range 1000 {
		topic := fmt.Sprint("t", i)
		send(t, b, 1, mq.Message{Topic: topic})
		must(b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: topic}, nil))
	}
	got := scrape(t, metrics.NewCollector(b.Broker, nil))
	require.EqualValues(t, 1000, got["rocketmq_topic_number"])
	for i := range 1000 {
		require.EqualValues(t, 1, got[fmt.Sprint("rocketmq_consumer_lag_messages billing t", i)])
	}
}

func TestEverySeriesIsLintedAndDocumented(t *testing.T) {
	b := must(mq.Open(t.TempDir(), nil))
	defer b.Close()
	client := metrics.NewClient(nil)
	must(client.Producer(b.NewProducer(nil)).Send(t.Context(), order))
	d := must(must(b.NewSimpleConsumer(t.Context(), "billing", orders, nil)).Receive(t.Context(), nil))[0]
	require.Error(t, client.Handler("billing", func(context.Context, *mq.Delivery) error { return errors.ErrUnsupported })(t.Context(), d))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(b, nil), client)

	const notInSeconds = `use base unit "seconds" instead of "milliseconds"` // RocketMQ has chosen these names.
	require.Equal(t, []promlint.Problem{
		{Metric: "rocketmq_consumer_lag_latency_milliseconds", Text: notInSeconds},
		{Metric: "rocketmq_consumer_queueing_latency_milliseconds", Text: notInSeconds},
	}, must(testutil.GatherAndLint(registry)))
	doc, families := string(must(os.ReadFile("../docs/reference/metrics.md"))), must(registry.Gather())
	require.Len(t, families, 35)
	for _, f := range families {
		require.Contains(t, doc, "`"+f.GetName()+"`")
	}
}

func TestPunctuatedNamesAreLabelsAsTheyAre(t *testing.T) {
	b := mqtest.New(t, nil)
	send(t, b, 1, mq.Message{Topic: "a.b"})
	send(t, b, 2, mq.Message{Topic: "a/b:c"})
	requireValues(t, metrics.NewCollector(b.Broker, nil), values{"pocketmq_topic_messages a.b": 1, "pocketmq_topic_messages a/b:c": 2})
}
