package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// transacting owns the half messages.
//
// They are admitted when they are prepared, so no limit can refuse their commit. The first verdict is final, and is stored
// in the same batch as its effect. A transaction that somebody holds is given to no checker.
type transacting struct {
	*core
	catalog *catalog
	upkeep  *upkeep
	sending *sending

	checks   checkWaiters
	unbundle alarm // gives their own keys to the transactions that last
}

const verdictMemory = 24 * time.Hour

// bundleTime is the longest that a transaction stays in a bundle.
const bundleTime = time.Second

// checkWaiters is how checkers wait for a transaction to fall due.
type checkWaiters struct {
	due   signal
	alarm alarm // raises due

	overdue    alarm // logs checks that nobody has taken
	quietUntil int64
}

func (tr *transacting) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (pending backend.PendingTx, err error) {
	checked := cmp.Or(rules.CheckTxSpec(spec, len(messages)), rules.CheckBatch(messages, tr.cfg.MaxBodyBytes))
	var tx *txn.Tx
	err = tr.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		origin, own := messages[0].Origin, tr.shareOf(spec.Span, messages)
		if err := tr.sending.admitMayUnlock(ctx, own, admission{half: true, across: spec.Span != nil, origin: origin, noWait: spec.Span != nil || origin != nil && origin.NoWait}); errors.Is(err, errRepeat) {
			first, err := tr.repeatTx(origin)
			if err != nil {
				return err
			}
			pending = tr.pendingTx(first, tr.txs.Halves(first))
			if spec.Hold && tr.txs.Hold(first) {
				tx = first
			}
			return nil
		} else if err != nil {
			return err
		}
		id, chosen := messages[0].Head.ClientID()
		if first := tr.txs.Find(id); chosen && first != nil {
			pending, err = tr.preparedBefore(first, messages)
			return err
		}
		halves := tr.halvesOf(own)
		serial, now := tr.nextSerial(), tr.now()
		var spread []int
		switch {
		case spec.Span != nil:
			id, spread = spec.Span.ID, spec.Span.Spread
		case !chosen:
			id = tr.txID(serial)
		}
		tx = &txn.Tx{
			ID: id, Serial: serial, Group: spec.Group, PreparedAt: now.Wall(),
			MaxChecks: spec.MaxChecks, NextCheck: now.Steady + int64(spec.FirstCheck), Interval: int64(spec.CheckInterval), Spread: spread,
		}
		tr.add(tx, halves)
		if origin != nil {
			tr.sending.remember(origin, []backend.Sent{{ID: id, Offset: backend.Unplaced}})
		}
		pending = tr.pendingTx(tx, halves)
		if !spec.Hold {
			tr.releaseTx(tx, mqtype.TxUnknown)
		}
		return nil
	})
	if err != nil && tx != nil && spec.Hold {
		_ = tr.Resolve(context.WithoutCancel(ctx), tx.ID, mqtype.TxUnknown) // fails only if the broker has stopped
	}
	return pending, err
}

func (e *core) txID(serial uint64) record.ID {
	return record.NewUnplacedID(e.epoch, keys.FirstID(e.meta.Shard), serial)
}

// halvesOf takes messages that have been admitted.
func (tr *transacting) halvesOf(messages []backend.Outgoing) []txn.Half {
	halves := make([]txn.Half, len(messages))
	for i := range messages {
		t := tr.catalog.useTopic(messages[i].Topic)
		halves[i] = txn.Half{Topic: t.ID, Waiting: t.unplaced(&messages[i])}
	}
	return halves
}

func (tr *transacting) add(tx *txn.Tx, halves []txn.Half) {
	tr.txs.Add(tx, halves)
	tr.alarms.set(&tr.unbundle, tr.now().Steady+int64(bundleTime))
}

// preparedBefore answers a client that repeats a send. The ID that it chose for its message is the transaction's too.
func (tr *transacting) preparedBefore(tx *txn.Tx, messages []backend.Outgoing) (backend.PendingTx, error) {
	pending := tr.pendingTx(tx, tr.txs.Halves(tx))
	if had := pending.Messages; len(had) != 1 || len(messages) != 1 || had[0].Topic != messages[0].Topic || !bytes.Equal(had[0].Payload.Body(), messages[0].Body) {
		return backend.PendingTx{}, fmt.Errorf("%w: another message with the ID %.128q awaits its verdict", errs.ErrConflict, messages[0].Head.Client().ID)
	}
	return pending, nil
}

