package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

var errStale = fmt.Errorf("%w: the lease has expired, or has been settled or reset", errs.ErrStaleReceipt)

func (dl *delivering) Settle(ctx context.Context, id backend.ConsumerID, outcomes []backend.Outcome) error {
	return dl.settle(ctx, func() (*consumer, error) { return dl.findConsumer(id) }, outcomes)
}

func (dl *delivering) SettleAs(ctx context.Context, group string, outcomes []backend.Outcome) error {
	c := &consumer{ConsumerSpec: backend.ConsumerSpec{Group: group, Kind: backend.Simple}, engine: dl.catalog.engine} // It is never opened.
	return dl.settle(ctx, func() (*consumer, error) { return c, nil }, outcomes)
}

func (dl *delivering) settle(ctx context.Context, find func() (*consumer, error), outcomes []backend.Outcome) error {
	return dl.call(ctx, func() (*journal.Commit, error) {
		c, err := find()
		if err != nil {
			return nil, err
		}
		var failures []error
		var last journal.Ticket
		settle := func(o *backend.Outcome, noWait bool) (over bool) {
			switch s, err := c.settleMayUnlock(ctx, o, noWait); {
			case err == nil:
				s.saved()
				last = max(last, s.SavedIn())
			case errors.Is(err, errs.ErrWouldWait) && o.Span == nil:
				return false
			default:
				failures = append(failures, fmt.Errorf("receipt %s: %w", o.Receipt.AppendTo(nil), err))
			}
			return true
		}
		// An ack that has to wait for room goes last, or the other leases would run out. Sends keep their order.
		var waiting []*backend.Outcome
		for i := range outcomes {
			if o := &outcomes[i]; len(waiting) > 0 && len(o.Sends) > 0 || !settle(o, true) {
				waiting = append(waiting, o)
			}
		}
		for _, o := range waiting {
			settle(o, false)
		}
		return dl.journal.Demand(last, dl.cfg.Confirm), errors.Join(failures...)
	})
}

// admitSendsMayUnlock admits what is to be sent with an ack, if its lease is in force. It may let go of the lock.
func (s *subscription) admitSendsMayUnlock(ctx context.Context, o *backend.Outcome, noWait bool) error {
	s.Expire()
	if !s.HasLease(o.Receipt.Ref, o.Receipt.Token) {
		return nil
	}
	err := rules.CheckBatch(o.Sends, s.engine.cfg.MaxBodyBytes)
	if err == nil {
		acked := topiclog.Message{Seq: o.Receipt.Ref.Seq()}
		if s.topic.Config.MaxBytes > 0 {
			acked, _ = s.topic.log.Get(o.Receipt.Ref.Seq())
		}
		across := o.Span != nil // Its branches hold room, so its host does the waiting.
		err = s.engine.sending.admitMayUnlock(ctx, s.engine.shareOf(o.Span, o.Sends), admission{source: s.topic, acked: acked, noWait: noWait || across, across: across})
	}
	if err != nil {
		s.changed()
		return fmt.Errorf("send on ack: %w", err)
	}
	return nil
}

// admitResultMayUnlock lets go of the lock if the disk has no room for a result, while space is freed.
func (s *subscription) admitResultMayUnlock(ctx context.Context, result string) error {
	err := backend.CheckResult(result)
	for err == nil && !s.HasRoom(len(result)) {
		err = s.engine.upkeep.freeDiskMayUnlock(ctx)
	}
	switch {
	case err != nil:
		return fmt.Errorf("store the result: %w", err)
	case s.deleted:
		return errStale
	}
	return nil
}

// loadOutcomeMayUnlock may let go of the lock. The outcome of a handler counts even if ctx has ended.
func (s *subscription) loadOutcomeMayUnlock(ctx context.Context, ref delivery.Ref, v delivery.Verdict, withMessage bool) error {
	_ = s.engine.loadMayUnlock(ctx, func() {
		s.PreviewSettle(ref, v)
		if withMessage {
			s.topic.log.Get(ref.Seq())
		}
	})
	if s.deleted {
		return errStale
	}
	return s.engine.closedOrErr()
}

