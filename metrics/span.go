package metrics

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
)

// What the semantic conventions have no name for.
const (
	attemptKey   = attribute.Key("messaging.pocketmq.delivery.attempt")
	postponedKey = attribute.Key("messaging.pocketmq.delivery.postponed")
	duplicateKey = attribute.Key("messaging.pocketmq.message.duplicate")
	txIDKey      = attribute.Key("messaging.pocketmq.transaction.id")
	txStateKey   = attribute.Key("messaging.pocketmq.transaction.state")
)

func (c *Client) attributes(operation string, kind attribute.KeyValue) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameKey.String("pocketmq"), semconv.MessagingClientID(c.id), semconv.MessagingOperationName(operation), kind,
	}
}

func place(id mq.MessageID, queue int) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.MessagingMessageID(string(id)), semconv.MessagingDestinationPartitionID(strconv.Itoa(queue))}
}

// exportable clips a text to 1 KiB of valid UTF-8. With anything else, OTLP loses the whole batch of spans.
func exportable(text string) string { return strings.ToValidUTF8(text[:min(len(text), 1<<10)], "?") }

func fail(span trace.Span, err error) {
	span.SetAttributes(errorType(err))
	span.SetStatus(codes.Error, exportable(fmt.Sprint(err))) // Sprint survives a nil pointer in err
}

var sentinels = []error{
	mq.ErrOutcomeUnknown, mq.ErrInvalid, mq.ErrNotFound, mq.ErrConflict, mq.ErrTooLarge, mq.ErrFull,
	mq.ErrDenied, mq.ErrStaleReceipt, mq.ErrClosed, mq.ErrCorrupt, mq.ErrUnavailable,
}

// verdictType is that of the errors of mq.Postpone, mq.RetryAfter and mq.DeadLetter.
var verdictType = reflect.TypeOf(mq.Postpone(0))

func errorType(err error) attribute.KeyValue {
	for _, s := range sentinels {
		if errors.Is(err, s) {
			return semconv.ErrorTypeKey.String(s.Error())
		}
	}
	if v := verdictIn(err); v != nil {
		err = errors.Unwrap(v)
	}
	return semconv.ErrorType(err)
}

func verdictIn(err error) error {
	if target := reflect.New(verdictType); errors.As(err, target.Interface()) {
		return target.Elem().Interface().(error)
	}
	return nil
}

// postponed reports whether err is, or wraps, an [mq.Postpone], which only its text tells from the others.
func postponed(err error) bool {
	v := verdictIn(err)
	return v != nil && errors.Unwrap(v) == nil && strings.HasPrefix(v.Error(), "postponed")
}
