package server

import (
	"context"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) DeclareSchedule(ctx context.Context, req *wire.DeclareScheduleRequest) (*wire.Schedule, error) {
	schedule, err := s.backend.DeclareSchedule(ctx, req.GetName(), req.GetConfig().Plain())
	return wire.ScheduleOf(schedule), err
}

func (s *server) ListSchedules(ctx context.Context, _ *wire.Nothing) (*wire.Schedules, error) {
	schedules, err := s.backend.Schedules(ctx)
	return &wire.Schedules{Schedules: wire.Each(schedules, wire.ScheduleOf)}, err
}

func (s *server) RunSchedule(ctx context.Context, req *wire.ScheduleName) (*wire.SendResult, error) {
	sent, err := s.backend.RunSchedule(ctx, req.GetName())
	return wire.SendResultOf(sent), err
}
