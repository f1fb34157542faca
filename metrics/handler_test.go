package metrics_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
)

// fixture is a broker with a client whose spans are recorded. None of them may show the body of order.
type fixture struct {
	*mqtest.Broker
	client   *metrics.Client
	producer *metrics.Producer
	spans    *tracetest.InMemoryExporter
	tracer   trace.Tracer
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{Broker: mqtest.New(t, nil), spans: tracetest.NewInMemoryExporter()}
	provider := sdk.NewTracerProvider(sdk.WithSyncer(r.spans))
	r.client = metrics.NewClient(&metrics.ClientOptions{ID: "shop-1", TracerProvider: provider})
	r.tracer = provider.Tracer("test")
	r.producer = r.client.Producer(r.NewProducer(transactional))
	t.Cleanup(func() {
		for _, s := range r.spans.GetSpans() {
			shown := fmt.Sprint(s.Status, attributes(s))
			for _, e := range s.Events {
				shown += fmt.Sprint(attributes(tracetest.SpanStub{Attributes: e.Attributes}))
			}
			require.NotContains(t, shown, string(order.Body))
		}
	})
	return r
}

func (r *fixture) named(name string) (spans tracetest.SpanStubs) {
	for _, s := range r.spans.GetSpans() {
		if s.Name == name {
			spans = append(spans, s)
		}
	}
	return spans
}

func attributes(s tracetest.SpanStub) map[string]string {
	all := map[string]string{}
	for _, a := range s.Attributes {
		all[string(a.Key)] = a.Value.String()
	}
	return all
}

func TestAHandlerContinuesTheSendersTraceAfterARestart(t *testing.T) {
	r := newFixture(t)
	ctx, checkout := r.tracer.Start(t.Context(), "checkout")
	sent := must(r.producer.Send(ctx, order))
	r.Restart()
	var seen trace.SpanContext
	run(t, r.Broker, nil, r.client.Handler("billing", func(ctx context.Context, _ *mq.Delivery) error {
		seen = trace.SpanContextFromContext(ctx)
		return nil
	}))
	r.RequireConsumed("billing", "orders")

	sending, handling := r.named("send orders")[0], r.named("process orders")[0]
	require.Equal(t, checkout.SpanContext(), sending.Parent)
	require.Equal(t, sending.SpanContext.WithRemote(true), handling.Parent)
	require.Equal(t, handling.Parent, handling.Links[0].SpanContext)
	require.Equal(t, handling.SpanContext, seen)
	require.Equal(t, []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindConsumer}, []trace.SpanKind{sending.SpanKind, handling.SpanKind})
	for _, s := range []tracetest.SpanStub{sending, handling} {
		require.Subset(t, attributes(s), map[string]string{
			"messaging.system.name": "pocketmq", "messaging.client.id": "shop-1", "messaging.destination.name": "orders",
			"messaging.message.id": string(sent.ID), "messaging.destination.partition.id": fmt.Sprint(sent.QueueID), "messaging.message.body.size": "6",
		})
	}
	require.Subset(t, attributes(handling), map[string]string{"messaging.operation.type": "process", "messaging.consumer.group.name": "billing"})
}

func TestEachAttemptHasASpanWithItsOutcome(t *testing.T) {
	r := newFixture(t)
	must(r.producer.Send(t.Context(), order))
	outcomes := []func() error{
		func() error { return fmt.Errorf("\xff: %w", errBank) },
		func() error { panic(string(order.Body)) },
		func() error { return fmt.Errorf("busy: %w", mq.Postpone(time.Second)) },
		func() error { return mq.RetryAfter(time.Second, mq.ErrFull) },
		func() error { return mq.RetryAfter(time.Second, nil) },
		func() error { return nil },
	}
	run(t, r.Broker, nil, r.client.Handler("billing", func(context.Context, *mq.Delivery) error {
		next := outcomes[0]
		outcomes = outcomes[1:]
		return next()
	}))
	r.Advance(time.Hour)

	var got []string
	for _, s := range r.named("process orders") {
		a := attributes(s)
		got = append(got, fmt.Sprintf("%s|%v|%s|%s|%s", a["messaging.pocketmq.delivery.attempt"], s.Status.Code, s.Status.Description, a["error.type"], a["messaging.pocketmq.delivery.postponed"]))
	}
	require.Equal(t, []string{
		"1|Error|?: the bank is down|*errors.errorString|",
		"2|Error|the handler panicked, or ended its goroutine|panic|",
		"3|Unset|||true",
		"3|Error|full|full|",
		"4|Error|to be retried after 1s|_OTHER|",
		"5|Unset|||",
	}, got)
	requireValues(t, r.client, values{"rocketmq_process_time billing failure orders": 4, "rocketmq_process_time billing success orders": 2})
}

func TestAHandlerThatTimesOutHasFailedWhateverItReturns(t *testing.T) {
	r := newFixture(t)
	send(t, r.Broker, 1, order)
	run(t, r.Broker, &mq.PushOptions{HandlerTimeout: time.Second}, r.client.Handler("billing", func(ctx context.Context, _ *mq.Delivery) error {
		<-ctx.Done()
		return nil
	}))
	r.Elapse(2 * time.Second)
	r.WaitIdle()
	span := r.named("process orders")[0]
	require.Equal(t, codes.Error, span.Status.Code)
	require.Contains(t, span.Status.Description, "timed out")
	require.False(t, span.Parent.IsValid())
}

func TestASimpleConsumersOwnSpanIsLinked(t *testing.T) {
	r := newFixture(t)
	must(r.producer.Send(t.Context(), order))
	ctx, loop := r.tracer.Start(t.Context(), "loop")
	d := must(must(r.NewSimpleConsumer(ctx, "billing", orders, nil)).Receive(ctx, nil))[0]
	require.NoError(t, r.client.Handler("billing", ack)(ctx, d))
	span := r.named("process orders")[0]
	require.Equal(t, r.named("send orders")[0].SpanContext.SpanID(), span.Parent.SpanID())
	require.Equal(t, loop.SpanContext(), span.Links[1].SpanContext)
}

func TestTimesAreInMillisecondsAndLeaveOutTheLocalTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		must(r.producer.SendTx(t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
			time.Sleep(time.Second)
			return mq.TxCommit, nil
		}, order))
		r.Drain("billing", "orders", r.client.Handler("billing", func(context.Context, *mq.Delivery) error {
			time.Sleep(250 * time.Millisecond)
			return nil
		}))
		requireValues(t, r.client, values{"rocketmq_process_time_sum billing success orders": 250, "rocketmq_send_cost_time success orders": 1})
		require.Less(t, scrape(t, r.client)["rocketmq_send_cost_time_sum success orders"], 1000.0)
	})
}

func TestNilCallbacksAreStillRefused(t *testing.T) {
	r := newFixture(t)
	require.ErrorIs(t, must(r.NewPushConsumer(t.Context(), "billing", orders, nil)).Run(t.Context(), r.client.Handler("billing", nil)), mq.ErrInvalid)
	_, err := r.producer.SendTx(t.Context(), nil, order)
	require.ErrorIs(t, err, mq.ErrInvalid)
}
