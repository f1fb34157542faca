package metrics

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
)

// The limits of an [mq.Message].
const maxProperties, maxMetadataBytes = 128, 30 << 10

// ClientOptions configures a client.
type ClientOptions struct {
	// ID is the label client_id and the attribute messaging.client.id. Clients that share a registry must
	// differ in it. The default is "client".
	ID string
	// TracerProvider defaults to the global one.
	TracerProvider trace.TracerProvider
	// Propagator defaults to the global one or, while none is set, to W3C Trace Context.
	Propagator propagation.TextMapPropagator
}

// Client traces sends and handlers. It is also a [prometheus.Collector] of how long they take. Either
// half works without the other, and it is safe for concurrent use.
type Client struct {
	id                    string
	tracer                trace.Tracer
	chosen                propagation.TextMapPropagator
	sendTime, processTime *prometheus.HistogramVec
}

// NewClient returns a client, which serves any number of producers, handlers and brokers.
func NewClient(opts *ClientOptions) *Client {
	o := *cmp.Or(opts, &ClientOptions{})
	o.ID = cmp.Or(o.ID, "client")
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: buckets, ConstLabels: prometheus.Labels{"client_id": o.ID},
		}, append(labels, "invocation_status"))
	}
	return &Client{
		id: o.ID, chosen: o.Propagator,
		tracer: o.TracerProvider.Tracer("github.com/pocketmq/mq/metrics", trace.WithSchemaURL(semconv.SchemaURL)),
		sendTime: histogram("rocketmq_send_cost_time", "Milliseconds that a send or prepare has taken.",
			[]float64{0.1, 1, 5, 10, 20, 50, 200, 500}, "topic"),
		processTime: histogram("rocketmq_process_time", "Milliseconds that a handler has taken.",
			[]float64{0.1, 1, 5, 10, 100, 1000, 10_000, 60_000}, "topic", "consumer_group"),
	}
}

// Describe sends the descriptions of the two histograms, for a registry.
func (c *Client) Describe(out chan<- *prometheus.Desc) {
	c.sendTime.Describe(out)
	c.processTime.Describe(out)
}

// Collect sends the times of sends and of handlers, for a scrape.
func (c *Client) Collect(out chan<- prometheus.Metric) {
	c.sendTime.Collect(out)
	c.processTime.Collect(out)
}

// Inject returns m with ctx's trace context in its properties, in place of any that it had, and leaves m's
// own map alone. Use it for [mq.Delivery.SendOnAck]. A message that has no room for the context within its
// limits is returned as it is, so that tracing does not fail its send.
func (c *Client) Inject(ctx context.Context, m mq.Message) mq.Message {
	propagator, carried := c.propagator(), propagation.MapCarrier{}
	propagator.Inject(ctx, carried)
	if len(carried) == 0 {
		return m
	}
	traced := m
	traced.Properties = make(map[string]string, len(m.Properties)+len(carried))
	maps.Copy(traced.Properties, m.Properties)
	for _, name := range propagator.Fields() {
		delete(traced.Properties, name)
	}
	maps.Copy(traced.Properties, carried)
	if !fits(&traced) {
		return m
	}
	return traced
}

// Extract returns ctx with the trace context that m carries, if any, so that the next span continues the
// sender's trace. Use it for what a pull consumer polls, or a checker is asked about.
func (c *Client) Extract(ctx context.Context, m mq.Message) context.Context {
	return c.propagator().Extract(ctx, propagation.MapCarrier(m.Properties))
}

// origin returns the span that m carries, which is not valid if there is none.
func (c *Client) origin(m mq.Message) trace.SpanContext {
	return trace.SpanContextFromContext(c.Extract(context.Background(), m))
}

func (c *Client) propagator() propagation.TextMapPropagator {
	if c.chosen != nil {
		return c.chosen
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return propagation.TraceContext{}
}

func fits(m *mq.Message) bool {
	size := len(m.Tag)
	for _, key := range m.Keys {
		size += len(key)
	}
	for name, value := range m.Properties {
		size += len(name) + len(value)
	}
	return len(m.Properties) <= maxProperties && size <= maxMetadataBytes
}

func observe(h *prometheus.HistogramVec, took time.Duration, failed bool, labels ...string) {
	status := "success"
	if failed {
		status = "failure"
	}
	// The only error is a name that is not UTF-8, which the broker has refused too.
	if o, err := h.GetMetricWithLabelValues(append(labels, status)...); err == nil {
		o.Observe(float64(took) / float64(time.Millisecond))
	}
}
