package metrics

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
)

// Handler runs h in a span that continues the sender's trace, and times it under the name of its consumer
// group. The span has the attempt and the text of h's error, but neither the body nor the value of a panic,
// which passes through. An [mq.Postpone] is no failure, and a handler's timeout is one.
//
// A simple consumer can call the result on what it receives, and ack if that returns nil.
func (c *Client) Handler(group string, h mq.Handler) mq.Handler {
	if h == nil {
		return nil // for Run to refuse
	}
	return func(ctx context.Context, d *mq.Delivery) error {
		ctx, span := c.startProcess(ctx, group, d)
		topic, began, returned, failed := d.Topic, time.Now(), false, true
		defer func() {
			if !returned {
				span.SetAttributes(semconv.ErrorTypeKey.String("panic"))
				span.SetStatus(codes.Error, "the handler panicked, or ended its goroutine")
				span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(
					semconv.ExceptionType("panic"), semconv.ExceptionStacktrace(string(debug.Stack()))))
			}
			observe(c.processTime, time.Since(began), failed, topic, group)
			span.End() // deferred by itself, it would record the panic's value
		}()
		err := h(ctx, d)
		returned = true
		failed = recordOutcome(ctx, span, err)
		return err
	}
}

func (c *Client) startProcess(ctx context.Context, group string, d *mq.Delivery) (context.Context, trace.Span) {
	var links []trace.Link
	if origin := c.origin(d.Message); origin.IsValid() {
		links = append(links, trace.Link{SpanContext: origin})
		if around := trace.SpanContextFromContext(ctx); around.IsValid() && !around.Equal(origin) {
			links = append(links, trace.Link{SpanContext: around})
		}
	}
	return c.tracer.Start(c.Extract(ctx, d.Message), "process "+d.Topic,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links...),
		trace.WithAttributes(c.attributes("process", semconv.MessagingOperationTypeProcess)...),
		trace.WithAttributes(place(d.ID, d.QueueID)...),
		trace.WithAttributes(
			semconv.MessagingDestinationName(d.Topic), semconv.MessagingConsumerGroupName(group),
			semconv.MessagingMessageBodySize(len(d.Body)), attemptKey.Int(d.Attempt)))
}

func recordOutcome(ctx context.Context, span trace.Span, err error) (failed bool) {
	if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) {
		err = cause // the attempt fails, whatever the handler has returned
	}
	switch {
	case err == nil:
	case postponed(err):
		span.SetAttributes(postponedKey.Bool(true))
	default:
		fail(span, err)
		return true
	}
	return false
}
