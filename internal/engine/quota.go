package engine

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// limit lowers a receive's bounds to what its server, if any, has memory for.
func (r *receive) limit(ctx context.Context) {
	r.account = quota.From(ctx)
	count, size := r.account.Limit()
	r.Max, r.maxBytes = min(r.Max, count), min(receiveBytes, size)
}

// admitAnswer charges a receive's server for its leases. If that has no room, it takes them back as if they had never
// been out, and returns quota.ErrNoRoom. It has to follow each take, and to precede each sleep.
func (e *Engine) admitAnswer(r *receive) error {
	err := r.account.Admit(len(r.leases), r.size)
	if err == nil {
		return nil
	}
	for _, l := range slices.Backward(r.leases) { // Each goes to the front.
		if s := e.subscriptions[l.Receipt.Subscription]; s != nil {
			s.Settle(l.Receipt.Ref, l.Receipt.Token, delivery.Outcome{Verdict: delivery.Unused})
			s.changed()
		}
	}
	clear(r.leases)
	r.leases = r.leases[:0]
	return err
}
