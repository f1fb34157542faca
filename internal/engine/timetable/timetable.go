// Package timetable says when a schedule ticks, and which of its ticks are over. Times are Unix nanoseconds on the wall clock.
//
// The cron library matches a line against the calendar, in UTC only. In a zone it would leave out a time of day that
// daylight saving skips and fire twice at one that it repeats, so this package maps the calendar to the zone.
package timetable

import (
	"math"
	"time"

	"github.com/robfig/cron/v3"
)

// Never is later than any tick.
const Never = math.MaxInt64

// Table is the ticks of a cron line in a zone.
type Table struct {
	spec *cron.SpecSchedule // nil for "@every"
	zone *time.Location

	origin, period int64
}

// From returns a copy of the table in which the ticks of "@every" are a whole number of periods away from a time.
func (t *Table) From(origin int64) *Table {
	moved := *t
	moved.origin = origin
	return &moved
}

// Next returns the first tick after a time, or Never.
func (t *Table) Next(after int64) int64 {
	var next time.Time
	if t.spec == nil {
		since := ((after-t.origin)%t.period + t.period) % t.period
		next = time.Unix(0, after).Add(time.Duration(t.period - since))
	} else {
		next = t.nextInZone(time.Unix(0, after))
	}
	return int64(next.Sub(time.Unix(0, 0))) // Sub saturates at Never.
}

// Latest returns the last tick up to now, or first if there is none after that.
func (t *Table) Latest(first, now int64) int64 {
	for high := now; t.Next(first) <= now; { // No tick lies between high and now.
		middle := first + (high-first)/2
		if tick := t.Next(middle); tick <= now {
			first = tick
		} else {
			high = middle
		}
	}
	return first
}

// nextInZone goes through the stretches of time in which the zone has one offset. A line that matches every hour follows
// the time that passes. Any other means times of day, of which each has one tick.
func (t *Table) nextInZone(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	fixed := t.spec.Hour&everyHour != everyHour
	for from := after.Add(time.Nanosecond); ; {
		offset := t.offsetAt(from)
		start, end := from.In(t.zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) { // ZoneBounds ends a leap year a day early.
			end = from.Add(24 * time.Hour)
		}
		earliest := from.Add(offset)
		if fixed && !start.IsZero() {
			// This is where the clock stood before the change. The times of day from there on have not had their tick.
			reached := start.Add(t.offsetAt(start.Add(-time.Second)))
			if from.Equal(start) || reached.After(earliest) {
				earliest = reached
			}
		}
		tick := t.firstMatch(earliest).Add(-offset)
		switch {
		case tick.Before(from): // It lies in the gap.
			return from
		case end.IsZero() || tick.Before(end):
			return tick
		}
		from = end
	}
}

func (t *Table) offsetAt(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstMatch returns the first time from earliest on that the line matches in UTC. The library looks five years ahead,
// and a 29th of February may be eight away.
func (t *Table) firstMatch(earliest time.Time) time.Time {
	for after := earliest.Add(-time.Nanosecond); ; after = after.AddDate(4, 0, 0) {
		if match := t.spec.Next(after); !match.IsZero() {
			return match
		}
	}
}