func (tr *transacting) pendingTx(tx *txn.Tx, halves []txn.Half) backend.PendingTx {
	pending := backend.PendingTx{ID: tx.ID, Serial: tx.Serial, Group: tx.Group, PreparedAt: tx.PreparedAt, Checks: tx.Checks, Parked: tx.Parked(), Spread: tx.Spread}
	for i := range halves {
		pending.Messages = append(pending.Messages, tr.catalog.topicsByID[halves[i].Topic].waitingRecord(&halves[i].Waiting))
	}
	return pending
}

func (tr *transacting) releaseTx(tx *txn.Tx, state mqtype.TxState) {
	parked := tr.txs.Release(tx, state == backend.TxFailed)
	if parked {
		tr.log(slog.LevelWarn, "a transaction is parked, and is checked only once an hour", "tx", tx.ID.String(), "group", tx.Group, "checks", tx.Checks)
	}
	if state == backend.TxFailed {
		tr.journal.Confirm()
	}
	tr.alarms.set(&tr.checks.alarm, tx.NextCheck)
	tr.watchCheckers(tx.NextCheck)
}

func (tr *transacting) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	return tr.call(ctx, func() (*journal.Commit, error) {
		if backend.IsVerdict(state) {
			if err := tr.loadVerdictMayUnlock(ctx, id, state); err != nil {
				return nil, err
			}
		}
		tx := tr.txs.Find(id)
		if !backend.IsVerdict(state) {
			if tx != nil {
				tr.releaseTx(tx, state)
			}
			return nil, nil
		}
		if err := rules.CheckEnum("TxState", state, mqtype.TxRollback); err != nil {
			return nil, err
		}
		if tx != nil && !tx.Branch { // A branch takes its verdict only from the shard that decides it.
			tr.decide(tx, state, nil)
			return tr.journal.Confirm(), nil
		}
		switch verdict := tr.verdict(keys.VerdictMarks.Bytes(id[:])); verdict {
		case mqtype.TxUnknown:
			return nil, fmt.Errorf("transaction %s %w; a verdict is remembered for %v", id, errs.ErrNotFound, verdictMemory)
		case state:
			return tr.journal.Confirm(), nil
		case mqtype.TxCommit:
			return tr.journal.Confirm(), fmt.Errorf("%w: transaction %s has been committed", errs.ErrConflict, id)
		default:
			return tr.journal.Confirm(), fmt.Errorf("%w: transaction %s has been rolled back", errs.ErrConflict, id)
		}
	})
}

// loadVerdictMayUnlock may let go of the lock, until a verdict finds its data in memory, its room on the disk, and the shard thawed.
func (tr *transacting) loadVerdictMayUnlock(ctx context.Context, id record.ID, state mqtype.TxState) error {
	err := tr.loadHalvesMayUnlock(ctx, id, state)
	if err != nil || !tr.sharded() {
		return err
	}
	var inherited inheritedKeys
	if tx := tr.txs.Find(id); tx != nil && state == mqtype.TxCommit {
		inherited, err = tr.sending.inheritKeysMayUnlock(ctx, tr.keyedMessages(tx), admission{})
	}
	err = cmp.Or(err, tr.awaitThaw(ctx))
	tr.inherited = inherited
	return err
}

func (tr *transacting) loadHalvesMayUnlock(ctx context.Context, id record.ID, state mqtype.TxState) error {
	for tx := tr.txs.Find(id); tx != nil && state == mqtype.TxCommit && !tr.upkeep.mayMove(tx.Bytes()); tx = tr.txs.Find(id) {
		if err := tr.upkeep.awaitDisk(ctx); err != nil {
			return err
		}
	}
	hasKey := func(h txn.Half) bool { return h.Payload.Has(record.DedupKey) }
	if tx := tr.txs.Find(id); tx != nil && tx.Cached() && !slices.ContainsFunc(tr.txs.Halves(tx), hasKey) {
		return nil
	}
	return tr.loadMayUnlock(ctx, func() {
		tx := tr.txs.Find(id)
		if tx == nil {
			id := id // Slicing the argument would move it to the heap in every call.
			tr.verdict(keys.VerdictMarks.Bytes(id[:]))
			return
		}
		for _, h := range tr.txs.Halves(tx) {
			tr.findDuplicate(&h)
		}
	})
}

