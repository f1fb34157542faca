package timetable

import (
	"cmp"
	"slices"
)

// maxRuns bounds what a schedule remembers of its past.
const maxRuns = 8

// Progress is how far a schedule has come. It is stored as JSON.
//
// One time would do if the clock never went back. With the runs, no tick comes twice when it does, and a clock that has
// been far ahead for a moment does not silence the schedule until that date.
type Progress struct {
	// Start is when the schedule was last declared anew. The ticks before that are not its own.
	Start int64 `json:"Start"`
	// Next is the first tick that is not over. It lies in no run.
	Next int64 `json:"Next"`
	// Last is the tick that was passed most recently, or zero.
	Last int64 `json:"Last,omitempty"`
	// Runs are in order, and do not overlap.
	Runs []Run `json:"Runs,omitempty"`
}

// Run is the first and last of some ticks that were passed one after another.
type Run struct {
	From int64 `json:"From"`
	To   int64 `json:"To"`
}

func (p *Progress) hasPassed(tick int64) bool {
	return slices.ContainsFunc(p.Runs, func(r Run) bool { return r.From <= tick && tick <= r.To })
}

// Begin starts with a new table. A tick that is due stays so.
func (p *Progress) Begin(t *Table, now int64) {
	if p.Next == 0 || p.Next > now {
		p.Start, p.Next = now, p.upcoming(t, now)
	}
}

// upcoming returns the first tick after a time that has not been passed.
func (p *Progress) upcoming(t *Table, after int64) int64 {
	tick := t.Next(after)
	for _, r := range p.Runs {
		if r.From <= tick && tick <= r.To {
			tick = t.Next(r.To)
		}
	}
	return tick
}

// Due returns the tick that stands for all that have come by now. Without one it sets Next, which a clock that has gone
// back may bring forward.
func (p *Progress) Due(t *Table, now int64) (tick int64, ok bool) {
	if p.Next > now {
		p.Next = min(p.Next, p.upcoming(t, now))
		return 0, false
	}
	tick = t.Latest(p.Next, now)
	if p.hasPassed(tick) || tick <= p.Start && p.Start <= now { // The clock has come back from the past.
		p.Next = p.upcoming(t, now)
		return 0, false
	}
	return tick, true
}

// Pass notes that a tick which Due has returned is over, and so are those before it.
func (p *Progress) Pass(t *Table, tick int64) {
	i, _ := slices.BinarySearchFunc(p.Runs, tick, func(r Run, tick int64) int { return cmp.Compare(r.From, tick) })
	if i > 0 && t.Next(p.Runs[i-1].To) >= tick {
		p.Runs[i-1].To = tick
	} else {
		p.Runs = slices.Insert(p.Runs, i, Run{tick, tick})
	}
	if len(p.Runs) > maxRuns {
		p.joinClosestRuns()
	}
	p.Last = tick
	p.Next = p.upcoming(t, tick)
}

func (p *Progress) joinClosestRuns() {
	gap := func(i int) int64 { return p.Runs[i+1].From - p.Runs[i].To }
	closest := 0
	for i := range len(p.Runs) - 1 {
		if gap(i) < gap(closest) {
			closest = i
		}
	}
	p.Runs[closest].To = p.Runs[closest+1].To
	p.Runs = slices.Delete(p.Runs, closest+1, closest+2)
}
