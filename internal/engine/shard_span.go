package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// A span's branches are prepared first, as half messages. Its deciding shard then stores its own messages with a decision, in one
// commit, and keeps that until every branch has it. So a branch whose span is neither under way, pending nor decided there has
// been rolled back, however long ago that was.

// A branch asks for its verdict after branchCheckTime, and as often until it has heard that its transaction is pending. The
// verdict then comes by itself.
const branchCheckTime = 5 * time.Second

// shareOf returns the messages that are this shard's. The span may be nil.
func (e *core) shareOf(s *backend.Span, messages []backend.Outgoing) []backend.Outgoing {
	if s == nil {
		return messages
	}
	return backend.Share(messages, s.Spread, e.meta.Shard)
}

func (sh *sharding) NewSpan(ctx context.Context) (id record.ID, err error) {
	err = sh.read(ctx, func() error {
		id = sh.txID(sh.nextSerial())
		return nil
	})
	return id, err
}

func (sh *sharding) SendSpan(ctx context.Context, s backend.Span, messages []backend.Outgoing, results []backend.Sent) error {
	sn, own, origin := sh.catalog.engine.sending, sh.shareOf(&s, messages), messages[0].Origin
	return sh.change(ctx, func() error {
		err := sn.admitMayUnlock(ctx, own, admission{across: true, origin: origin, noWait: true})
		if errors.Is(err, errRepeat) {
			return sn.repeatResults(origin, results)
		} else if err != nil {
			return err
		}
		sent := make([]backend.Sent, len(own))
		sn.accept(own, sent)
		backend.Scatter(results, s.Spread, sh.meta.Shard, sent)
		if origin != nil {
			sn.remember(origin, results)
		}
		sh.decideSpan(&s, mqtype.TxCommit, nil)
		return nil
	})
}

// decideSpan takes the lane of a message that is acked with the span, or nil.
func (sh *sharding) decideSpan(s *backend.Span, verdict mqtype.TxState, lane *backend.Lane) {
	if branches := s.Branches(); len(branches) > 0 {
		sh.addDecision(stored.Decision{ID: s.ID.String(), Commit: verdict == mqtype.TxCommit, Shards: branches, Lane: lane})
	}
}

func (s *subscription) laneOf(ref delivery.Ref) *backend.Lane {
	m, _ := s.topic.log.Get(ref.Seq())
	return &backend.Lane{Subscription: s.def.ID, Queue: m.Queue, MessageGroup: string(m.Payload.Field(record.Group))}
}

func (sh *sharding) addDecision(d stored.Decision) {
	stored.Save(sh.journal, d)
	sh.indexDecision(d)
}

func (sh *sharding) indexDecision(d stored.Decision) {
	sh.decisions[record.IDFor(d.ID)] = d
	if s := sh.subscriptionOf(d.Lane); s != nil {
		s.PauseLane(d.Lane.Queue, d.Lane.MessageGroup)
	}
}

func (sh *sharding) subscriptionOf(l *backend.Lane) *subscription {
	if l == nil {
		return nil
	}
	return sh.catalog.subscriptions[l.Subscription]
}

func (sh *sharding) loadDecisions() {
	for _, d := range loadAll[stored.Decision](sh.journal, keys.Decisions) {
		sh.indexDecision(d)
	}
}

func plainDecision(d stored.Decision) backend.Decision {
	plain := backend.Decision{ID: record.IDFor(d.ID), Verdict: mqtype.TxRollback, Shards: d.Shards, Replaced: d.Replaced}
	if d.Commit {
		plain.Verdict = mqtype.TxCommit
	}
	return plain
}

func (sh *sharding) Decision(ctx context.Context, id record.ID) (decision backend.Decision, err error) {
	err = sh.read(ctx, func() error {
		d, ok := sh.decisions[id]
		if !ok {
			return errs.ErrNotFound
		}
		decision = plainDecision(d)
		return sh.awaitConfirmed(ctx)
	})
	return decision, err
}

