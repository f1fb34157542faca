package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

const firstCheck, checkInterval, maxChecks = 2 * time.Second, 5 * time.Second, 3

// slowInterval is the time between the checks of a parked transaction, and the most between those that fail.
const slowInterval = time.Hour

type transaction struct {
	id        mq.TxID
	halves    []timer // shared between worlds, so never changed in place
	verdict   mq.TxState
	decidedAt instant
	checks    int
	// The next check comes between these times.
	notBefore, notAfter instant
}

// interval returns the time from the start of the last check to the next, if it does not fail.
func (tx *transaction) interval() time.Duration {
	if tx.checks >= maxChecks {
		return slowInterval
	}
	return checkInterval
}

func (m *model) transaction(id mq.TxID) *transaction {
	if i := slices.IndexFunc(m.txs, func(tx transaction) bool { return tx.id == id }); i >= 0 {
		return &m.txs[i]
	}
	return nil
}

// decide applies a verdict, and returns the kind of error that this gives.
func (m *model) decide(id mq.TxID, verdict mq.TxState) error {
	tx := m.transaction(id)
	switch {
	case tx == nil || tx.verdict != mq.TxUnknown && m.now >= tx.decidedAt+memory:
		return mq.ErrNotFound
	case tx.verdict == verdict:
		return nil
	case tx.verdict != mq.TxUnknown:
		return mq.ErrConflict
	}
	for _, half := range tx.halves {
		if verdict == mq.TxCommit {
			m.accept(half)
		}
	}
	*tx = transaction{id: id, verdict: verdict, decidedAt: m.now}
	return nil
}

// dropHalves follows the deletion of a topic.
func (m *model) dropHalves(topic int) {
	for i := range m.txs {
		m.txs[i].halves = slices.DeleteFunc(slices.Clone(m.txs[i].halves), func(half timer) bool { return half.topic == topic })
	}
	m.txs = slices.DeleteFunc(m.txs, func(tx transaction) bool { return tx.verdict == mq.TxUnknown && len(tx.halves) == 0 })
}

// checker keeps each check waiting until a step answers it, or it times out.
type checker struct {
	mu      sync.Mutex
	arrived []*check
	waiting []*check // those that the model knows of
}

type check struct {
	mq.PendingTx
	at     instant
	answer chan mq.TxState
	ctx    context.Context
}

func (c *check) timedOut() bool { return errors.Is(context.Cause(c.ctx), context.DeadlineExceeded) }

// uncount follows the timeout of a check.
func (m *model) uncount(failed *check) {
	if tx := m.transaction(failed.ID); tx != nil && tx.verdict == mq.TxUnknown {
		tx.checks--
		tx.notBefore = failed.at + tx.interval()
		tx.notAfter = failed.at + slowInterval
	}
}

func (s *sim) openProducer() {
	c, ended := &checker{}, s.ended
	s.checker = c
	s.producer = s.broker.NewProducer(&mq.ProducerOptions{
		TxGroup: "sim", FirstCheck: firstCheck, CheckInterval: checkInterval, MaxChecks: maxChecks,
		Checker: func(ctx context.Context, tx mq.PendingTx) (mq.TxState, error) {
			asked := &check{tx, s.now(), make(chan mq.TxState), ctx}
			c.mu.Lock()
			c.arrived = append(c.arrived, asked)
			c.mu.Unlock()
			select {
			case verdict := <-asked.answer:
				return verdict, nil
			case <-ctx.Done():
				return mq.TxUnknown, ctx.Err()
			case <-ended:
				return mq.TxUnknown, nil
			}
		},
	})
	s.conclude()
}

// collectChecks sees that checks have come when they were due, and only then.
func (s *sim) collectChecks() {
	c := s.checker
	c.mu.Lock()
	arrived := c.arrived
	c.arrived = nil
	c.mu.Unlock()
	slices.SortStableFunc(arrived, func(a, b *check) int { return cmp.Compare(a.ID, b.ID) })
	earlier := c.waiting
	c.waiting = slices.DeleteFunc(slices.Concat(earlier, arrived), (*check).timedOut)
	s.expect(func(m *model) {
		for _, asked := range earlier {
			if asked.timedOut() {
				m.uncount(asked)
			}
		}
		for _, asked := range arrived {
			tx := m.transaction(asked.ID)
			must(tx != nil && tx.verdict == mq.TxUnknown, "%s is checked, but is not pending", asked.ID)
			must(asked.at+s.checkLead >= tx.notBefore && asked.Checks == tx.checks+1, "check %d came at %v for %+v", asked.Checks, asked.at, *tx)
			tx.checks = asked.Checks
			tx.notBefore = asked.at + tx.interval()
			tx.notAfter = asked.at + tx.interval()
			if asked.timedOut() {
				m.uncount(asked)
			}
		}
		for _, tx := range m.txs {
			if tx.verdict == mq.TxUnknown && tx.notAfter <= m.now {
				must(slices.ContainsFunc(c.waiting, func(asked *check) bool { return asked.ID == tx.id }), "%s has missed a check", tx.id)
			}
		}
	})
}

