package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
)

// Producer is an [mq.Producer] whose sends are timed, and have a span each. A message carries that span
// to its handlers, unless it carries another already: then it keeps that, and the span links to it.
// The caller's messages are not changed.
type Producer struct {
	*mq.Producer
	client *Client
}

// Producer wraps p.
func (c *Client) Producer(p *mq.Producer) *Producer { return &Producer{p, c} }

// Send is [mq.Producer.Send] in a span.
func (p *Producer) Send(ctx context.Context, m mq.Message) (mq.SendResult, error) {
	ctx, s := p.client.startSend(ctx, "send", []mq.Message{m})
	s.span.SetAttributes(semconv.MessagingMessageBodySize(len(m.Body)))
	result, err := p.Producer.Send(ctx, s.messages[0])
	if err == nil {
		s.span.SetAttributes(append(place(result.ID, result.QueueID), duplicateKey.Bool(result.Duplicate))...)
	}
	s.end(err)
	return result, err
}

// SendBatch is [mq.Producer.SendBatch] in one span.
func (p *Producer) SendBatch(ctx context.Context, ms []mq.Message) ([]mq.SendResult, error) {
	ctx, s := p.client.startSend(ctx, "send", ms)
	s.span.SetAttributes(semconv.MessagingBatchMessageCount(len(ms)))
	results, err := p.Producer.SendBatch(ctx, s.messages)
	s.end(err)
	return results, err
}

// Prepare is [mq.Producer.Prepare] in a span, which ends before the verdict.
func (p *Producer) Prepare(ctx context.Context, ms ...mq.Message) (*mq.Tx, error) {
	ctx, s := p.client.startSend(ctx, "prepare", ms)
	s.span.SetAttributes(semconv.MessagingBatchMessageCount(len(ms)))
	tx, err := p.Producer.Prepare(ctx, s.messages...)
	if err == nil {
		s.span.SetAttributes(txIDKey.String(string(tx.ID())))
	}
	s.end(err)
	return tx, err
}

// SendTx is [mq.Producer.SendTx] in a span, which takes in local and has the verdict. Only the prepare is timed.
func (p *Producer) SendTx(ctx context.Context, local func(context.Context, mq.PendingTx) (mq.TxState, error), ms ...mq.Message) (mq.TxState, error) {
	if local == nil {
		return p.Producer.SendTx(ctx, nil, ms...) // which refuses it
	}
	ctx, s := p.client.startSend(ctx, "send", ms)
	panicked := false
	state, err := p.Producer.SendTx(ctx, func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
		s.stopClock(nil)
		s.span.SetAttributes(txIDKey.String(string(tx.ID)))
		panicked = true
		state, err := local(ctx, tx)
		panicked = false
		return state, err
	}, s.messages...)
	s.span.SetAttributes(semconv.MessagingBatchMessageCount(len(ms)), txStateKey.String(state.String()))
	if panicked {
		s.end(errLocalPanicked)
	} else {
		s.end(err)
	}
	return state, err
}

// errLocalPanicked stands in for SendTx's error, which has the panic's value and so might have a body.
var errLocalPanicked = errors.New("the local transaction panicked")

// sending is a call in progress.
type sending struct {
	client   *Client
	span     trace.Span
	messages []mq.Message // with their trace context
	untimed  []string     // their topics, until the clock is stopped
	began    time.Time
}

func (c *Client) startSend(ctx context.Context, operation string, ms []mq.Message) (context.Context, *sending) {
	s := &sending{client: c, messages: slices.Clone(ms)}
	var links []trace.Link
	var bare []*mq.Message
	for i, m := range ms {
		s.untimed = append(s.untimed, m.Topic)
		if origin := c.origin(m); origin.IsValid() {
			links = append(links, trace.Link{SpanContext: origin})
		} else {
			bare = append(bare, &s.messages[i])
		}
	}
	slices.Sort(s.untimed)
	name, attributes := operation, c.attributes(operation, semconv.MessagingOperationTypeSend)
	s.untimed = slices.Compact(s.untimed)
	if len(s.untimed) == 1 {
		topic := exportable(s.untimed[0])
		name += " " + topic
		attributes = append(attributes, semconv.MessagingDestinationName(topic))
	}
	kind := trace.SpanKindProducer
	if len(bare) == 0 && len(links) > 0 { // no message is created here
		kind = trace.SpanKindClient
	}
	ctx, s.span = c.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithLinks(links...), trace.WithAttributes(attributes...))
	for _, m := range bare {
		*m = c.Inject(ctx, *m)
	}
	s.began = time.Now()
	return ctx, s
}

func (s *sending) stopClock(err error) {
	took := time.Since(s.began)
	for _, topic := range s.untimed {
		observe(s.client.sendTime, took, err != nil, topic)
	}
	s.untimed = nil
}

func (s *sending) end(err error) {
	s.stopClock(err)
	if err != nil {
		fail(s.span, err)
	}
	s.span.End()
}
