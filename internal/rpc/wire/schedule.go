package wire

import (
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// ScheduleConfigOf converts to the wire. The result shares the body.
func ScheduleConfigOf(c backend.ScheduleConfig) *ScheduleConfig {
	return &ScheduleConfig{Cron: c.Cron, Zone: c.Zone, Message: MessageOf(c.Message)}
}

func (c *ScheduleConfig) Plain() backend.ScheduleConfig {
	return backend.ScheduleConfig{Cron: c.GetCron(), Zone: c.GetZone(), Message: c.GetMessage().Plain()}
}

// ScheduleOf converts to the wire.
func ScheduleOf(s backend.Schedule) *Schedule {
	wired := &Schedule{
		Name: s.Name, Config: ScheduleConfigOf(s.Config), Next: TimeOf(s.Next), Last: TimeOf(s.Last),
		Sent: s.Sent, Skipped: s.Skipped, Problem: s.Problem,
	}
	if s.LastID != (record.ID{}) {
		wired.LastId = s.LastID.String()
	}
	return wired
}

func (s *Schedule) Plain() backend.Schedule {
	return backend.Schedule{
		Name: s.GetName(), Config: s.GetConfig().Plain(), Next: Nanos(s.GetNext()), Last: Nanos(s.GetLast()),
		LastID: idOf(s.GetLastId()), Sent: s.GetSent(), Skipped: s.GetSkipped(), Problem: s.GetProblem(),
	}
}
