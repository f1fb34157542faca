package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/format/record"
)

// ScheduleConfig describes a schedule.
type ScheduleConfig struct {
	Cron, Zone string
	Message    Outgoing
}

// Schedule is a snapshot of a schedule.
type Schedule struct {
	Name          string
	Config        ScheduleConfig
	Next, Last    int64     // Unix nanoseconds, or zero
	LastID        record.ID // zero until it has sent a message
	Sent, Skipped int64
	Problem       string
}

// ScheduleStats is a schedule's progress, without its message.
type ScheduleStats struct {
	Name, Topic   string
	Next, Last    time.Time
	Sent, Skipped int64
	Problem       string
}