// settleMayUnlock applies an outcome. With noWait, it fails with errs.ErrWouldWait instead of waiting for room.
func (c *consumer) settleMayUnlock(ctx context.Context, o *backend.Outcome, noWait bool) (*subscription, error) {
	e, r, outcome := c.engine, o.Receipt, o.Outcome
	s := e.catalog.subscriptions[r.Subscription]
	if s == nil {
		return nil, errStale
	}
	if s.group.Name != c.Group {
		return nil, errs.Invalid("it belongs to consumer group %q, not to %q", s.group.Name, c.Group)
	}
	if outcome.Verdict == delivery.Extend {
		if err := rules.CheckDuration("the invisible duration", outcome.Delay); err != nil {
			return nil, err
		}
	} else if outcome.Verdict != delivery.Ack {
		outcome.Delay, outcome.Reason = time.Duration(span(outcome.Delay)), rules.ClipReason(outcome.Reason)
	}

	if outcome.Verdict == delivery.Ack && outcome.Result != "" && s.HasLease(r.Ref, r.Token) {
		if err := s.admitResultMayUnlock(ctx, outcome.Result); err != nil {
			return nil, err
		}
	}
	sends := outcome.Verdict == delivery.Ack && len(o.Sends) > 0
	if spares := sends && (s.topic.Config.MaxBytes > 0 || o.Span != nil); spares || s.SettleMayRead(r.Ref, outcome.Verdict) {
		if err := s.loadOutcomeMayUnlock(ctx, r.Ref, outcome.Verdict, spares); err != nil {
			return nil, err
		}
	}
	if sends {
		if err := s.admitSendsMayUnlock(ctx, o, noWait); err != nil {
			return nil, err
		} else if s.deleted {
			return nil, errStale
		}
	}

	s.Expire()
	if c.Foreign {
		c.noteSettling(s, r)
	}
	if sends && o.Span != nil && s.HasLease(r.Ref, r.Token) {
		e.sharding.decideSpan(o.Span, mqtype.TxCommit, s.laneOf(r.Ref))
	}
	lane, held := s.Settle(r.Ref, r.Token, outcome)
	s.changed()
	repeatable := c.Kind == backend.Simple && outcome.Verdict == delivery.Ack
	switch {
	case !held && repeatable && e.delivering.acked.has(r.Token):
		return s, nil
	case !held:
		return nil, errStale
	case repeatable:
		e.delivering.acked.add(r.Token)
	}
	if sends {
		s.topic.passKeyOn(o.Sends, r.Ref.Seq())
		e.sending.accept(e.shareOf(o.Span, o.Sends), nil)
		s.fence(lane, noConsumer)
	} else if lane != "" {
		s.handOver(lane, c)
	}
	return s, nil
}

func (s *subscription) DeadLetter(m topiclog.Message, attempts int, reason string) {
	dead := record.DeadLetter{Topic: s.topic.Name, Group: s.group.Name, Reason: reason, Attempts: attempts, TopicID: s.topic.ID, Seq: m.Seq}
	payload := m.Payload.WithID(s.topic.log.ID(m)).With(record.OnlyFor, nil).WithDeadLetter(dead)
	t := s.engine.catalog.useTopic(s.group.deadLetterTopic())
	t.append(backend.AnyQueue, payload, nil)
	t.noteLast(mqtype.TraceEvent{Kind: mqtype.TraceStored})
	s.engine.journal.Confirm()
	s.logDeadLetter(m, attempts)
}

// recentTokens remembers the last of a series of leases, for instance so that a repeated ack can be told from a stale one.
// Tokens are drawn in sequence, so each map has a word of bits for 64 neighbours.
type recentTokens struct {
	newer, older map[uint64]uint64
	count        int // of the tokens added to newer
}

const recentTokenCount = 1 << 15

func (r *recentTokens) add(token uint64) {
	if r.newer == nil || r.count == recentTokenCount {
		*r = recentTokens{newer: map[uint64]uint64{}, older: r.newer}
	}
	if word, bit := r.newer[token/64], uint64(1)<<(token%64); word&bit == 0 {
		r.newer[token/64] = word | bit
		r.count++
	}
}

func (r *recentTokens) remove(token uint64) {
	for _, words := range []map[uint64]uint64{r.newer, r.older} {
		if word, ok := words[token/64]; ok {
			words[token/64] = word &^ (1 << (token % 64))
		}
	}
}

func (r *recentTokens) has(token uint64) bool {
	return (r.newer[token/64]|r.older[token/64])>>(token%64)&1 != 0
}

func (r *recentTokens) clone() recentTokens {
	return recentTokens{maps.Clone(r.newer), maps.Clone(r.older), r.count}
}
