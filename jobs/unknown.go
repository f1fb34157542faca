package jobs

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

// unknownKinds leaves jobs of one queue to the workers that know their kind.
//
// A job's wait grows with its age, so that a deploy delays it little, and a kind that nobody handles costs little. Each
// delivery also counts towards the group's rate limit, which many such jobs would use up. So the wait then grows faster,
// until they take at most half of it.
type unknownKinds struct {
	workers *Workers
	minute  atomic.Int64 // in which spacing was last found
	spacing atomic.Int64 // the time that the backlog would take at half of the rate limit, or zero
}

func (u *unknownKinds) postpone(ctx context.Context, d *mq.Delivery) error {
	now := u.workers.client.broker.Now()
	if minute := now.Unix() / 60; u.minute.Swap(minute) != minute {
		u.workers.logger.Warn("a job has no handler here, and waits for a worker that has one", "kind", d.Tag, "queue", d.Topic, "job", d.ID)
		u.findSpacing(ctx, d.Topic)
	}
	age := now.Sub(d.StoredAt)
	wait := max(time.Second, min(age/10, 10*time.Minute), min(age, time.Duration(u.spacing.Load())))
	return fmt.Errorf("a worker has no handler for the kind %.100q: %w", d.Tag, mq.Postpone(vary(wait, defaultJitter)))
}

// findSpacing keeps the last value if the broker does not answer.
func (u *unknownKinds) findSpacing(ctx context.Context, queue string) {
	b := u.workers.client.broker
	group, err := b.ConsumerGroup(ctx, queue)
	if err != nil {
		return
	}
	backlog, err := b.Backlog(ctx, queue, queue)
	if err != nil {
		return
	}
	var seconds float64
	for _, limit := range []float64{group.Config.RateLimit, group.Config.TenantRateLimit} {
		if limit > 0 {
			seconds = max(seconds, 2*float64(backlog.Ready+backlog.Retrying)/limit)
		}
	}
	u.spacing.Store(int64(min(seconds, maxWait.Seconds()) * float64(time.Second)))
}
