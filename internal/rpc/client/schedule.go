package client

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (c *Client) DeclareSchedule(ctx context.Context, name string, cfg backend.ScheduleConfig) (backend.Schedule, error) {
	res, err := invoke(ctx, c, repeatable, wire.BrokerClient.DeclareSchedule, &wire.DeclareScheduleRequest{Name: name, Config: wire.ScheduleConfigOf(cfg)})
	return res.Plain(), err
}

func (c *Client) Schedules(ctx context.Context) ([]backend.Schedule, error) {
	res, err := invoke(ctx, c, reads, wire.BrokerClient.ListSchedules, &wire.Nothing{})
	return wire.Each(res.GetSchedules(), (*wire.Schedule).Plain), err
}

func (c *Client) RunSchedule(ctx context.Context, name string) (backend.Sent, error) {
	res, err := invoke(ctx, c, final, wire.BrokerClient.RunSchedule, &wire.ScheduleName{Name: name})
	return res.Plain(), err
}
