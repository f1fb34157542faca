package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

func hasSends(o backend.Outcome) bool { return len(o.Sends) > 0 && o.Verdict == delivery.Ack }

// Next turns an ack whose sends fail into what the engine would.
func (h *Host) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	for h.sharded() {
		i := slices.IndexFunc(done, hasSends)
		if i < 0 {
			break
		}
		if _, err := h.Part.Next(ctx, c, done[:i], nil); err != nil {
			return nil, err
		}
		report := func(o backend.Outcome) error {
			_, err := h.Part.Next(ctx, c, []backend.Outcome{o}, nil)
			return err
		}
		// The ack counts even if the consumer is stopping, but it does not wait for room then.
		err := h.ack(h.detached(directory.Election), done[i], true, report)
		if errors.Is(err, errs.ErrWouldWait) {
			err = h.ack(backend.WithPatience(ctx, directory.Election), done[i], false, report)
		}
		if err != nil && !errors.Is(err, errs.ErrOutcomeUnknown) && !errors.Is(err, errs.ErrStaleReceipt) {
			if err := report(failedAck(ctx, done[i].Receipt, err)); err != nil {
				return nil, err
			}
		}
		done = done[i+1:]
	}
	return h.Part.Next(ctx, c, done, leases)
}

// failedAck spends an attempt only if the sends have been refused.
func failedAck(ctx context.Context, receipt backend.Receipt, cause error) backend.Outcome {
	o := delivery.Outcome{Verdict: delivery.Retry, Reason: cause.Error()}
	switch {
	case ctx.Err() != nil && errors.Is(cause, ctx.Err()), errors.Is(cause, context.Canceled):
		o.Verdict = delivery.Release
	case errors.Is(cause, errs.ErrUnavailable), errors.Is(cause, errs.ErrClosed):
		o.Verdict, o.Delay = delivery.Postpone, backend.ShardPause
	}
	return backend.Outcome{Receipt: receipt, Outcome: o}
}

func (h *Host) Settle(ctx context.Context, c backend.ConsumerID, outcomes []backend.Outcome) error {
	return h.settleWith(ctx, outcomes, func(outcomes []backend.Outcome) error { return h.Part.Settle(ctx, c, outcomes) })
}

func (h *Host) SettleAs(ctx context.Context, group string, outcomes []backend.Outcome) error {
	return h.settleWith(ctx, outcomes, func(outcomes []backend.Outcome) error { return h.Part.SettleAs(ctx, group, outcomes) })
}

// settleWith keeps all outcomes in one call unless some send to other shards. Those with sends then go last, one at a time.
func (h *Host) settleWith(ctx context.Context, outcomes []backend.Outcome, settle func([]backend.Outcome) error) error {
	if !h.sharded() || !slices.ContainsFunc(outcomes, func(o backend.Outcome) bool { return hasSends(o) && !h.takesAll(ctx, o.Sends) }) {
		return settle(outcomes)
	}
	failures := []error{settle(slices.DeleteFunc(slices.Clone(outcomes), hasSends))}
	for _, o := range outcomes {
		if !hasSends(o) {
			continue
		}
		var refusal error
		err := h.ack(ctx, o, false, func(o backend.Outcome) error {
			refusal = settle([]backend.Outcome{o})
			return refusal
		})
		if err != nil && !errors.Is(err, refusal) {
			err = fmt.Errorf("receipt %s: %w", o.Receipt.AppendTo(nil), err)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// takesAll reports whether this shard can store messages as they are.
func (h *Host) takesAll(ctx context.Context, messages []backend.Outgoing) bool {
	spread, err := h.dir.Spread(backend.WithPatience(ctx, directory.Brief), messages, directory.Chooser{Prefer: h.cfg.Shard})
	return err == nil && !spread.Across
}

// ack has settle apply an ack with sends, once the other shards have prepared theirs.
func (h *Host) ack(ctx context.Context, o backend.Outcome, noWait bool, settle func(backend.Outcome) error) error {
	source, err := h.LeasedTopic(ctx, o.Receipt)
	if errors.Is(err, errs.ErrStaleReceipt) || rules.CheckBatch(o.Sends, h.cfg.MaxBodyBytes) != nil { // The engine says what is wrong.
		return settle(o)
	} else if err != nil {
		return err
	}
	settled := false
	apply := func() error {
		settled = true
		return settle(o)
	}
	err = h.route(ctx, span{messages: o.Sends, source: source, branch: backend.Branch{Plain: true}, noWait: noWait}, func(s *span) error {
		o.Span, settled = nil, false
		if h.isLocal(s) {
			return h.creating(ctx, topicsOf(o.Sends), apply)
		}
		o.Span = &s.Span
		_, err := h.conclude(ctx, s, h.prepare(ctx, s, apply))
		return err
	})
	if err != nil && !settled {
		return fmt.Errorf("send on ack: %w", err)
	}
	return err
}
