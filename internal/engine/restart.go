package engine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// An engine may have a successor in the same process, which opens the same store. The consumers go on there under the
// same IDs. After a failure they also keep what they hold: leases, transactions, queues and positions.
//
// Memory is ahead of the store at a failure, so the successor takes from it only who holds what. A call that the
// failure interrupts may have taken something that its caller will never hear of. OpenConsumer, Next, Receive, Prepare
// and NextCheck therefore return that beside their error, to be given back.

// Carryover is what a stopped engine leaves to its successor, and what its callers have let go of since. Its methods must
// not be called concurrently, but they may be while a successor is being opened.
type Carryover struct {
	// Failure is what stopped the engine, or nil if it was well.
	Failure error

	lastID        keys.ID
	lastConsumer  backend.ConsumerID
	consumers     map[backend.ConsumerID]formerConsumer
	subscriptions map[keys.ID]*formerSubscription
	holds         map[record.ID]bool
	acked         recentTokens

	awaited  map[uint64]bool // the leases without an outcome, by token, and whether each is timed
	outcomes []lateOutcome
	ended    map[backend.ConsumerID]bool // whether each has died
	released map[record.ID]mqtype.TxState
}

type formerConsumer struct {
	spec     backend.ConsumerSpec
	started  bool
	followed map[string]memberFilter
}

type formerSubscription struct {
	topic    string
	members  []formerMember // in the order of their arrival
	delivery delivery.Carryover
	queueState
	alerting bool
}

type formerMember struct {
	consumer backend.ConsumerID
	filter   memberFilter
	returned map[int]int64
}

type lateOutcome struct {
	consumer backend.ConsumerID
	backend.Outcome
}

// Stopped reports whether the engine refuses all calls, which it may do before Done is closed.
func (e *Engine) Stopped() bool {
	e.lock()
	defer e.unlock()
	return e.closedOrErr() != nil
}

// Stop stops the engine without waiting. Close it before its successor is opened.
func (e *Engine) Stop() *Carryover {
	e.lock()
	defer e.unlock()
	l := &Carryover{
		Failure: e.journal.Err(), lastID: e.meta.LastID, lastConsumer: e.delivering.lastConsumer,
		consumers: map[backend.ConsumerID]formerConsumer{}, subscriptions: map[keys.ID]*formerSubscription{}, holds: map[record.ID]bool{},
		awaited: map[uint64]bool{}, ended: map[backend.ConsumerID]bool{}, released: map[record.ID]mqtype.TxState{},
	}
	for id, c := range e.delivering.consumers {
		l.consumers[id] = formerConsumer{c.ConsumerSpec, c.started, maps.Clone(c.followed)}
	}
	for id, s := range e.catalog.subscriptions {
		l.subscriptions[id] = s.carryover(l.Failure != nil)
		maps.Copy(l.awaited, l.subscriptions[id].delivery.Tokens())
	}
	if l.Failure != nil {
		l.acked = e.delivering.acked.clone()
		for _, tx := range e.txs.Held() {
			l.holds[tx.ID] = true
		}
	}
	e.shutDown()
	return l
}

func (s *subscription) carryover(failed bool) *formerSubscription {
	former := &formerSubscription{topic: s.topic.Name}
	for _, m := range s.members {
		kept := formerMember{consumer: m.consumer.id, filter: m.filter}
		if failed {
			kept.returned = maps.Clone(m.returned)
		}
		former.members = append(former.members, kept)
	}
	if failed {
		former.delivery, former.alerting = s.Carryover(), s.alerting
		former.reset = maps.Clone(s.reset)
	}
	return former
}

// IsOpen reports whether the successor will have a consumer.
func (l *Carryover) IsOpen(id backend.ConsumerID) bool {
	_, was := l.consumers[id]
	_, ended := l.ended[id]
	return was && !ended
}

// Report keeps the first outcome of each lease that nothing else would end. It keeps no reference to them.
func (l *Carryover) Report(id backend.ConsumerID, outcomes []backend.Outcome) {
	for _, o := range outcomes {
		timed, awaited := l.awaited[o.Receipt.Token]
		if !awaited || !l.IsOpen(id) || o.Verdict == delivery.Extend || timed && o.Verdict != delivery.Release {
			continue
		}
		delete(l.awaited, o.Receipt.Token)
		o.Sends = slices.Clone(o.Sends)
		for i := range o.Sends {
			m := &o.Sends[i]
			m.Head, m.Body = slices.Clone(m.Head), bytes.Clone(m.Body)
		}
		l.outcomes = append(l.outcomes, lateOutcome{id, o})
	}
}

// EndConsumer closes or abandons a consumer. It returns how many of its acks have yet to be stored.
func (l *Carryover) EndConsumer(id backend.ConsumerID, died bool) (acks int) {
	if !l.IsOpen(id) {
		return 0
	}
	l.ended[id] = died
	for _, o := range l.outcomes {
		if o.consumer == id && o.Verdict == delivery.Ack {
			acks++
		}
	}
	return acks
}

