package metrics_test

import (
	"context"
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

var (
	order   = mq.Message{Topic: "orders", Body: []byte("secret")}
	orders  = mq.Subscription{Topic: "orders"}
	errBank = errors.New("the bank is down")

	transactional = &mq.ProducerOptions{
		TxGroup: "shop", MaxChecks: 1,
		Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil },
	}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ack(context.Context, *mq.Delivery) error { return nil }

func send(t *testing.T, b *mqtest.Broker, n int, m mq.Message) {
	for range n {
		must(b.NewProducer(nil).Send(t.Context(), m))
	}
}

// run starts a push consumer of the group billing.
func run(t *testing.T, b *mqtest.Broker, opts *mq.PushOptions, h mq.Handler) *mq.PushConsumer {
	c := must(b.NewPushConsumer(t.Context(), "billing", orders, opts))
	go func() { _ = c.Run(t.Context(), h) }()
	return c
}

// values has each series under its name and then its group, status, member, schedule, shard and topic. For a histogram, it
// has the count, and the sum under the name with "_sum".
type values map[string]float64

func scrape(t *testing.T, c prometheus.Collector) values {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(c))
	families, err := registry.Gather()
	require.NoError(t, err)
	got := values{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			var labels string
			for _, l := range m.GetLabel() {
				switch l.GetName() {
				case "consumer_group", "invocation_status", "member", "schedule", "shard", "topic":
					labels += " " + l.GetValue()
				}
			}
			got[f.GetName()+labels] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			if h := m.GetHistogram(); h != nil {
				got[f.GetName()+"_sum"+labels] = h.GetSampleSum()
			}
		}
	}
	return got
}

func requireValues(t *testing.T, c prometheus.Collector, want values) {
	t.Helper()
	all, got := scrape(t, c), values{}
	for name := range want {
		if v, ok := all[name]; ok {
			got[name] = v
		}
	}
	require.Equal(t, want, got)
}
