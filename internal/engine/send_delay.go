package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

func (e *core) checkDeliverAt(at int64) error {
	if at-e.now().Wall() > int64(backend.MaxDuration) {
		return errs.Invalid("the delivery time %s is more than 100 years away", time.Unix(0, at).UTC().Format(time.DateOnly))
	}
	return nil
}

func (e *core) dueLater(m *backend.Outgoing) bool {
	return m.Delay > 0 || m.DeliverAt != 0 && m.DeliverAt > e.now().Wall()
}

// unplaced gives a delayed or half message its ID, queue and due time.
func (t *topic) unplaced(m *backend.Outgoing) record.Waiting {
	e, deliverAt := t.engine, m.DeliverAt
	w := record.Waiting{Queue: t.route(m.Queue, m.Head), SentAt: e.now().Wall()}
	if m.Delay > 0 {
		deliverAt = w.SentAt + int64(m.Delay)
		w.Since = e.now().Steady
	}
	id, chosen := m.Head.ClientID()
	if !chosen {
		id = record.NewUnplacedID(e.epoch, t.ID, e.nextSerial())
	}
	w.Payload = record.Unplaced(m.Head, deliverAt, id, m.Body)
	if deliverAt != 0 {
		w.Due = e.dueOf(&w)
	}
	return w
}

// schedule lets a message enter its queue when it is due. One that is due already goes behind the timers
// that are too.
func (t *topic) schedule(w record.Waiting) backend.Sent {
	if w.Due == 0 {
		return t.enter(&w)
	}
	now := t.engine.now().Steady
	w.Due = t.engine.dueOf(&w)
	if w.Due <= now && t.timers.Next() > now {
		return t.enter(&w)
	}
	if w.Due <= now {
		w.Due, w.Since = now, record.Overdue
	}
	t.timers.Add(w, t.engine.nextSerial())
	t.noteStraggler(&w, w.Due)
	t.markDirty()
	t.armTimers()
	return backend.Sent{ID: w.ID(), Queue: w.Queue, Offset: backend.Unplaced}
}

// releaser schedules the release of a topic's timers.
type releaser struct {
	alarm           alarm
	last, notBefore int64
}

// releaseTick is the precision of timers that fall due in a dense stream. They are released in batches.
const releaseTick = int64(time.Millisecond)

func (t *topic) armTimers() {
	t.engine.alarms.set(&t.release.alarm, max(t.timers.Next(), t.release.notBefore))
}

func (t *topic) releaseDue() {
	if t.engine.meta.Resorting { // They could leave out of order. The end of that pass sets the alarm again.
		return
	}
	r, now := &t.release, t.engine.now().Steady
	due, ok := t.takeDue(now)
	if !ok {
		t.armTimers()
		return
	}
	for i := range due {
		timer := &due[i]
		timer.Due = t.engine.dueOf(&timer.Waiting)
		if timer.Due > now { // The clock has been set back.
			t.timers.Add(timer.Waiting, timer.Place.Serial)
		} else {
			t.renewMark(timer.Payload, t.enter(&timer.Waiting))
		}
	}
	r.notBefore = 0
	if t.timers.Next() > now && now > r.last && now-r.last < 2*releaseTick {
		r.notBefore = now + releaseTick
	}
	r.last = now
	t.markDirty()
	t.armTimers()
}

// takeDue removes and returns some timers that are due, unless they are not in memory or the disk has no room.
func (t *topic) takeDue(now int64) ([]timers.Timer, bool) {
	var due []timers.Timer
	var next timers.Place
	var size int64
	find := func() {
		due, next = t.timers.Due(now, stepCount, stepBytes)
		size = 0
		for i := range due {
			size += int64(len(due[i].Payload))
			t.previewMark(due[i].Payload)
		}
	}
	if !t.engine.journal.InMemory(find) {
		return nil, false
	}
	if !t.engine.upkeep.mayMove(size) {
		t.release.notBefore = now + diskCheckInterval
		return nil, false
	}
	t.timers.Take(due, next)
	t.noteMoved(size)
	return due, true
}

