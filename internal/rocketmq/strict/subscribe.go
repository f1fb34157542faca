package strict

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
)

func (p profile) SubscribeGroup(ctx context.Context, group string, sub backend.Subscription) error {
	if err := cmp.Or(p.checkGroup(ctx, group), p.checkSubscription(ctx, sub)); err != nil {
		return err
	}
	return p.Backend.SubscribeGroup(ctx, group, sub)
}
