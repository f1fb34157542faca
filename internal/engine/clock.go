package engine

import (
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/format/record"
)

// now returns the time, which stands still while the lock is held.
func (e *Engine) now() clock.Instant {
	if !e.timed {
		e.instant, e.timed = e.steady.Now(), true
		if events := e.steady.Events(); len(events) > 0 {
			e.noteJumps(events)
		}
	}
	return e.instant
}

// wallOf returns the wall time at which a steady deadline falls due.
func (e *Engine) wallOf(due int64) time.Time { return backend.TimeOf(due - e.steady.Lead(e.now())) }

// age returns how long ago a steady time was.
func (e *Engine) age(at int64) time.Duration {
	e.now()
	return e.steady.Age(at)
}

// noteJumps stores the clock's history in the batch that first has a time after a jump. It may be called in the middle
// of any work, and so leaves the rest to an alarm.
func (e *Engine) noteJumps(events []clock.Event) {
	if e.view {
		return
	}
	for _, event := range events {
		level, text := event.Describe()
		e.logLimited(&e.jumpLog, level, text, func() []any { return []any{"by", event.By.Round(time.Second).String()} })
		if event.Revised {
			e.meta.Resorting = true
			e.resort.topics = nil
		}
	}
	e.saveMeta()
	e.alarms.set(&e.jumped, e.instant.Steady)
}

// followJump sets the alarms that a jump, or the end of a doubt about one, may have brought forward.
func (e *Engine) followJump() {
	for _, t := range sortedValues(e.topics) {
		t.stir()
	}
	e.marked()
	if e.meta.Resorting {
		e.alarms.set(&e.resort.alarm, e.now().Steady)
	}
	if ends, ok := e.steady.DoubtEnds(); ok {
		e.alarms.set(&e.jumped, ends)
	}
}

// dueOf returns the steady time at which a delayed message is due, by what is now known of the clock.
func (e *Engine) dueOf(w *record.Waiting) int64 {
	deliverAt := w.Payload.Number(record.DeliverAt)
	switch w.Since {
	case 0:
		return deliverAt + e.steady.Lead(e.now())
	case record.Overdue:
		return w.Due
	}
	return e.steady.Due(w.Since, w.Since+deliverAt-w.SentAt)
}

// resort is a pass over all timers after a correction of the clock, which moves each to where it now belongs.
type resort struct {
	alarm     alarm
	topics    []*topic     // that are left; nil before the pass begins
	from      timers.Place // in the first of them
	notBefore int64
}

// resortTimers does a bounded share of that pass.
func (e *Engine) resortTimers() {
	r := &e.resort
	if r.topics == nil {
		r.topics, r.from = sortedValues(e.topics), timers.Place{}
	}
	if len(r.topics) == 0 {
		r.topics = nil
		e.meta.Resorting = false
		e.saveMeta()
		for _, t := range sortedValues(e.topics) {
			t.armTimers()
		}
		return
	}
	next, more := r.topics[0].resortTimers(r.from)
	r.from = next
	if !more {
		r.topics = r.topics[1:]
	}
	e.alarms.set(&r.alarm, max(e.now().Steady, r.notBefore))
}

// resortTimers leaves a timer that is off by less than any jump, since the clock drifts that much by itself.
func (t *topic) resortTimers(from timers.Place) (next timers.Place, more bool) {
	if t.deleted || t.timers.Count() == 0 {
		return next, false
	}
	e := t.engine
	var misplaced []timers.Timer
	var size int64
	find := func() {
		var step budget
		misplaced, size, next, more = nil, 0, timers.Place{}, false
		t.timers.Scan(from, func(timer *timers.Timer) bool {
			due := e.dueOf(&timer.Waiting)
			if max(timer.Due-due, due-timer.Due) >= int64(time.Second) {
				timer.Due = max(due, 1)
				misplaced, size = append(misplaced, *timer), size+int64(len(timer.Payload))
			}
			more = step.spendBytes(len(timer.Payload))
			if more {
				next = timers.Place{Due: timer.Place.Due, Serial: timer.Place.Serial + 1}
			}
			return !more
		})
	}
	if !e.journal.InMemory(find) {
		return from, true
	}
	if size > 0 && !e.mayMove(size) {
		e.resort.notBefore = e.now().Steady + diskCheckInterval
		return from, true
	}
	t.noteMoved(size)
	for i := range misplaced {
		t.timers.Remove(&misplaced[i])
		t.timers.Add(misplaced[i].Waiting, misplaced[i].Place.Serial)
		t.touch()
	}
	return next, more
}
