// Package rules says what callers may pass: names, sizes, filters and configurations, with their defaults.
//
// Nothing here depends on a broker's state, so a check may run before the engine's lock is taken, and in a client. Each
// error matches a sentinel of package errs, and names the value and its limit.
package rules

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

	maxTopicName     = 127
	maxGroupName     = 255
	maxShortKey      = 255 // a message group, dedup key or tenant
	maxProperties    = 128
	maxPropertyBytes = 30 << 10 // leaves room for a message's other fields in the 32 KiB of RocketMQ's protocol
	maxHeadBytes     = 64 << 10 // bounds all fields together, so that a new one is never without a limit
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

// CheckTopicName checks a name that a caller may give a topic.
func CheckTopicName(name string) error {
	if group, ok := strings.CutPrefix(name, backend.DeadLetterPrefix); ok {
		return CheckGroupName(group)
	}
	return checkName("topic", name, maxTopicName, "rmq_sys_", backend.RetryPrefix)
}

// Undeclared is the error for the use of a missing topic under Options.RequireTopics.
func Undeclared(topic string) error {
	return fmt.Errorf("topic %q %w; declare it first, since Options.RequireTopics is set", topic, errs.ErrNotFound)
}

// CheckStoredTopicName also takes the name of a retry topic, which no caller can create.
func CheckStoredTopicName(name string) error {
	if group, ok := strings.CutPrefix(name, backend.RetryPrefix); ok {
		return CheckGroupName(group)
	}
	return CheckTopicName(name)
}

// CheckGroupName checks a consumer group's name.
func CheckGroupName(name string) error {
	return checkName("consumer group", name, maxGroupName, "CID_RMQ_SYS_")
}

// Unnamed starts the name of a queue consumer whose client has not given its own. No queues are set aside for it, and if it
// broadcasts, what it reads does not count as consumed.
const Unnamed = "unnamed client at "

// CheckConsumerName checks a consumer's name, which may be empty.
func CheckConsumerName(name string) error {
	if len(name) > maxShortKey || !Printable([]byte(name)) {
		return errs.Invalid("consumer name %.64q must be text of up to %d bytes, without control characters", name, maxShortKey)
	}
	return nil
}

// CheckEnum checks a value of an enumeration that counts from 1 to last.
func CheckEnum[E ~int](what string, value, last E) error {
	if value < 1 || value > last {
		return errs.Invalid("%s %d is unknown", what, value)
	}
	return nil
}

// CheckDuration checks a lease, backoff or delay.
func CheckDuration(what string, d time.Duration) error {
	if d < 0 || d > backend.MaxDuration {
		return errs.Invalid("%s is %v; it must be between 0 and 100 years", what, d)
	}
	return nil
}

// Printable reports whether text is UTF-8 without control characters.
func Printable(text []byte) bool {
	for len(text) > 0 && ' ' <= text[0] && text[0] <= '~' { // Most text is all ASCII, which needs no decoding.
		text = text[1:]
	}
	return len(text) == 0 || utf8.Valid(text) && !bytes.ContainsFunc(text, unicode.IsControl)
}

// ClipReason makes the text of a handler's error fit to be stored.
func ClipReason(reason string) string {
	return strings.Clone(strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""))
}

// IsRetryTopic reports whether a name is that of a group's retry topic.
func IsRetryTopic(name string) bool { return strings.HasPrefix(name, backend.RetryPrefix) }

// IsDeadLetterTopic reports whether a name is that of a group's dead-letter topic.
func IsDeadLetterTopic(name string) bool { return strings.HasPrefix(name, backend.DeadLetterPrefix) }
