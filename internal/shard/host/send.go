package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

func (h *Host) SendAcross(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	if err := rules.CheckBatch(messages, h.cfg.MaxBodyBytes); err != nil || len(messages) == 0 {
		return err
	}
	origin := messages[0].Origin
	whole := span{messages: messages, results: results, branch: backend.Branch{Plain: true}, noWait: origin != nil && origin.NoWait}
	return h.route(ctx, whole, func(s *span) error {
		if h.isLocal(s) {
			return h.creating(ctx, topicsOf(messages), func() error { return h.Send(ctx, messages, results) })
		}
		decided, err := h.conclude(ctx, s, h.prepare(ctx, s, func() error { return h.SendSpan(ctx, s.Span, messages, results) }))
		if err == nil && !decided { // It is a repeat, whose first has perhaps yet to reach its branches.
			err = h.tellAll(ctx, s.Branches())
		}
		if err != nil {
			return err
		}
		return cmp.Or(directory.Each(s.Branches(), func(_, n int) error { return h.reviewKeys(h.finishing(ctx), s, n) })...)
	})
}

// reviewKeys corrects the results of a branch whose answer to the commit has been lost. They are those of its preparing, and another
// send may have taken a dedup key since then.
func (h *Host) reviewKeys(ctx context.Context, s *span, n int) error {
	doubtful := map[string][]int{} // by topic
	for i, m := range s.messages {
		keyed := m.Head.Has(record.DedupKey) && m.Head.DedupMode() == mqtype.DedupWithinWindow
		if keyed && s.Spread[i] == n && !s.results[i].Duplicate && s.results[i].Offset == backend.Unplaced {
			doubtful[m.Topic] = append(doubtful[m.Topic], i)
		}
	}
	for topic, places := range doubtful {
		q := backend.KeyQuery{Topic: topic}
		for _, i := range places {
			head := record.Header{DedupKey: string(s.messages[i].Head.Field(record.DedupKey))}.Encode()
			q.Messages = append(q.Messages, backend.KeyedMessage{Head: head})
		}
		var held backend.HeldKeys
		err := h.dir.Retry(ctx, func() (err error) {
			held, err = h.shard(n).HeldKeys(ctx, q)
			return err
		})
		if err != nil && !errors.Is(err, errs.ErrNotFound) {
			return fmt.Errorf("%w: it is stored, but shard %d does not say whether as a duplicate: %s", errs.ErrOutcomeUnknown, n, err.Error())
		}
		for at, key := range held.Keys[:min(len(held.Keys), len(places))] {
			if result := &s.results[places[at]]; key.Duplicate && key.ID != result.ID {
				*result = key.Sent
			}
		}
	}
	return nil
}

// tellAll tells the decisions that concern some shards.
func (h *Host) tellAll(ctx context.Context, shards []int) error {
	chores, err := h.Chores(ctx, 0)
	if err != nil {
		return fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, err)
	}
	for _, d := range chores.Decisions {
		if slices.ContainsFunc(d.Shards, func(n int) bool { return slices.Contains(shards, n) }) {
			err = cmp.Or(err, h.tell(ctx, d, nil))
		}
	}
	return err
}

func (h *Host) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (tx backend.PendingTx, err error) {
	prepare := func() error {
		tx, err = h.Part.Prepare(ctx, spec, messages)
		return err
	}
	if err := prepare(); !directory.Moved(err) {
		return h.completePrepared(ctx, spec, tx, err)
	}
	if _, chosen := messages[0].Head.ClientID(); chosen { // That ID has to be the transaction's, so its shard has to decide it.
		err = h.creating(ctx, topicsOf(messages), prepare)
		return tx, err
	}
	origin := messages[0].Origin
	err = h.route(ctx, span{messages: messages, noWait: origin != nil && origin.NoWait}, func(s *span) error {
		spec.Span = nil
		if h.isLocal(s) {
			return h.creating(ctx, topicsOf(messages), prepare)
		}
		spec.Span = &s.Span
		err := h.prepare(ctx, s, prepare)
		if err != nil || tx.ID != s.ID { // Another ID is that of the first call, of which this is a repeat.
			_, err = h.conclude(ctx, s, err)
		}
		return err
	})
	return h.completePrepared(ctx, spec, tx, err)
}

func (h *Host) completePrepared(ctx context.Context, spec backend.TxSpec, tx backend.PendingTx, err error) (backend.PendingTx, error) {
	if err != nil {
		return tx, err
	}
	if err := h.complete(h.finishing(ctx), &tx); err != nil {
		if spec.Hold {
			_ = h.Part.Resolve(h.life, tx.ID, mqtype.TxUnknown) // It fails only if the engine has stopped.
		}
		return backend.PendingTx{}, fmt.Errorf("%w: the transaction is left to its checker: %s", errs.ErrOutcomeUnknown, err.Error())
	}
	return tx, nil
}

// complete adds the messages of a transaction's branches, in their places. Those of a topic that has been deleted are gone.
func (h *Host) complete(ctx context.Context, tx *backend.PendingTx) error {
	if tx.Spread == nil {
		return nil
	}
	all := make([]backend.Record, len(tx.Spread))
	backend.Scatter(all, tx.Spread, h.cfg.Shard, tx.Messages)
	err := cmp.Or(directory.Each((&backend.Span{ID: tx.ID, Spread: tx.Spread}).Branches(), func(_, n int) error {
		branch, err := h.shard(n).Halves(ctx, tx.ID)
		if errors.Is(err, errs.ErrNotFound) {
			return nil
		}
		backend.Scatter(all, tx.Spread, n, branch.Messages)
		return directory.OnShard(n, err)
	})...)
	tx.Messages = slices.DeleteFunc(all, func(r backend.Record) bool { return r.Topic == "" })
	return err
}

// NextCheck passes over a transaction while one of its branches is out of reach.
func (h *Host) NextCheck(ctx context.Context, group string) (backend.PendingTx, error) {
	if group == backend.BranchGroup {
		return backend.PendingTx{}, errs.Invalid("TxGroup %q is reserved", group)
	}
	for {
		tx, err := h.Part.NextCheck(ctx, group)
		if err != nil {
			return tx, err
		}
		err = h.complete(backend.WithPatience(ctx, directory.Brief), &tx)
		if err == nil && len(tx.Messages) > 0 {
			return tx, nil
		}
		state := backend.TxFailed
		if err == nil { // All of its topics have been deleted, or it has had its verdict meanwhile.
			state = mqtype.TxRollback
		}
		_ = h.Resolve(h.life, tx.ID, state) // or else it is checked again
	}
}

func (h *Host) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	page, err := h.Part.PendingTxs(ctx, after)
	for i := 0; i < len(page) && err == nil; i++ {
		err = h.complete(ctx, &page[i])
	}
	return page, err
}

func (h *Host) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	if !h.sharded() || !backend.IsVerdict(state) {
		return h.Part.Resolve(ctx, id, state)
	}
	err := h.dir.Retry(ctx, func() error { return h.Part.Resolve(ctx, id, state) })
	d, failure := h.Decision(h.life, id)
	switch {
	case errors.Is(failure, errs.ErrNotFound):
		return err
	case failure != nil:
		return cmp.Or(err, fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, failure))
	case d.Verdict == mqtype.TxRollback: // Nothing can overtake it.
		_ = h.tell(backend.WithPatience(ctx, directory.Brief), d, nil)
		return err
	}
	return cmp.Or(err, h.tell(h.finishing(ctx), d, nil))
}