// enter puts a message that has waited in its queue.
func (t *topic) enter(w *record.Waiting) backend.Sent {
	sent := t.append(w.Queue, w.Payload, nil)
	t.noteStraggler(w, t.engine.now().Steady)
	t.placeWaits(sent)
	t.engine.enteredIn = t.engine.journal.Ticket()
	if t.Config.Trace {
		for _, event := range historyOf(w) {
			t.noteLast(event)
		}
		if w.Due != 0 {
			t.noteLast(mqtype.TraceEvent{Kind: mqtype.TraceReleased})
		}
	}
	return sent
}

func (sn *sending) Recall(ctx context.Context, name string, id record.ID) error {
	return sn.changeTimer(ctx, name, id, func(t *topic, timer *timers.Timer) error {
		if timer != nil {
			t.recall(id)
		}
		return nil
	})
}

// recall removes a delayed message.
func (t *topic) recall(id record.ID) {
	for timer, ok := t.timers.Find(id); ok; timer, ok = t.timers.Find(id) { // a client that chooses IDs may have sent it twice
		t.withdraw(&timer, mqtype.TxRollback)
		t.freeKey(timer.Payload, id)
	}
}

// withdraw removes a timer, and leaves a verdict under its recallKey.
func (t *topic) withdraw(timer *timers.Timer, verdict mqtype.TxState) {
	t.timers.Remove(timer)
	t.noteMoved(int64(len(timer.Payload)))
	t.markDirty()
	t.room.raise()
	t.endWaitsFor(timer.ID())
	t.engine.recordVerdict(t.recallKey(timer.ID()), verdict)
}

func (sn *sending) Reschedule(ctx context.Context, name string, id record.ID, at int64) error {
	return sn.changeTimer(ctx, name, id, func(t *topic, timer *timers.Timer) error {
		if timer == nil {
			return fmt.Errorf("%w: message %s has been recalled or cancelled", errs.ErrConflict, id)
		}
		if err := sn.checkDeliverAt(at); err != nil {
			return err
		}
		t.timers.Remove(timer)
		timer.Since, timer.Payload = 0, timer.Payload.WithNumber(record.DeliverAt, at)
		t.renewMark(timer.Payload, t.schedule(timer.Waiting))
		return nil
	})
}

func errReplaced(id record.ID) error {
	return fmt.Errorf("%w: message %s has been replaced by a later one with its DedupKey", errs.ErrConflict, id)
}

// recallKey names the verdict that a recall leaves, so that it can be repeated.
func (t *topic) recallKey(id record.ID) []byte { return keys.RecallMarks.Bytes(id[:]).ID(t.ID) }

// changeTimer calls change with a message's timer, or with nil if it has been recalled.
func (sn *sending) changeTimer(ctx context.Context, name string, id record.ID, change func(*topic, *timers.Timer) error) error {
	return sn.call(ctx, func() (*journal.Commit, error) {
		if err := sn.awaitThaw(ctx); err != nil {
			return nil, err
		}
		t, err := sn.catalog.loadTopicMayUnlock(ctx, name, func(t *topic) {
			if timer, ok := t.timers.Find(id); ok {
				t.previewMark(timer.Payload)
				if sn.dueOf(&timer.Waiting) > sn.now().Steady {
					return
				}
			}
			sn.verdict(t.recallKey(id))
			t.log.HasMoved(id)
			t.log.FindID(id)
		})
		if err != nil {
			return nil, err
		}
		if timer, ok := t.timers.Find(id); ok && sn.dueOf(&timer.Waiting) > sn.now().Steady {
			err = change(t, &timer)
		} else if verdict := sn.verdict(t.recallKey(id)); verdict == replacedVerdict {
			err = errReplaced(id)
		} else if verdict != mqtype.TxUnknown {
			err = change(t, nil)
		} else if ok || t.log.HasMoved(id) || len(t.log.FindID(id)) > 0 {
			err = fmt.Errorf("%w: message %s has already entered its queue", errs.ErrConflict, id)
		} else {
			return nil, t.errNoMessage(id)
		}
		return sn.journal.Confirm(), err
	})
}
