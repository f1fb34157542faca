package rules

import (
	"cmp"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A broker keeps its schedules in memory, and lists them in one answer.
const (
	maxSchedules       = 10_000
	maxScheduleName    = 127
	maxScheduleBody    = 256 << 10
	maxScheduledBytes  = 16 << 20
	scheduleKeysPrefix = "schedule/"
)

// CheckScheduleName checks a schedule's name.
func CheckScheduleName(name string) error { return checkName("schedule", name, maxScheduleName) }

// CheckSchedule checks all of a schedule but its line and its zone.
func CheckSchedule(name string, m backend.Outgoing, maxBodyBytes int) error {
	switch {
	case m.Delay != 0 || m.DeliverAt != 0:
		return errs.Invalid("a schedule's message can have no Delay or DeliverAt, since it is delivered at its tick")
	case m.Head.Has(record.DedupKey) && !m.Head.Has(record.DedupMode):
		return errs.Invalid("a schedule's message with a DedupKey needs a DedupMode such as DedupUntilDone, or the key would drop its ticks for the topic's DedupWindow")
	case m.Queue != backend.AnyQueue || m.Head.Has(record.FromRocketMQ):
		return errs.Invalid("a schedule's message can have no queue or client")
	case len(m.Body) > maxScheduleBody:
		return tooLarge("the body of a schedule's message", len(m.Body), maxScheduleBody, "bytes")
	}
	m.Head = ScheduledHead(name, m.Head)
	return cmp.Or(CheckScheduleName(name), CheckMessage(&m, maxBodyBytes))
}

// ScheduledHead returns the fields with which a schedule sends its message: DedupUntilDone gets a key if it has none.
func ScheduledHead(name string, head record.Payload) record.Payload {
	if head.DedupMode() != mqtype.DedupUntilDone || head.Has(record.DedupKey) {
		return head
	}
	return head.With(record.DedupKey, []byte(scheduleKeysPrefix+name))
}

// CheckScheduleTotals checks the number of a broker's schedules, and the size of their messages.
func CheckScheduleTotals(count, bytes int) error {
	switch {
	case count > maxSchedules:
		return fmt.Errorf("%w: a broker can have %d schedules", errs.ErrTooLarge, maxSchedules)
	case bytes > maxScheduledBytes:
		return fmt.Errorf("%w: the messages of all schedules would have %d bytes, and the limit is %d", errs.ErrTooLarge, bytes, maxScheduledBytes)
	}
	return nil
}