// hasHalf reports whether a half message with the ID awaits its verdict.
func (t *topic) hasHalf(id record.ID) bool {
	txs := t.engine.txs
	holds := func(tx *txn.Tx) bool {
		return tx != nil && slices.ContainsFunc(txs.Halves(tx), func(h txn.Half) bool { return h.Topic == t.ID && h.ID() == id })
	}
	if holds(txs.Find(id)) { // Its client has chosen it.
		return true
	}
	// A transaction's serial number follows those of its messages, whose IDs have the lower bits.
	low, placed := id.Seq()
	for tx := txs.After(0); tx != nil && !placed; tx = txs.After(tx.Serial | record.SerialMask) {
		if holds(txs.After(tx.Serial&^record.SerialMask | low&record.SerialMask)) {
			return true
		}
	}
	return false
}

func (tr *transacting) findDuplicate(h *txn.Half) (backend.Sent, bool) {
	return tr.catalog.topicsByID[h.Topic].findDuplicate(h.Payload, h.Due != 0 && tr.dueOf(&h.Waiting) > tr.now().Steady)
}

// decide fills in the results of a commit, unless those are nil.
func (tr *transacting) decide(tx *txn.Tx, state mqtype.TxState, results []backend.Sent) {
	for i, h := range tr.txs.Remove(tx) {
		t := tr.catalog.topicsByID[h.Topic]
		if !tx.Plain {
			t.countVerdict(state)
			h.CommittedAt = tr.now().Wall()
		}
		t.noteMoved(int64(len(h.Payload)))
		t.endWaitsFor(h.ID())
		sent, dropped := backend.Sent{}, state == mqtype.TxRollback
		if !dropped {
			sent, dropped = tr.findDuplicate(&h)
		}
		if dropped {
			t.room.raise()
		} else {
			sent = t.schedule(h.Waiting)
			t.takeKey(h.Payload, sent)
		}
		if results != nil {
			results[i] = sent
		}
	}
	if tx.Spread != nil {
		tr.catalog.engine.sharding.decideSpan(&backend.Span{ID: tx.ID, Spread: tx.Spread}, state, nil)
	}
	tr.recordVerdict(keys.VerdictMarks.Bytes(tx.ID[:]), state)
}

func (e *core) recordVerdict(key []byte, state mqtype.TxState) {
	e.marks.Put(brokerMarks, key, []byte{byte(state)}, e.now().Steady, int64(verdictMemory))
	e.scheduleMarkExpiry()
}

func (e *core) verdict(key []byte) mqtype.TxState {
	if value, _ := e.marks.Get(brokerMarks, key, e.now().Steady); len(value) == 1 {
		return mqtype.TxState(value[0])
	}
	return mqtype.TxUnknown
}

func (tr *transacting) NextCheck(ctx context.Context, group string) (pending backend.PendingTx, err error) {
	err = tr.read(ctx, func() (err error) {
		for err == nil {
			tx, now := tr.txs.NextToCheck(group), tr.now().Steady
			if ctx.Err() != nil { // after reading the clock, so that a closed producer gets no check that fell due since
				return ctx.Err()
			}
			if tx == nil || tx.NextCheck > now {
				if tx != nil {
					tr.alarms.set(&tr.checks.alarm, tx.NextCheck)
				}
				err = tr.awaitSignal(ctx, &tr.checks.due)
			} else if prepared := tr.journal.Demand(tx.Ticket, tr.cfg.Confirm); prepared != nil {
				err = tr.await(ctx, prepared)
			} else if !tr.journal.Probe(func() { tr.txs.Halves(tx) }) {
				err = tr.await(ctx, nil)
			} else {
				tr.txs.BeginCheck(tx, now)
				tr.journal.Confirm()
				pending = tr.pendingTx(tx, tr.txs.Halves(tx))
				return nil
			}
		}
		return err
	})
	return pending, err
}

func (tr *transacting) PendingTxs(ctx context.Context, after uint64) (page []backend.PendingTx, err error) {
	err = tr.inspect(ctx, func() error {
		if err := tr.loadMayUnlock(ctx, func() { tr.pendingTxs(after) }); err != nil {
			return err
		}
		page = tr.pendingTxs(after)
		return nil
	})
	return page, err
}

func (tr *transacting) pendingTxs(after uint64) (page []backend.PendingTx) {
	var step budget
	for tx, spent := tr.txs.After(after), false; tx != nil && !spent; tx = tr.txs.After(tx.Serial) {
		if !tx.Branch {
			page = append(page, tr.pendingTx(tx, tr.txs.Halves(tx)))
			spent = step.spendBytes(int(tx.Bytes())) || tx.Spread != nil // Its other messages may have any size.
		}
	}
	return page
}
