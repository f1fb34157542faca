package quota

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// Wrap returns a backend whose calls return messages only once the account in their context, if any, has room for
// them. A call that waits holds no message, so no lease runs meanwhile, and other consumers may have the messages.
func Wrap(b backend.Backend) backend.Backend { return admitting{b} }

type admitting struct{ backend.Backend }

// Retry makes a call until it no longer returns ErrNoRoom. It keeps nothing of an answer that has been refused.
func Retry[T any](ctx context.Context, call func(*Account) (T, error)) (T, error) {
	for a := From(ctx); ; {
		res, err := call(a)
		if !errors.Is(err, ErrNoRoom) {
			return res, err
		}
		if err := a.awaitWanted(ctx); err != nil {
			var none T
			return none, err
		}
	}
}

// remaining returns what is left of a wait. One that is not positive stays as it is.
func remaining(wait time.Duration, began time.Time) time.Duration {
	if wait <= 0 {
		return wait
	}
	return max(wait-time.Since(began), 1)
}

func sizeOf(records []backend.Record) (size int) {
	for i := range records {
		size += len(records[i].Payload)
	}
	return size
}

// admitLeases gives back leases that find no room. An engine has admitted its own, so these are from another process.
func (b admitting) admitLeases(ctx context.Context, a *Account, c backend.ConsumerID, leases []backend.Lease) ([]backend.Lease, error) {
	size := 0
	for i := range leases {
		size += len(leases[i].Payload)
	}
	if a.Admit(len(leases), size) == nil {
		return leases, nil
	}
	outcomes := backend.Unused(leases)
	clear(leases)
	_ = b.Settle(context.WithoutCancel(ctx), c, outcomes) // It fails only for leases that have ended, or soon will.
	return nil, ErrNoRoom
}

func (b admitting) Receive(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	wait, began := req.Wait, time.Now()
	return Retry(ctx, func(a *Account) ([]backend.Lease, error) {
		req.Wait = remaining(wait, began)
		leases, err := b.Backend.Receive(ctx, c, req)
		if err != nil {
			return nil, err
		}
		return b.admitLeases(ctx, a, c, leases)
	})
}

func (b admitting) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, into []backend.Lease) ([]backend.Lease, error) {
	return Retry(ctx, func(a *Account) ([]backend.Lease, error) {
		leases, err := b.Backend.Next(ctx, c, done, into)
		done = nil
		if err != nil {
			return nil, err
		}
		return b.admitLeases(ctx, a, c, leases)
	})
}

func (b admitting) NextBatch(ctx context.Context, c backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	return Retry(ctx, func(a *Account) ([]backend.Lease, error) {
		leases, err := b.Backend.NextBatch(ctx, c, req)
		req.Linger = 0 // The messages of a second try have lingered already.
		if err != nil {
			return nil, err
		}
		return b.admitLeases(ctx, a, c, leases)
	})
}

// Poll leaves the admission to the engine, since what has been polled cannot be given back.
func (b admitting) Poll(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	wait, began := req.Wait, time.Now()
	return Retry(ctx, func(*Account) ([]backend.Record, error) {
		req.Wait = remaining(wait, began)
		return b.Backend.Poll(ctx, c, req)
	})
}

func (b admitting) Read(ctx context.Context, c backend.ConsumerID, req backend.ReadRequest) (backend.ReadResult, error) {
	return Retry(ctx, func(a *Account) (backend.ReadResult, error) {
		count, size := a.Limit()
		req.Max, req.MaxBytes = min(req.Max, count), min(req.MaxBytes, size)
		s, err := b.Backend.Read(ctx, c, req)
		req.Wait = 0 // A second try must not sleep on the room that it has waited for.
		if err != nil {
			return s, err
		}
		return s, a.Admit(len(s.Records), sizeOf(s.Records))
	})
}

func (b admitting) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	next := from
	records, err := Retry(ctx, func(a *Account) (records []backend.Record, err error) {
		records, next, err = b.Backend.Browse(ctx, topic, q, from)
		if err != nil {
			return records, err
		}
		return records, a.Admit(len(records), sizeOf(records))
	})
	return records, next, err
}

func (b admitting) FindByID(ctx context.Context, topic string, id record.ID) (backend.Record, error) {
	return Retry(ctx, func(a *Account) (backend.Record, error) {
		r, err := b.Backend.FindByID(ctx, topic, id)
		if err != nil {
			return r, err
		}
		return r, a.Admit(1, len(r.Payload))
	})
}

func (b admitting) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	return Retry(ctx, func(a *Account) ([]backend.PendingTx, error) {
		txs, err := b.Backend.PendingTxs(ctx, after)
		if err != nil {
			return txs, err
		}
		count, size := 0, 0
		for _, tx := range txs {
			count += len(tx.Messages)
			size += sizeOf(tx.Messages)
		}
		return txs, a.Admit(count, size)
	})
}
