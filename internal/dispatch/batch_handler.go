package dispatch

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// With a BatchHandler, a worker starts all of its leases at once. The workers take turns to fetch, so that one batch is
// filled before the next is begun.

// BatchHandler handles leases, and returns an outcome for each. It may change the slice.
type BatchHandler func(context.Context, []backend.Lease) []backend.Outcome

// batching is what the workers of a RunBatch share.
type batching struct {
	handler BatchHandler
	request backend.BatchRequest
	turn    chan struct{} // holds a value while a worker fetches
}

// RunBatch is Run for a handler of batches.
func (c *Consumer) RunBatch(ctx context.Context, h BatchHandler, req backend.BatchRequest) error {
	return c.run(ctx, &pool{batching: &batching{handler: h, request: req, turn: make(chan struct{}, 1)}})
}

// fetch reports outcomes, and waits for the worker's turn and then for a batch.
func (b *batching) fetch(ctx context.Context, c *Consumer, done []backend.Outcome) ([]backend.Lease, error) {
	if len(done) > 0 {
		if _, err := c.host.Backend.Next(ctx, c.cfg.ID, done, nil); err != nil {
			return nil, err
		}
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return c.host.Backend.NextBatch(ctx, c.cfg.ID, b.request)
}

// callBatchHandler runs the handler on all of the worker's leases.
func (w *worker) callBatchHandler(ctx context.Context) []backend.Outcome {
	w.mu.Lock()
	leases := w.leases
	w.mu.Unlock()
	whole := slices.Clone(leases)
	for i := range leases {
		if len(leases[i].Payload) >= largePayload {
			w.dropBody(&leases[i])
		}
	}
	return w.pool.batching.handler(ctx, whole)
}

// releaseFollowers replaces the outcomes of the leases that follow a failed one in their lane. Those come again behind
// it, whatever the handler has made of them.
func releaseFollowers(leases []backend.Lease, outcomes []backend.Outcome) {
	failed := map[uint64]bool{}
	for i := range leases {
		if follows := leases[i].Follows; follows != 0 && failed[follows] {
			outcomes[i] = backend.Outcome{Receipt: leases[i].Receipt, Outcome: delivery.Outcome{Verdict: delivery.Release}}
		}
		if outcomes[i].Verdict != delivery.Ack {
			failed[leases[i].Receipt.Token] = true
		}
	}
}
