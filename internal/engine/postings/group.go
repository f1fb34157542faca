package postings

import (
	"bytes"
	"sort"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// CoverGroups does a bounded share of what makes Before and After quick within a range. It reports whether that is
// done, and may leave a failed probe.
func (x *Index) CoverGroups(from, to uint64) bool { return x.cover(&x.groups, from, to) }

// HasGroups reports whether CoverGroups is done for a range.
func (x *Index) HasGroups(from, to uint64) bool { return x.covers(&x.groups, from, to) }

// Before returns the last message of a group in a range. Where the index does not cover that, it reads all of it.
func (x *Index) Before(group []byte, from, to uint64) (m topiclog.Message, ok bool) {
	for misses := x.journal.Misses(); from < to && x.journal.Misses() == misses; {
		if t := &x.groups; to <= t.from || to > t.to {
			m, ok = x.log.Previous(to)
			to = m.Seq
		} else if end := x.lastOf(string(group), from, to); end > max(from, t.from) {
			to = end - 1
			m, ok = x.log.Get(to)
		} else {
			to, ok = end, false
		}
		if ok && m.Seq >= from && bytes.Equal(m.Payload.Field(record.Group), group) {
			return m, true
		}
	}
	return topiclog.Message{}, false
}

// lastOf returns one more than the sequence number of a group's last posted message in a range. If there is none, it
// returns where the range or the table begins.
func (x *Index) lastOf(group string, from, to uint64) uint64 {
	t := &x.groups
	if p := t.tail[group]; p != nil && p.runs[0].From < to {
		return min(to, p.runs[sort.Search(len(p.runs), func(i int) bool { return p.runs[i].From >= to })-1].To)
	}
	from, to = max(from, t.from), min(to, t.stored)
	end := from
	look := func(_, value []byte) bool {
		eachRun(value, func(run Run) bool {
			if run.From < to {
				end = max(end, min(run.To, to))
			}
			return run.From < to
		})
		return false
	}
	for g := generationOf(to-1) + 1; from < to && g > generationOf(from) && end == from; g-- {
		prefix := x.termKey(t, g-1, group)
		x.journal.ScanValues(prefix.Uint(to-1), prefix.End(), 1, look) // The block that holds the end of the range.
		if end == from {
			x.journal.ScanBack(prefix.Uint(from), prefix.Uint(to-1), look)
		}
	}
	return end
}

// After returns the first message of a group in a range. Where the index does not cover that, it reads all of it.
func (x *Index) After(group []byte, from, to uint64) (m topiclog.Message, ok bool) {
	var buf [1]Run
	for misses := x.journal.Misses(); from < to && x.journal.Misses() == misses; {
		if t := &x.groups; from < t.from || from >= t.to {
			m, ok = x.log.Next(from)
			if !ok {
				break
			}
			from = m.Seq + 1
		} else if runs := x.runsFrom(t, string(group), from, 1, buf[:0]); len(runs) > 0 {
			from = max(from, runs[0].From) + 1
			m, ok = x.log.Get(from - 1)
		} else {
			from, ok = t.to, false
		}
		if ok && m.Seq < to && bytes.Equal(m.Payload.Field(record.Group), group) {
			return m, true
		}
	}
	return topiclog.Message{}, false
}
