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
	t.watchReaders()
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
	next = min(next, t.skipUnwanted())
	t.stirred = false
	next = min(next, t.log.Retain(span(t.Config.Retention), now, &e.steady.History))
	if next > now {
		t.erase(next-now >= int64(time.Second))
	}
	if t.log.End().Seq < t.log.Appended().Seq {
		t.stir() // this sweep could not see those
	}
	t.room.raise()
	e.alarms.set(&t.sweeper.alarm, next)
}

// skipUnwanted keeps a group from pinning what it would filter out, and returns when to call it again.
func (t *topic) skipUnwanted() (next int64) {
	e := t.engine
	now := e.now().Steady
	next = never
	for _, s := range t.subscriptions {
		more, kept := s.skipUnwanted(s.SkipLimit())
		if more {
			next = now
		} else if kept != never {
			next = min(next, max(e.steady.Expiry(kept, kept+span(t.Config.Retention)), now+t.sweepPause()))
		}
	}
	return next
}

// skipAllUnwanted is for a topic that needs room, which is worth more than what a next filter might want. It reports
// whether to call it again.
func (t *topic) skipAllUnwanted() (more bool) {
	for _, s := range t.subscriptions {
		left, _ := s.skipUnwanted(never)
		more = more || left
	}
	return more
}

func (s *subscription) skipUnwanted(limit int64) (more bool, kept int64) {
	before := s.Cursor()
	more, kept = s.SkipUnwantedUpTo(limit)
	if s.Cursor() != before {
		s.changed()
	}
	return more, kept
}

// SkipLimit implements delivery.Host. The next consumer may have another filter, so a group without one passes over
// only what is older than the topic's retention.
func (s *subscription) SkipLimit() int64 {
	if len(s.members) > 0 {
		return never
	}
	return s.engine.steady.Expired(s.Now(), span(s.topic.Config.Retention))
}

// dropAged does a bounded share of the work that MaxAge asks for, and returns when there is more.
func (t *topic) dropAged(now int64) (next int64) {
	age := span(t.Config.MaxAge)
	if age == 0 {
		return never
	}
	next = never
	more := t.drop("MaxAge", never, func(m topiclog.Message) bool {
		stored := m.At().Steady
		if end := t.engine.steady.Expiry(stored, stored+age); end > now {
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
	if !t.subscribed() && t.Broadcast == nil {
		return 0
	}
	if len(t.subscriptions) == 0 {
		return max(t.Broadcast.To, t.log.Marked())
	}
	cursor := t.log.End().Seq
	for _, s := range t.subscriptions {
		cursor = min(cursor, s.Cursor())
	}
	return cursor
}

// Unfinished implements topiclog.Readers.
func (t *topic) Unfinished(from, to uint64) (seqs []uint64) {
	if t.Broadcast != nil {
		for m := range t.log.Between(from, min(to, t.Broadcast.From)) {
			seqs = append(seqs, m.Seq)
		}
	}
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
