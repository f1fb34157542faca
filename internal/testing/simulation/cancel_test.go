package simulation

import (
	"slices"

	"github.com/pocketmq/mq"
)

// noGroup is whom the tombstone of a cancelled message is for.
const noGroup = -1

// tombstoneBody is what a browse adds to a tombstone, to tell it from a message that has lost its body.
const tombstoneBody = "cancelled"

// result is what every ack of the message is given. Half of the messages have none.
func (msg *message) result() []byte {
	if msg.serial%2 == 0 {
		return nil
	}
	return []byte("result of " + msg.String())
}

func (s *sim) cancel() {
	msg := s.pickDelayed()
	if topic := s.pickTopic(); len(s.shown[topic]) > 0 && !s.oneIn(3) {
		msg = pick(s, s.shown[topic]...).message
	}
	if msg == nil {
		return
	}
	err := s.broker.Cancel(s.ctx, msg.Topic, msg.id)
	s.confirmIf(err == nil)
	s.logf("cancel %v: %v", msg, err)
	s.expectOneOf(func(m *model) { m.cancel(msg, err) }, func(m *model) { m.refuseCancel(msg, err) })
}

// copiesOf returns the entries that a topic holds of a message.
func (t *topic) copiesOf(msg *message) (copies []int) {
	for i, e := range t.entries {
		if e.message == msg && e.presence == kept {
			copies = append(copies, i)
		}
	}
	return copies
}

// waitsFor reports whether a message is delayed, waits for the first subscriber, or has a progress that is unfinished.
func (t *topic) waitsFor(msg *message, unfinished func(*progress) bool) bool {
	subs := t.subscriptions()
	return t.timerOf(msg) >= 0 || slices.ContainsFunc(t.copiesOf(msg), func(i int) bool {
		return t.entries[i].onlyFor != noGroup &&
			(len(subs) == 0 || slices.ContainsFunc(subs, func(sub *subscription) bool { return unfinished(&sub.progress[i]) }))
	})
}

func (t *topic) hasTombstone(msg *message) bool {
	return slices.ContainsFunc(t.copiesOf(msg), func(i int) bool { return t.entries[i].onlyFor == noGroup })
}

// cancel is for a call that has withdrawn the message.
func (m *model) cancel(msg *message, err error) {
	t := m.topics[msg.topic]
	wantErr(err, nil)
	must(t != nil && t.waitsFor(msg, func(p *progress) bool { return p.state != done }), "nobody waits for %v", msg)
	if i := t.timerOf(msg); i >= 0 {
		t.timers = slices.Delete(t.timers, i, i+1)
		t.recalled[msg] = m.now + memory
	}
	for _, sub := range t.subscriptions() {
		standing := m.standing(sub, msg)
		if standing.state == held {
			m.groups[sub.group].takeLetters(selection{ids: []mq.MessageID{msg.id}}, func(letter) bool { return true })
		}
		if standing.state != done && sub.committed[msg] {
			sub.committed[msg] = false
		}
	}
	for _, i := range t.copiesOf(msg) {
		m.remove(t, i)
	}
	t.freeKey(msg)
	m.enter(t, msg, noGroup)
}

// refuseCancel is for a call that has changed nothing.
func (m *model) refuseCancel(msg *message, err error) {
	half := slices.ContainsFunc(m.txs, func(tx transaction) bool {
		return tx.verdict == mq.TxUnknown && slices.ContainsFunc(tx.halves, func(tm timer) bool { return tm.message == msg })
	})
	switch t := m.topics[msg.topic]; {
	case t == nil:
		wantErr(err, mq.ErrNotFound)
	case t.waitsFor(msg, (*progress).owed):
		forbid("%v should have been cancelled", msg)
	case t.hasTombstone(msg) || len(t.copiesOf(msg)) == 0 && t.recalled[msg] > m.now:
		wantErr(err, nil)
	case half || len(t.copiesOf(msg)) > 0 || t.replaced[msg] > m.now:
		wantErr(err, mq.ErrConflict)
	default:
		wantErr(err, mq.ErrNotFound)
	}
}

// auditResult checks that Await agrees with a status that is final, and has the result of the message's last ack.
func (s *sim) auditResult(msg *message, status mq.MessageStatus) {
	result, err := s.broker.Await(s.ctx, status.ConsumerGroup, msg.Topic, msg.id)
	s.check(err)
	s.expect(func(m *model) {
		t := m.topics[msg.topic]
		sub := t.subs[slices.Index(groupNames[:], status.ConsumerGroup)]
		must(result.State == status.State && result.Reason == status.Reason, "%v is %+v, and has ended as %+v", msg, status, result)
		must(result.State != mq.StateCancelled || t.hasTombstone(msg), "%v was never cancelled", msg)
		acked := result.State == mq.StateCommitted && sub != nil && !sub.pull
		switch {
		case !acked:
			must(result.Body == nil, "%v is %v, and has the result %q", msg, result.State, result.Body)
		case result.Body != nil || sub.committed[msg]:
			must(string(result.Body) == string(msg.result()), "%v has the result %q in %v", msg, result.Body, sub)
		}
	})
}