// Release ends the hold on a transaction, if there is one.
func (l *Carryover) Release(id record.ID, state mqtype.TxState) {
	if l.holds[id] {
		l.released[id] = state
	}
}

// survived reports whether the process has outlived a failure, so that no message is to blame. L may be nil.
func (l *Carryover) survived() bool { return l != nil && l.Failure != nil }

// hasMembers reports whether consumers are coming back to a subscription. L may be nil.
func (l *Carryover) hasMembers(id keys.ID) bool {
	return l != nil && l.subscriptions[id] != nil && len(l.subscriptions[id].members) > 0
}

// resume puts a loaded subscription back to work.
func (s *subscription) resume(started int) {
	l := s.engine.cfg.Carryover
	if !l.survived() {
		s.Resume(started)
		return
	}
	var carryover delivery.Carryover
	if former := l.subscriptions[s.def.ID]; former != nil {
		carryover, s.alerting = former.delivery, former.alerting
	}
	s.Inherit(carryover)
}

// restoreConsumers opens the last engine's consumers, once the subscriptions have resumed.
func (e *Engine) restoreConsumers() {
	l := e.cfg.Carryover
	if l == nil {
		return
	}
	e.delivering.lastConsumer = l.lastConsumer
	e.meta.LastID = max(e.meta.LastID, l.lastID) // Receipts may name a subscription that was never stored.
	for _, id := range slices.Sorted(maps.Keys(l.consumers)) {
		former := l.consumers[id]
		c := &consumer{ConsumerSpec: former.spec, id: id, engine: e, started: former.started, followed: map[string]memberFilter{}}
		maps.Copy(c.followed, former.followed)
		c.pacer = pace.New(e.cfg.Clock, c.RateLimit)
		c.throttle.alarm.ring = c.endPause
		c.lost = fmt.Errorf("%w: the consumer's subscriptions have been deleted", errs.ErrNotFound)
		e.delivering.consumers[id] = c
		e.delivering.addPeer(c)
		if c.Foreign && c.Kind == backend.Push {
			c.watchLeases()
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.subscriptions)) {
		e.restoreMembers(e.catalog.subscriptions[id], l.subscriptions[id])
	}
	for _, c := range sortedValues(e.delivering.consumers) {
		for _, name := range slices.Sorted(maps.Keys(c.followed)) {
			if t := e.catalog.topics[name]; t != nil { // Its deletion was not stored.
				t.resubscribeFollowers()
			}
		}
	}
	for id := range l.holds {
		if tx := e.txs.Find(id); tx != nil {
			e.txs.Hold(tx)
		}
	}
	e.delivering.acked = l.acked.clone()
	for _, s := range e.catalog.subscriptions {
		for _, lease := range s.Leases() { // Its ack, if any, was not stored.
			e.delivering.acked.remove(lease.Token)
		}
	}
}

// restoreMembers takes nil for a subscription that the store does not have.
func (e *Engine) restoreMembers(s *subscription, former *formerSubscription) {
	for _, m := range former.members {
		switch c := e.delivering.consumers[m.consumer]; {
		case s != nil:
			s.peeked = c.peeks()
			c.enter(s, m.filter)
		case e.catalog.topics[former.topic] == nil && !c.Foreign:
			c.followed[former.topic] = m.filter
		case e.catalog.topics[former.topic] != nil && c.Broadcast: // Close has ended its subscription.
			c.join(backend.Subscription{Topic: former.topic, Filter: m.filter.source}, m.filter.Filter)
		}
	}
	if s == nil {
		return
	}
	for i, m := range s.members {
		m.returned = map[int]int64{}
		for queue, offset := range former.members[i].returned {
			if offset > m.offset(queue) {
				m.moveTo(queue, offset)
				m.returned[queue] = offset
			}
		}
	}
	s.reset = maps.Clone(former.reset)
}

// CatchUp applies what has been reported to the engine's Carryover, without waiting for the disk. It precedes all other calls.
func (e *Engine) CatchUp() error {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	return e.read(context.Background(), func() error {
		l := e.cfg.Carryover
		e.cfg.Carryover = nil
		for _, o := range l.outcomes {
			e.delivering.consumers[o.consumer].finishAllMayUnlock(cancelled, []backend.Outcome{o.Outcome})
		}
		for _, id := range slices.Sorted(maps.Keys(l.ended)) {
			c := e.delivering.consumers[id]
			if l.ended[id] {
				c.abandon()
			} else {
				c.ResumeKey = ""
			}
			c.close()
		}
		for id, state := range l.released {
			if tx := e.txs.Find(id); tx != nil {
				e.transacting.releaseTx(tx, state)
			}
		}
		return nil
	})
}