// ForgetDecision does not wait for its commit, since a decision that comes back is only told again.
func (sh *sharding) ForgetDecision(ctx context.Context, id record.ID) error {
	return sh.read(ctx, func() error {
		err := sh.awaitThaw(ctx)
		d, ok := sh.decisions[id]
		if err != nil || !ok {
			return err
		}
		delete(sh.decisions, id)
		sh.journal.Delete(d.Key())
		if s := sh.subscriptionOf(d.Lane); s != nil {
			s.ResumeLane(d.Lane.Queue, d.Lane.MessageGroup)
			s.notify()
		}
		return nil
	})
}

func (sh *sharding) LeasedTopic(ctx context.Context, r backend.Receipt) (topic string, err error) {
	err = sh.read(ctx, func() error {
		s := sh.catalog.subscriptions[r.Subscription]
		if s == nil || !s.HasLease(r.Ref, r.Token) {
			return errStale
		}
		topic = s.topic.Name
		return nil
	})
	return topic, err
}

// PrepareBranch returns the results that a commit would have now.
func (tr *transacting) PrepareBranch(ctx context.Context, b backend.Branch, messages []backend.Outgoing) (results []backend.Sent, err error) {
	checked := rules.CheckBatch(messages, tr.cfg.MaxBodyBytes)
	if len(messages) == 0 || b.ID.Shard() == tr.cfg.Shard {
		checked = errs.Invalid("a branch needs messages, and another shard that decides it")
	}
	err = tr.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		if tr.txs.Find(b.ID) == nil {
			if err := tr.sending.admitMayUnlock(ctx, messages, admission{half: true, plain: b.Plain, across: true, noWait: true}); err != nil {
				return err
			}
		}
		tx := tr.txs.Find(b.ID)
		if tx == nil && tr.verdict(keys.VerdictMarks.Bytes(b.ID[:])) != mqtype.TxUnknown {
			return fmt.Errorf("%w: span %s is over", errs.ErrConflict, b.ID)
		}
		if tx == nil {
			halves, now := tr.halvesOf(messages), tr.now()
			tx = &txn.Tx{
				ID: b.ID, Serial: tr.nextSerial(), Group: backend.BranchGroup, PreparedAt: now.Wall(), Branch: true, Plain: b.Plain,
				MaxChecks: 1, NextCheck: now.Steady + int64(branchCheckTime), Interval: int64(branchCheckTime),
			}
			tr.add(tx, halves)
			tr.releaseTx(tx, mqtype.TxUnknown)
		}
		for _, h := range tr.txs.Halves(tx) {
			sent, duplicate := tr.findDuplicate(&h)
			if !duplicate {
				sent = backend.Sent{ID: h.ID(), Queue: h.Queue, Offset: backend.Unplaced}
			}
			results = append(results, sent)
		}
		return nil
	})
	return results, err
}

func (tr *transacting) FinishBranch(ctx context.Context, id record.ID, verdict mqtype.TxState) (results []backend.Sent, err error) {
	err = tr.change(ctx, func() error {
		if err := cmp.Or(rules.CheckEnum("TxState", verdict, mqtype.TxRollback), tr.loadVerdictMayUnlock(ctx, id, verdict)); err != nil {
			return err
		}
		switch tx, key := tr.txs.Find(id), keys.VerdictMarks.Bytes(id[:]); {
		case tx != nil && tx.Branch:
			results = make([]backend.Sent, len(tr.txs.Halves(tx)))
			tr.decide(tx, verdict, results)
		case tx == nil && tr.verdict(key) == mqtype.TxUnknown: // Its messages may still be on their way.
			tr.recordVerdict(key, verdict)
		}
		return nil
	})
	return results, err
}

func (tr *transacting) Halves(ctx context.Context, id record.ID) (pending backend.PendingTx, err error) {
	look := func() {
		pending = backend.PendingTx{}
		if tx := tr.txs.Find(id); tx != nil {
			pending = tr.pendingTx(tx, tr.txs.Halves(tx))
		}
	}
	err = tr.inspect(ctx, func() error {
		err := tr.loadMayUnlock(ctx, look)
		look()
		if err == nil && pending.ID != id {
			return fmt.Errorf("transaction %s %w", id, errs.ErrNotFound)
		}
		return err
	})
	return pending, err
}
