package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleNewCollector() {
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(broker, &metrics.CollectorOptions{Cluster: "shop", NodeID: "a"}))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // to be served at /metrics

	must(broker.NewProducer(nil).Send(context.Background(), mq.Message{Topic: "orders"}))
	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "rocketmq_messages_in_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// rocketmq_messages_in_total{cluster="shop",is_system="false",node_id="a",node_type="broker",topic="orders"} 1
}

// One trace follows an order through its handler, to the invoice that is sent with the ack.
func ExampleClient() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	exporter := tracetest.NewInMemoryExporter()
	client := metrics.NewClient(&metrics.ClientOptions{TracerProvider: sdk.NewTracerProvider(sdk.WithSyncer(exporter))})
	prometheus.NewRegistry().MustRegister(client) // for its histograms

	must(client.Producer(broker.NewProducer(nil)).Send(ctx, mq.Message{Topic: "orders"}))
	billing := must(broker.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	go billing.Run(ctx, client.Handler("billing", func(ctx context.Context, d *mq.Delivery) error { //nolint:errcheck // it ends with the example
		d.SendOnAck(client.Inject(ctx, mq.Message{Topic: "invoices"}))
		return nil
	}))

	archive := must(broker.NewPullConsumer(ctx, "archive", mq.Subscription{Topic: "invoices"}, nil))
	invoice := must(archive.Poll(ctx, nil))[0]
	id := trace.SpanContextFromContext(client.Extract(ctx, invoice.Message)).TraceID()
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name, "is in the invoice's trace:", span.SpanContext.TraceID() == id)
	}
	// Output:
	// send orders is in the invoice's trace: true
	// process orders is in the invoice's trace: true
}
