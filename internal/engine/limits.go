package engine

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// The limits on what callers may pass.
const (
	maxBatchBytes = 128 << 20
	maxDuration   = backend.MaxDuration

	maxTopicName     = 127
	maxGroupName     = 120
	maxShortKey      = 255 // a message group or dedup key
	maxProperties    = 128
	maxPropertyBytes = 16 << 10
	maxBackoffSteps  = 1024
	maxReasonBytes   = 1024
)

func tooLarge(what string, size, limit int, unit string) error {
	return fmt.Errorf("%w: %s has %d %s, and the limit is %d", errs.ErrTooLarge, what, size, unit, limit)
}

func checkName(kind, name string, limit int, reserved ...string) error {
	if name == "" || len(name) > limit {
		return errs.Invalid("%s name %.40q has %d bytes; it needs 1 to %d", kind, name, len(name), limit)
	}
	for _, r := range name {
		if r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:/%|", r) {
			return errs.Invalid("%s name %q contains %q; use letters and digits of ASCII, and any of _ - . : / %% |", kind, name, r)
		}
	}
	for _, prefix := range reserved {
		if strings.HasPrefix(name, prefix) {
			return errs.Invalid("%s name %q starts with %q, which is reserved", kind, name, prefix)
		}
	}
	return nil
}

func checkTopicName(name string) error {
	if group, ok := strings.CutPrefix(name, backend.DeadLetterPrefix); ok {
		return checkGroupName(group)
	}
	return checkName("topic", name, maxTopicName, "rmq_sys_", backend.RetryPrefix)
}

// checkStoredTopicName also takes the name of a retry topic, which no caller can create.
func checkStoredTopicName(name string) error {
	if group, ok := strings.CutPrefix(name, backend.RetryPrefix); ok {
		return checkGroupName(group)
	}
	return checkTopicName(name)
}

func checkGroupName(name string) error {
	return checkName("consumer group", name, maxGroupName, "CID_RMQ_SYS_")
}

func checkConsumerName(name string) error {
	if len(name) > maxShortKey || !printable([]byte(name)) {
		return errs.Invalid("consumer name %.64q must be text of up to %d bytes, without control characters", name, maxShortKey)
	}
	return nil
}

func checkEnum[E ~int](what string, value, last E) error {
	if value < 1 || value > last {
		return errs.Invalid("%s %d is unknown", what, value)
	}
	return nil
}

func checkDuration(what string, d time.Duration) error {
	if d < 0 || d > maxDuration {
		return errs.Invalid("%s is %v; it must be between 0 and 100 years", what, d)
	}
	return nil
}

// span turns a configured duration into nanoseconds that can safely be added to a time.
func span(d time.Duration) int64 { return int64(min(max(d, 0), maxDuration)) }

func printable(text []byte) bool {
	return utf8.Valid(text) && !bytes.ContainsFunc(text, unicode.IsControl)
}

// clipReason makes the text of a handler's error fit to be stored.
func clipReason(reason string) string {
	return strings.Clone(strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""))
}
