package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

const verdictMemory = 24 * time.Hour

// checkWaiters is how checkers wait for a transaction to fall due.
type checkWaiters struct {
	due   signal
	alarm alarm // raises due

	overdue    alarm // logs checks that nobody has taken
	quietUntil int64
}

func checkTxSpec(spec backend.TxSpec, messages int) error {
	switch {
	case messages == 0:
		return errs.Invalid("a transaction needs at least one message")
	case spec.MaxChecks < 1:
		return errs.Invalid("MaxChecks is %d; it must be at least 1", spec.MaxChecks)
	}
	return cmp.Or(checkName("TxGroup", spec.Group, maxShortKey), checkDuration("FirstCheck", spec.FirstCheck), checkDuration("CheckInterval", spec.CheckInterval))
}

func (e *Engine) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (pending backend.PendingTx, err error) {
	checked := cmp.Or(checkTxSpec(spec, len(messages)), e.checkBatch(messages))
	var tx *txn.Tx
	err = e.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		origin := messages[0].Origin
		if err := e.admit(ctx, messages, admission{half: true, origin: origin, hasty: origin != nil && origin.Hasty}); errors.Is(err, errRepeat) {
			first, err := e.repeatTx(origin)
			if err != nil {
				return err
			}
			pending = e.pendingTx(first, e.txs.Halves(first))
			if spec.Hold && e.txs.Hold(first) {
				tx = first
			}
			return nil
		} else if err != nil {
			return err
		}
		id, chosen := messages[0].Head.ClientID()
		if first := e.txs.Find(id); chosen && first != nil {
			pending, err = e.preparedBefore(first, messages)
			return err
		}
		halves := make([]txn.Half, len(messages))
		for i := range messages {
			t := e.useTopic(messages[i].Topic)
			halves[i] = txn.Half{Topic: t.ID, Waiting: t.unplaced(&messages[i])}
		}
		serial, now := e.nextSerial(), e.now()
		if !chosen {
			id = record.NewUnplacedID(e.epoch, 0, serial)
		}
		tx = &txn.Tx{
			ID: id, Serial: serial, Group: spec.Group, PreparedAt: now.Wall(),
			MaxChecks: spec.MaxChecks, NextCheck: now.Steady + int64(spec.FirstCheck), Interval: int64(spec.CheckInterval),
		}
		e.txs.Add(tx, halves)
		if origin != nil {
			e.remember(origin, []backend.Sent{{ID: id, Offset: backend.Unplaced}})
		}
		pending = e.pendingTx(tx, halves)
		if !spec.Hold {
			e.releaseTx(tx, mqtype.TxUnknown)
		}
		return nil
	})
	if err != nil && tx != nil && spec.Hold {
		_ = e.Resolve(context.WithoutCancel(ctx), tx.ID, mqtype.TxUnknown) // fails only if the broker has stopped
	}
	return pending, err
}

// preparedBefore answers a client that repeats a send. The ID that it chose for its message is the transaction's too.
func (e *Engine) preparedBefore(tx *txn.Tx, messages []backend.Outgoing) (backend.PendingTx, error) {
	pending := e.pendingTx(tx, e.txs.Halves(tx))
	if had := pending.Messages; len(had) != 1 || len(messages) != 1 || had[0].Topic != messages[0].Topic || !bytes.Equal(had[0].Payload.Body(), messages[0].Body) {
		return backend.PendingTx{}, fmt.Errorf("%w: another message with the ID %.128q awaits its verdict", errs.ErrConflict, messages[0].Head.Client().ID)
	}
	return pending, nil
}

func (e *Engine) pendingTx(tx *txn.Tx, halves []txn.Half) backend.PendingTx {
	pending := backend.PendingTx{ID: tx.ID, Serial: tx.Serial, Group: tx.Group, PreparedAt: tx.PreparedAt, Checks: tx.Checks, Parked: tx.Parked()}
	for i := range halves {
		pending.Messages = append(pending.Messages, e.topicsByID[halves[i].Topic].waitingRecord(&halves[i].Waiting))
	}
	return pending
}

func (e *Engine) releaseTx(tx *txn.Tx, state mqtype.TxState) {
	parked := e.txs.Release(tx, state == backend.TxFailed)
	if parked {
		e.log(slog.LevelWarn, "a transaction is parked, and is checked only once an hour", "tx", tx.ID.String(), "group", tx.Group, "checks", tx.Checks)
	}
	if state == backend.TxFailed {
		e.journal.Confirm()
	}
	e.alarms.set(&e.checks.alarm, tx.NextCheck)
	e.watchCheckers(tx.NextCheck)
}

