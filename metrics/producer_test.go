package metrics_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/metrics"
)

func (r *fixture) carried(record *mq.Record) trace.SpanID {
	return trace.SpanContextFromContext(r.client.Extract(context.Background(), record.Message)).SpanID()
}

func TestABatchHasOneSpanAndLeavesTheCallersMessagesAlone(t *testing.T) {
	r := newFixture(t)
	ctx, earlier := r.tracer.Start(t.Context(), "earlier")
	batch := []mq.Message{{Topic: "orders", Properties: map[string]string{"region": "eu"}}, r.client.Inject(ctx, order), {Topic: "news"}}
	before := fmt.Sprint(batch)
	must(r.producer.SendBatch(t.Context(), batch))
	require.Equal(t, before, fmt.Sprint(batch))

	span, stored := r.named("send")[0], r.Sent("orders")
	require.Equal(t, "3", attributes(span)["messaging.batch.message_count"])
	require.NotContains(t, attributes(span), "messaging.destination.name")
	require.Equal(t, "eu", stored[0].Properties["region"])
	require.Equal(t, span.SpanContext.SpanID(), r.carried(stored[0]))
	require.Equal(t, earlier.SpanContext().SpanID(), r.carried(stored[1]))
	require.Equal(t, earlier.SpanContext().SpanID(), span.Links[0].SpanContext.SpanID())
	requireValues(t, r.client, values{"rocketmq_send_cost_time success orders": 1, "rocketmq_send_cost_time success news": 1})
}

func TestAFailedSendIsRecorded(t *testing.T) {
	r := newFixture(t)
	r.FailSend("orders", nil)
	_, err := r.producer.Send(t.Context(), order)
	require.ErrorIs(t, err, mq.ErrUnavailable)
	_, err = r.producer.Send(t.Context(), mq.Message{Topic: "\xff"})
	require.ErrorIs(t, err, mq.ErrInvalid)
	require.Equal(t, "unavailable", attributes(r.named("send orders")[0])["error.type"])
	require.Equal(t, codes.Error, r.named("send ?")[0].Status.Code)
	requireValues(t, r.client, values{"rocketmq_send_cost_time failure orders": 1})
}

func TestTransactionsCarryTheirSpan(t *testing.T) {
	r, ctx := newFixture(t), t.Context()
	tx := must(r.producer.Prepare(ctx, order))
	require.NoError(t, tx.Commit(ctx))
	var local trace.SpanContext
	must(r.producer.SendTx(ctx, func(ctx context.Context, _ mq.PendingTx) (mq.TxState, error) {
		local = trace.SpanContextFromContext(ctx)
		return mq.TxCommit, nil
	}, order))
	_, err := r.producer.SendTx(ctx, func(context.Context, mq.PendingTx) (mq.TxState, error) { panic(string(order.Body)) }, order)
	require.ErrorContains(t, err, "panicked")

	prepare, sends, stored := r.named("prepare orders")[0], r.named("send orders"), r.Sent("orders")
	require.Equal(t, string(tx.ID()), attributes(prepare)["messaging.pocketmq.transaction.id"])
	require.Equal(t, prepare.SpanContext.SpanID(), r.carried(stored[0]))
	require.Equal(t, sends[0].SpanContext.SpanID(), r.carried(stored[1]))
	require.Equal(t, sends[0].SpanContext, local)
	require.Equal(t, "commit", attributes(sends[0])["messaging.pocketmq.transaction.state"])
	require.Equal(t, codes.Error, sends[1].Status.Code)
}

func TestAMessageSentOnAckCarriesTheHandlersSpan(t *testing.T) {
	r := newFixture(t)
	must(r.producer.Send(t.Context(), mq.Message{Topic: "orders", Properties: map[string]string{"tracestate": "stale=1"}}))
	r.Drain("billing", "orders", r.client.Handler("billing", func(ctx context.Context, d *mq.Delivery) error {
		d.SendOnAck(r.client.Inject(ctx, mq.Message{Topic: "invoices", Properties: d.Properties}))
		return nil
	}))
	invoice := r.Sent("invoices")[0]
	require.Equal(t, r.named("process orders")[0].SpanContext.SpanID(), r.carried(invoice))
	require.NotContains(t, invoice.Properties, "tracestate")
}

func TestTracingDoesNotPushAMessageOverItsLimits(t *testing.T) {
	r := newFixture(t)
	const traceparent = len("traceparent") + 55
	many := func(n int) map[string]string {
		all := map[string]string{}
		for i := range n {
			all[fmt.Sprint("p", i)] = "v"
		}
		return all
	}
	for over := range 2 {
		long := map[string]string{"p": strings.Repeat("v", 30<<10-traceparent-3+over)}
		for _, m := range []mq.Message{{Topic: "orders", Properties: many(127 + over)}, {Topic: "orders", Tag: "t", Keys: []string{"k"}, Properties: long}} {
			stored := must(r.FindByID(t.Context(), "orders", must(r.producer.Send(t.Context(), m)).ID))
			require.Equal(t, over == 0, r.carried(stored).IsValid())
		}
	}
}

func TestThePropagatorIsTheChosenOneOrElseTheGlobalOne(t *testing.T) {
	ctx, _ := newFixture(t).tracer.Start(baggage.ContextWithBaggage(t.Context(), must(baggage.Parse("tenant=7"))), "checkout")
	byDefault, chosen := metrics.NewClient(nil), metrics.NewClient(&metrics.ClientOptions{Propagator: propagation.TraceContext{}})
	w3c := byDefault.Inject(ctx, order).Properties
	require.Len(t, w3c, 1)
	require.Contains(t, w3c, "traceparent")
	require.Nil(t, byDefault.Inject(t.Context(), order).Properties)

	// The first propagator to be set stays behind the default one for good.
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	defer otel.SetTextMapPropagator(otel.GetTextMapPropagator())
	otel.SetTextMapPropagator(propagation.Baggage{})
	require.Equal(t, map[string]string{"baggage": "tenant=7"}, byDefault.Inject(ctx, order).Properties)
	require.Equal(t, w3c, chosen.Inject(ctx, order).Properties)
}
