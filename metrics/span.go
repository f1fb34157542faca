package metrics

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/engine/delivery"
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

func errorType(err error) attribute.KeyValue {
	for _, s := range sentinels {
		if errors.Is(err, s) {
			return semconv.ErrorTypeKey.String(s.Error())
		}
	}
	if choice, ok := errors.AsType[*delivery.Choice](err); ok {
		err = choice.Cause
	}
	return semconv.ErrorType(err)
}

// postponed reports whether err is, or wraps, an [mq.Postpone].
func postponed(err error) bool {
	choice, ok := errors.AsType[*delivery.Choice](err)
	return ok && choice.Verdict == delivery.Postpone
}
