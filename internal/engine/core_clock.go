package engine

import (
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/format/record"
)

// now returns the time, which stands still while the lock is held.
func (e *core) now() clock.Instant {
	if !e.timed {
		e.instant, e.timed = e.steady.Now(), true
		if events := e.steady.Events(); len(events) > 0 {
			e.noteJumps(events)
		}
	}
	return e.instant
}

// wallOf returns the wall time at which a steady deadline falls due.
func (e *core) wallOf(due int64) time.Time { return backend.TimeOf(due - e.steady.Lead(e.now())) }

// age returns how long ago a steady time was.
func (e *core) age(at int64) time.Duration {
	e.now()
	return e.steady.Age(at)
}

// noteJumps stores the clock's history in the batch that first has a time after a jump. It may be called in the middle
// of any work, and so leaves the rest to an alarm.
func (e *core) noteJumps(events []clock.Event) {
	if e.view {
		return
	}
	for _, event := range events {
		level, text := event.Describe()
		e.logLimited(&e.jumpLog, level, text, func() []any { return []any{"by", event.By.Round(time.Second).String()} })
		if event.Revised {
			e.meta.Resorting = true
			e.revised = true
		}
	}
	e.saveMeta()
	e.alarms.set(&e.jumped, e.instant.Steady)
}

// dueOf returns the steady time at which a delayed message is due, by what is now known of the clock.
func (e *core) dueOf(w *record.Waiting) int64 {
	deliverAt := w.Payload.Number(record.DeliverAt)
	switch w.Since {
	case 0:
		return deliverAt + e.steady.Lead(e.now())
	case record.Overdue:
		return w.Due
	}
	return e.steady.Due(w.Since, w.Since+deliverAt-w.SentAt)
}

// span turns a configured duration into nanoseconds that can safely be added to a time.
func span(d time.Duration) int64 { return int64(min(max(d, 0), backend.MaxDuration)) }
