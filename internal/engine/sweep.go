package engine

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/topiclog"
)

// compactBytes is how much has to be deleted before the store is asked for the space back.
const compactBytes = 1 << 20

// sweeper schedules a topic's retention. An idle topic is not looked at until something expires.
type sweeper struct {
	alarm   alarm
	stirred bool  // a sweep is coming soon
	freed   int64 // bytes erased since the last compaction
}

// stir notes that messages have arrived or been finished.
func (t *topic) stir() {
	if !t.stirred {
		t.stirred = true
		t.engine.alarms.set(&t.sweeper.alarm, t.engine.now().Steady+t.sweepPause())
	}
	t.watchBacklogs()
}

func (t *topic) sweepPause() int64 {
	pause := min(max(t.Config.Retention/64, 100*time.Millisecond), time.Minute)
	if age := t.Config.MaxAge; age > 0 {
		pause = min(pause, max(age, time.Millisecond))
	}
	return int64(pause)
}

func (t *topic) sweepNow() { t.engine.alarms.set(&t.sweeper.alarm, t.engine.now().Steady) }

func (t *topic) sweep() {
	e := t.engine
	now := e.now().Steady
	next := t.dropAged(now)
	if t.skipUnwanted() {
		next = now
	}
	t.stirred = false
	if next = min(next, t.log.Retain(span(t.Config.Retention), now)); next > now {
		t.erase(next-now >= int64(time.Second))
	}
	if t.log.End().Seq < t.log.Appended().Seq {
		t.stir() // this sweep could not see those
	}
	t.room.raise()
	e.alarms.set(&t.sweeper.alarm, next)
}

// skipUnwanted keeps a group without an open consumer from pinning what it would filter out. It reports
// whether to call it again.
func (t *topic) skipUnwanted() (more bool) {
	for _, s := range t.subscriptions {
		before := s.Cursor()
		if more = s.SkipUnwanted() || more; s.Cursor() != before {
			s.changed()
		}
	}
	return more
}

// dropAged does a bounded share of the work that MaxAge asks for, and returns when there is more.
func (t *topic) dropAged(now int64) (next int64) {
	age := span(t.Config.MaxAge)
	if age == 0 {
		return never
	}
	next = never
	more := t.drop(never, func(m topiclog.Message) bool {
		if end := m.At().Steady + age; end > now {
			next = max(end, now+min(age/64, int64(10*time.Millisecond))) // a busy topic drops in batches
		}
		return next == never
	})
	if more {
		return now
	}
	return next
}

// erase deletes what has been trimmed and has the space returned. Unless all is set, it lets a good
// deal gather first.
func (t *topic) erase(all bool) {
	freed := t.log.Erase(all)
	if t.freed += freed; freed > 0 && (t.freed >= 32*compactBytes || all && t.freed >= compactBytes) {
		t.compact()
	}
}

func (t *topic) compact() {
	t.freed = 0
	t.engine.compact(t.log.Erased())
}

// Cursor implements topiclog.Readers.
func (t *topic) Cursor() uint64 {
	if !t.subscribed() {
		return 0
	}
	cursor := t.log.End().Seq
	for _, s := range t.subscriptions {
		cursor = min(cursor, s.Cursor())
	}
	return cursor
}

// Unfinished implements topiclog.Readers.
func (t *topic) Unfinished(from, to uint64) (seqs []uint64) {
	for _, s := range t.subscriptions {
		for _, ref := range s.Unfinished(from, to) {
			seqs = append(seqs, ref.Seq())
		}
		// What is missing from the list may be trimmed, so the store must know it as finished.
		if s.Unsaved() > 0 {
			s.MustSave()
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}
