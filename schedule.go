package mq

import (
	"bytes"
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// ScheduleConfig says which message a schedule sends, and when.
type ScheduleConfig struct {
	// Cron has the five fields of a crontab: minute, hour, day, month and weekday. It may also be "@hourly", "@daily",
	// "@weekly", "@monthly" or "@yearly", or "@every" and a duration of at least a second, such as "@every 90s", which counts
	// from the schedule's creation.
	Cron string
	// Zone is an IANA name, such as "Europe/Berlin". The default is UTC. A time of day that daylight saving skips has its
	// tick just after the gap, and one that it repeats has one tick.
	Zone string
	// Message is sent at each tick, with the tick as its DeliverAt. It can have no delay of its own, and a body of up to
	// 256 KiB. With [DedupUntilDone], a tick is skipped while the last message is unfinished, and the DedupKey defaults to
	// "schedule/" and the schedule's name. A DedupKey without a DedupMode is an [ErrInvalid].
	Message Message
}

// Schedule is a snapshot of a schedule.
type Schedule struct {
	Name   string
	Config ScheduleConfig
	// Next is the coming tick, or the one that a Problem holds up. Last is the latest that was sent or skipped, if any.
	Next, Last time.Time
	// LastID is the message of the latest tick that was sent.
	LastID MessageID
	// Sent and Skipped count the ticks since the schedule was created. [DedupUntilDone] skips them.
	Sent, Skipped int64
	// Problem says in words why the schedule cannot send, for instance because its topic is full. The broker keeps trying.
	Problem string
}

// ScheduleStats is a schedule's progress, without its configuration. Its fields mean what those of a [Schedule] do.
type ScheduleStats struct {
	Name, Topic   string
	Next, Last    time.Time
	Sent, Skipped int64
	Problem       string
}

// DeclareSchedule creates a schedule or replaces its configuration. Declaring it again unchanged moves nothing, so it suits
// every start-up of every process. The name has 1 to 127 of the characters that a topic's may have.
//
// The broker stores each tick once, across crashes and failovers, until the schedule is deleted. Ticks that were missed
// while it was down make one message, for the latest of them.
func (b *Broker) DeclareSchedule(ctx context.Context, name string, cfg ScheduleConfig) (Schedule, error) {
	s, err := b.backend.DeclareSchedule(ctx, name, backend.ScheduleConfig{Cron: cfg.Cron, Zone: cfg.Zone, Message: cfg.Message.outgoing()})
	return scheduleOf(s), during("declare schedule", err)
}

// Schedules returns all schedules, sorted by name. Their messages may have 16 MiB together, so watch them with
// [Broker.ScheduleStats] instead.
func (b *Broker) Schedules(ctx context.Context) ([]Schedule, error) {
	schedules, err := b.backend.Schedules(ctx)
	return convert(schedules, scheduleOf), during("list schedules", err)
}

// ScheduleStats returns the progress of all schedules, sorted by name. It neither copies nor transfers their messages.
func (b *Broker) ScheduleStats(ctx context.Context) ([]ScheduleStats, error) {
	stats, err := b.backend.ScheduleStats(ctx)
	return convert(stats, func(s backend.ScheduleStats) ScheduleStats { return ScheduleStats(s) }), during("schedule stats", err)
}

// DeleteSchedule removes a schedule, or returns [ErrNotFound]. The messages that it has sent stay.
func (b *Broker) DeleteSchedule(ctx context.Context, name string) error {
	return during("delete schedule", b.backend.DeleteSchedule(ctx, name))
}

// RunSchedule sends a schedule's message now, beside its ticks, which it neither moves nor counts among. With
// [DedupUntilDone], the result is a Duplicate while the last message is unfinished. It never waits for room in the topic.
func (b *Broker) RunSchedule(ctx context.Context, name string) (SendResult, error) {
	sent, err := b.backend.RunSchedule(ctx, name)
	if err != nil {
		return SendResult{}, during("run schedule", err)
	}
	return SendResult{ID: MessageID(sent.ID.String()), QueueID: sent.Queue, Offset: sent.Offset, Duplicate: sent.Duplicate}, nil
}

func scheduleOf(from backend.Schedule) Schedule {
	s := Schedule{
		Name: from.Name, Config: ScheduleConfig{Cron: from.Config.Cron, Zone: from.Config.Zone},
		Next: backend.TimeOf(from.Next), Last: backend.TimeOf(from.Last), Sent: from.Sent, Skipped: from.Skipped, Problem: from.Problem,
	}
	m := &from.Config.Message
	s.Config.Message = Message{Topic: m.Topic, Body: bytes.Clone(m.Body)}
	s.Config.Message.fill(m.Head)
	if from.LastID != (record.ID{}) {
		s.LastID = MessageID(from.LastID.String())
	}
	return s
}
