package relay

import (
	"cmp"
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// A call that only has to be repeated on the next engine is in methods_gen.go. These need more.

// Poll waits for a successor as it would for a message.
func (r *Relay) Poll(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	c := waitingFor(id, req.Wait)
	return get(ctx, r, c, func(e *engine.Engine) ([]backend.Record, error) {
		req.Wait = c.remaining(req.Wait)
		return e.Poll(ctx, id, req)
	})
}

// Peers also waits for a successor, if it waits for a change.
func (r *Relay) Peers(ctx context.Context, c backend.ConsumerID, known []string) ([]string, error) {
	return get(ctx, r, caller{consumer: c, waits: known != nil}, func(e *engine.Engine) ([]string, error) { return e.Peers(ctx, c, known) })
}

// Await waits for a successor.
func (r *Relay) Await(ctx context.Context, group, topic string, id record.ID) (mqtype.Result, error) {
	return get(ctx, r, caller{waits: true}, func(e *engine.Engine) (mqtype.Result, error) { return e.Await(ctx, group, topic, id) })
}

// Cancellations waits for a successor.
func (r *Relay) Cancellations(ctx context.Context, c backend.ConsumerID, known []backend.Claim) ([]backend.Claim, error) {
	return get(ctx, r, caller{consumer: c, waits: true}, func(e *engine.Engine) ([]backend.Claim, error) { return e.Cancellations(ctx, c, known) })
}

// Layout, Chores and Ready wait for a successor.

func (r *Relay) Layout(ctx context.Context, known backend.Layout) (backend.Layout, error) {
	return get(ctx, r, caller{waits: true}, func(e *engine.Engine) (backend.Layout, error) { return e.Layout(ctx, known) })
}

func (r *Relay) Chores(ctx context.Context, known uint64) (backend.Chores, error) {
	return get(ctx, r, caller{waits: true}, func(e *engine.Engine) (backend.Chores, error) { return e.Chores(ctx, known) })
}

func (r *Relay) Ready(ctx context.Context, c backend.ConsumerID) error {
	return r.do(ctx, caller{consumer: c, waits: true}, func(e *engine.Engine) error { return e.Ready(ctx, c) })
}

// Export ends with its engine, and so does ExportPin.
func (r *Relay) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return r.export(func(e *engine.Engine) iter.Seq2[storage.Op, error] { return e.Export(ctx) })
}

func (r *Relay) ExportPin(ctx context.Context, token string) iter.Seq2[storage.Op, error] {
	return r.export(func(e *engine.Engine) iter.Seq2[storage.Op, error] { return e.ExportPin(ctx, token) })
}

func (r *Relay) export(entries func(*engine.Engine) iter.Seq2[storage.Op, error]) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		e := r.Engine()
		for op, err := range entries(e) {
			if err != nil && refusedByStop(e, err) {
				err = cmp.Or(r.checkAvailable(), errInterrupted)
			}
			if !yield(op, err) {
				return
			}
		}
	}
}
