package engine

import (
	"time"

	"github.com/pocketmq/mq/internal/engine/timers"
)

// upkeep owns the work that no call asks for: retention, the disk's space, alerts and following the clock.
//
// It runs from alarms, in steps of a bounded size. It deletes only what is consumed, unless a topic's configuration asks
// for more, and never takes the last of the disk; see upkeep_disk.go.
type upkeep struct {
	*core
	catalog *catalog

	disk      diskGuard
	compactor compactor
	alerts    alertQueue
	resort    resort
}

// followJump sets the alarms that a jump, or the end of the wait for one to last, may have brought forward.
func (up *upkeep) followJump() {
	for _, t := range sortedValues(up.catalog.topics) {
		t.scheduleSweep()
	}
	up.scheduleMarkExpiry()
	if up.meta.Resorting {
		up.alarms.set(&up.resort.alarm, up.now().Steady)
	}
	if ends, ok := up.steady.NextTrusted(); ok {
		up.alarms.set(&up.jumped, ends)
	}
}

// resort is a pass over all timers after a correction of the clock, which moves each to where it now belongs.
type resort struct {
	alarm     alarm
	topics    []*topic     // that are left; nil before the pass begins
	from      timers.Place // in the first of them
	notBefore int64
}

// resortTimers does a bounded share of that pass.
func (up *upkeep) resortTimers() {
	r := &up.resort
	if r.topics == nil || up.revised {
		up.revised = false
		r.topics, r.from = sortedValues(up.catalog.topics), timers.Place{}
	}
	if len(r.topics) == 0 {
		r.topics = nil
		up.meta.Resorting = false
		up.saveMeta()
		for _, t := range sortedValues(up.catalog.topics) {
			t.armTimers()
		}
		return
	}
	next, more := r.topics[0].resortTimers(r.from)
	r.from = next
	if !more {
		r.topics = r.topics[1:]
	}
	up.alarms.set(&r.alarm, max(up.now().Steady, r.notBefore))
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
				misplaced = append(misplaced, *timer)
				size += int64(len(timer.Payload))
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
	if size > 0 && !e.upkeep.mayMove(size) {
		e.upkeep.resort.notBefore = e.now().Steady + diskCheckInterval
		return from, true
	}
	t.noteMoved(size)
	for i := range misplaced {
		t.timers.Remove(&misplaced[i])
		t.timers.Add(misplaced[i].Waiting, misplaced[i].Place.Serial)
		t.markDirty()
	}
	return next, more
}