func (s *sim) pendingTxs() (txs []mq.PendingTx) {
	for tx, err := range s.broker.PendingTxs(s.ctx) {
		s.check(err)
		txs = append(txs, tx)
	}
	return txs
}

// recoverChecks allows for a check that was being counted at the moment of a crash.
func (s *sim) recoverChecks(afterCrash bool) {
	if !afterCrash {
		return
	}
	for _, shown := range s.pendingTxs() {
		s.expect(func(m *model) {
			switch tx := m.transaction(shown.ID); {
			case tx == nil:
			case shown.Checks == tx.checks+1 || shown.Checks == tx.checks-1:
				tx.checks = shown.Checks
				tx.notBefore = 0
				tx.notAfter = m.now + slowInterval
			case tx.notAfter <= m.now: // It may have had that check, which failed.
				tx.notAfter = m.now + slowInterval
			}
		})
	}
}

func (s *sim) auditTransactions() {
	shown := s.pendingTxs()
	s.expect(func(m *model) {
		pending := slices.DeleteFunc(slices.Clone(m.txs), func(tx transaction) bool { return tx.verdict != mq.TxUnknown })
		must(len(shown) == len(pending), "%d transactions are pending, not %d", len(shown), len(pending))
		for i, tx := range pending {
			same := slices.EqualFunc(shown[i].Messages, tx.halves, func(r mq.Record, half timer) bool { return s.sight(&r).message == half.message })
			must(same && shown[i].ID == tx.id && shown[i].Checks == tx.checks, "%s is pending after %d checks, in place of %+v", shown[i].ID, shown[i].Checks, tx)
		}
	})
}

func (s *sim) prepare() {
	d := s.compose(pick(s, 1, 1, 3))
	tx, err := s.producer.Prepare(s.ctx, d.messages...)
	s.confirmIf(err == nil)
	s.logf("prepare %v: %v", d, err)
	if err == nil {
		if slices.Contains(s.txs, tx.ID()) {
			s.failf("the TxID %s is used again", tx.ID())
		}
		s.txs = append(s.txs, tx.ID())
		for i, id := range tx.MessageIDs() {
			s.identify(d.timers[i].message, id)
		}
	}
	s.expect(func(m *model) {
		if m.admit(d, err, nil) {
			m.txs = append(m.txs, transaction{id: tx.ID(), halves: d.timers, notBefore: m.now + firstCheck, notAfter: m.now + firstCheck})
		}
	})
}

func (s *sim) resolve() {
	if len(s.txs) > 0 {
		s.resolveAs(pickRecent(s, s.txs, 4), pick(s, mq.TxCommit, mq.TxCommit, mq.TxRollback))
	}
}

func (s *sim) resolveAs(id mq.TxID, verdict mq.TxState) {
	err := s.broker.ResolveTx(s.ctx, id, verdict)
	s.confirmIf(err == nil)
	s.logf("%v %s: %v", verdict, id, err)
	s.expect(func(m *model) { wantErr(err, m.decide(id, verdict)) })
}

func (s *sim) answerCheck() {
	c := s.checker
	if len(c.waiting) == 0 {
		return
	}
	i, verdict := s.rng.IntN(len(c.waiting)), pick(s, mq.TxUnknown, mq.TxUnknown, mq.TxCommit, mq.TxRollback)
	asked := c.waiting[i]
	c.waiting = slices.Delete(c.waiting, i, i+1)
	s.logf("answer check %d of %s: %v", asked.Checks, asked.ID, verdict)
	asked.answer <- verdict
	if verdict != mq.TxUnknown {
		s.expect(func(m *model) { _ = m.decide(asked.ID, verdict) }) // nobody hears of a verdict that comes second
	}
}