func (e *Engine) Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error {
	return e.call(ctx, func() (*journal.Commit, error) {
		if backend.IsVerdict(state) {
			if err := e.loadVerdict(ctx, id, state); err != nil {
				return nil, err
			}
		}
		tx := e.txs.Find(id)
		if !backend.IsVerdict(state) {
			if tx != nil {
				e.releaseTx(tx, state)
			}
			return nil, nil
		}
		if err := checkEnum("TxState", state, mqtype.TxRollback); err != nil {
			return nil, err
		}
		if tx != nil {
			e.decide(tx, state)
			return e.journal.Confirm(), nil
		}
		switch verdict := e.verdict(keys.VerdictMarks.Bytes(id[:])); verdict {
		case mqtype.TxUnknown:
			return nil, fmt.Errorf("transaction %s %w; a verdict is remembered for %v", id, errs.ErrNotFound, verdictMemory)
		case state:
			return e.journal.Confirm(), nil
		case mqtype.TxCommit:
			return e.journal.Confirm(), fmt.Errorf("%w: transaction %s has been committed", errs.ErrConflict, id)
		default:
			return e.journal.Confirm(), fmt.Errorf("%w: transaction %s has been rolled back", errs.ErrConflict, id)
		}
	})
}

// loadVerdict may let go of the lock, until a verdict finds its data in memory and its room on the disk.
func (e *Engine) loadVerdict(ctx context.Context, id record.ID, state mqtype.TxState) error {
	for tx := e.txs.Find(id); tx != nil && state == mqtype.TxCommit && !e.mayMove(tx.Bytes()); tx = e.txs.Find(id) {
		if err := e.awaitDisk(ctx); err != nil {
			return err
		}
	}
	return e.load(ctx, func() {
		tx := e.txs.Find(id)
		if tx == nil {
			e.verdict(keys.VerdictMarks.Bytes(id[:]))
			return
		}
		for _, h := range e.txs.Halves(tx) {
			e.isDuplicate(&h)
		}
	})
}

func (e *Engine) isDuplicate(h *txn.Half) bool {
	_, duplicate := e.topicsByID[h.Topic].original(h.Payload, h.Due != 0 && e.dueOf(&h.Waiting) > e.now().Steady)
	return duplicate
}

func (e *Engine) decide(tx *txn.Tx, state mqtype.TxState) {
	for _, h := range e.txs.Remove(tx) {
		t := e.topicsByID[h.Topic]
		t.countVerdict(state)
		t.noteMoved(int64(len(h.Payload)))
		if state == mqtype.TxRollback || e.isDuplicate(&h) {
			t.room.raise()
			continue
		}
		h.CommittedAt = e.now().Wall()
		t.mark(h.Payload, t.schedule(h.Waiting))
	}
	e.recordVerdict(keys.VerdictMarks.Bytes(tx.ID[:]), state)
}

func (e *Engine) recordVerdict(key []byte, state mqtype.TxState) {
	e.marks.Put(brokerMarks, key, []byte{byte(state)}, e.now().Steady, int64(verdictMemory))
	e.marked()
}

func (e *Engine) verdict(key []byte) mqtype.TxState {
	if value, _ := e.marks.Get(brokerMarks, key, e.now().Steady); len(value) == 1 {
		return mqtype.TxState(value[0])
	}
	return mqtype.TxUnknown
}

func (e *Engine) NextCheck(ctx context.Context, group string) (pending backend.PendingTx, err error) {
	err = e.read(ctx, func() (err error) {
		for err == nil {
			tx, now := e.txs.NextToCheck(group), e.now().Steady
			if ctx.Err() != nil { // after reading the clock, so that a closed producer gets no check that fell due since
				return ctx.Err()
			}
			if tx == nil || tx.NextCheck > now {
				if tx != nil {
					e.alarms.set(&e.checks.alarm, tx.NextCheck)
				}
				err = e.awaitSignal(ctx, &e.checks.due)
			} else if prepared := e.journal.Demand(tx.Ticket, e.cfg.Confirm); prepared != nil {
				err = e.await(ctx, prepared)
			} else if !e.journal.Want(func() { e.txs.Halves(tx) }) {
				err = e.await(ctx, nil)
			} else {
				e.txs.BeginCheck(tx, now)
				e.journal.Confirm()
				pending = e.pendingTx(tx, e.txs.Halves(tx))
				return nil
			}
		}
		return err
	})
	return pending, err
}

func (e *Engine) PendingTxs(ctx context.Context, after uint64) (page []backend.PendingTx, err error) {
	err = e.inspect(ctx, func() error {
		if err := e.load(ctx, func() { e.pendingTxs(after) }); err != nil {
			return err
		}
		page = e.pendingTxs(after)
		return nil
	})
	return page, err
}

func (e *Engine) pendingTxs(after uint64) (page []backend.PendingTx) {
	var step budget
	for tx, spent := e.txs.After(after), false; tx != nil && !spent; tx = e.txs.After(tx.Serial) {
		page = append(page, e.pendingTx(tx, e.txs.Halves(tx)))
		spent = step.spendBytes(int(tx.Bytes()))
	}
	return page
}
