package router

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (r *Router) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (tx backend.PendingTx, err error) {
	if len(messages) == 0 {
		return r.dir.Shard(0).Prepare(ctx, spec, messages)
	}
	err = r.onLead(ctx, messages, func(ctx context.Context, spread *directory.Spread) error {
		tx, err = r.dir.Shard(spread.Lead).Prepare(ctx, spec, messages)
		if err == nil && spec.Hold {
			r.noteHold(tx.ID, spread.Lead)
		}
		return err
	})
	return tx, err
}

func (r *Router) noteHold(id record.ID, shard int) {
	if !id.IsOwnTx() || id.Shard() != shard {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.holds[id] = shard
	}
}

func (r *Router) takeHold(id record.ID) (shard int, held bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	shard, held = r.holds[id]
	delete(r.holds, id)
	return shard, held
}

// Resolve asks all shards about an ID that a client has chosen. Those of RocketMQ's Go client look like shard 0's own.
func (r *Router) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	if shard, held := r.takeHold(id); held {
		return r.dir.Shard(shard).Resolve(ctx, id, state)
	}
	if id.IsOwnTx() && id.Shard() < r.dir.Known() {
		err := r.dir.Shard(id.Shard()).Resolve(ctx, id, state)
		if r.dir.Known() == 1 || !errors.Is(err, errs.ErrNotFound) && !directory.Unreachable(err) {
			return err
		}
	}
	all, err := r.dir.All(ctx)
	if err != nil {
		return err
	} else if len(all) == 1 {
		return r.dir.Shard(0).Resolve(ctx, id, state)
	}
	patient := forElection(ctx)
	failures := directory.Each(all, func(_, n int) error { return directory.OnShard(n, r.dir.Shard(n).Resolve(patient, id, state)) })
	rank := func(err error) int { // An answer about the transaction beats none, and that beats its absence.
		return slices.Index([]bool{err == nil, !isAbsence(err) && !errors.Is(err, errs.ErrNotFound), isAbsence(err), true}, true)
	}
	return slices.MinFunc(failures, func(a, b error) int { return cmp.Compare(rank(a), rank(b)) })
}

// checks is the calls that wait on the shards for one TxGroup. A call outlasts the NextCheck that has begun it, up to the end of
// that one's context, so that none has to be cancelled whenever another shard has a transaction. The router's lock guards it.
type checks struct {
	asking  map[int]bool
	callers int
	found   chan check
	changed chan struct{} // yields after a call has ended, or there are more shards
}

type check struct {
	tx  backend.PendingTx
	err error
}

func (c *checks) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (r *Router) NextCheck(ctx context.Context, group string) (backend.PendingTx, error) {
	r.mu.Lock()
	c := r.checks[group]
	if c == nil {
		c = &checks{asking: map[int]bool{}, found: make(chan check), changed: make(chan struct{}, 1)}
		r.checks[group] = c
	}
	c.callers++
	r.mu.Unlock()
	defer r.endCheck(group, c, func() { c.callers-- })
	for ctx.Err() == nil {
		r.askForChecks(ctx, group, c)
		select {
		case found := <-c.found:
			return found.tx, found.err
		case <-c.changed:
		case <-ctx.Done():
		case <-r.life.Done():
			return backend.PendingTx{}, r.Err()
		}
	}
	return backend.PendingTx{}, ctx.Err()
}

func (r *Router) endCheck(group string, c *checks, leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	leave()
	c.wake()
	if c.callers == 0 && len(c.asking) == 0 {
		delete(r.checks, group)
	}
}

// askForChecks sees to it that a call waits on each shard.
func (r *Router) askForChecks(ctx context.Context, group string, c *checks) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := range max(r.dir.Known(), 1) {
		if !c.asking[n] && r.life.Err() == nil {
			c.asking[n] = true
			r.background.Go(func() {
				defer r.endCheck(group, c, func() { delete(c.asking, n) })
				r.offerCheck(ctx, group, n, c)
			})
		}
	}
}

func (r *Router) offerCheck(ctx context.Context, group string, n int, c *checks) {
	shard := r.dir.Shard(n)
	tx, err := shard.NextCheck(ctx, group)
	if err != nil && ctx.Err() != nil {
		return
	} else if err == nil {
		r.noteHold(tx.ID, n)
	}
	select {
	case c.found <- check{tx, err}:
		return
	case <-ctx.Done():
	case <-r.life.Done():
	}
	if err == nil {
		r.takeHold(tx.ID)
		_ = shard.Resolve(context.WithoutCancel(ctx), tx.ID, backend.TxFailed) // or else the session's end does it
	}
}

func (r *Router) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	all, err := r.dir.All(ctx)
	if err != nil {
		return nil, err
	}
	return listPage(r, all, after, listing[backend.PendingTx]{
		page:   func(s backend.Shard, after uint64) ([]backend.PendingTx, error) { return s.PendingTxs(ctx, after) },
		cursor: func(tx *backend.PendingTx) *uint64 { return &tx.Serial },
		time:   func(tx *backend.PendingTx) int64 { return tx.PreparedAt },
	})
}
