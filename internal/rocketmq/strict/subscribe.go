package strict

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
)

func (p profile) SubscribeGroup(ctx context.Context, group string, sub backend.Subscription) error {
	_, err := p.Group(ctx, group)
	if err := cmp.Or(checkName("consumer group", group), undeclared(err), p.checkSubscription(ctx, sub)); err != nil {
		return err
	}
	return p.Backend.SubscribeGroup(ctx, group, sub)
}
