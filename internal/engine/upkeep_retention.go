package engine

import (
	"time"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
)

// compactBytes is how much has to be deleted before the store is asked for the space back.
const compactBytes = 1 << 20

// sweeper schedules a topic's retention. An idle topic is not looked at until something expires.
type sweeper struct {
	alarm          alarm
	sweepScheduled bool  // a sweep is coming soon
	freed          int64 // bytes erased since the last compaction
	moved          int64 // bytes of delayed and half messages deleted since then
}

// scheduleSweep notes that messages have arrived or been finished.
func (t *topic) scheduleSweep() {
	if !t.sweepScheduled {
		t.sweepScheduled = true
		t.engine.alarms.set(&t.sweeper.alarm, t.engine.now().Steady+t.sweepPause())
	}
	t.watchBacklogs()
	t.watchUnattended()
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
	if !e.upkeep.mayDelete() {
		e.alarms.set(&t.sweeper.alarm, now+diskCheckInterval)
		return
	}
	next := t.dropAged(now)
	next = min(next, t.skipUnwanted())
	t.sweepScheduled = false
	t.index.Trim()
	next = min(next, t.log.Retain(span(t.Config.Retention), now, &e.steady.History))
	if next > now {
		t.erase(next-now >= int64(time.Second))
		t.endExpiredWaits()
	}
	if t.log.End().Seq < t.log.Appended().Seq {
		t.scheduleSweep() // this sweep could not see those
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
		more, kept := s.skipUnwanted(s.skipLimit(), e.steady.Expired(now, span(t.Config.Retention)))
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
		left, _ := s.skipUnwanted(never, never)
		more = more || left
	}
	return more
}

// skipUnwanted takes the limits of SkipUnwanted and CatchUp.
func (s *subscription) skipUnwanted(limit, lagLimit int64) (more bool, kept int64) {
	before := s.Cursor()
	more, kept = s.SkipUnwanted(limit)
	if !more && kept == never {
		more, kept = s.CatchUp(lagLimit)
	}
	if s.Cursor() != before {
		s.changed()
	}
	return more, kept
}

// skipLimit returns the latest steady time of a message that may be passed over for its filter. The next consumer may have
// another filter, so a group without one passes over only what is older than the topic's retention.
func (s *subscription) skipLimit() int64 {
	if len(s.members) > 0 {
		return never
	}
	return s.engine.steady.Expired(s.Now().Steady, span(s.topic.Config.Retention))
}

// dropAged does a bounded share of the work that MaxAge asks for, and returns when there is more.
func (t *topic) dropAged(now int64) (next int64) {
	age := span(t.Config.MaxAge)
	if age == 0 {
		return never
	}
	expiry := func(at int64) int64 { return t.engine.steady.Expiry(at, at+age) }
	d, loaded := t.drop("MaxAge", never, func(m topiclog.Message, _ int64) bool { return expiry(m.At().Steady) <= now })
	switch {
	case d.more || !loaded:
		return now
	case d.firstKept != 0:
		return max(expiry(d.firstKept), now+min(age/64, int64(10*time.Millisecond))) // a busy topic drops in batches
	}
	return never
}

// erase deletes what has been trimmed and has the space returned. Unless all is set, it lets a good
// deal gather first, as long as the disk has room for that.
func (t *topic) erase(all bool) {
	all = all || !t.engine.upkeep.diskHasRoom(0, t.engine.upkeep.spareBytes())
	freed := t.log.Erase(all)
	if freed == 0 {
		return
	}
	t.freed += freed
	t.engine.upkeep.disk.compactionDue = true
	if t.freed >= 32*compactBytes || all && t.freed >= compactBytes {
		t.compact()
	}
}

// noteMoved follows the deletion of delayed or half messages.
func (t *topic) noteMoved(bytes int64) {
	t.moved += bytes
	if t.moved >= compactBytes {
		t.engine.upkeep.disk.compactionDue = true
	}
}

// compactAll asks for all space that the topic has freed, and reports whether there was any.
func (t *topic) compactAll() bool {
	t.freed += t.log.Erase(true)
	freed := t.freed+t.moved > 0
	if t.freed > 0 {
		t.compact()
	}
	if t.moved > 0 {
		t.moved = 0
		t.engine.upkeep.compact(keys.In(t.ID, keys.Timers), keys.In(t.ID, keys.Halves).End())
	}
	return freed
}

func (t *topic) compact() {
	t.freed = 0
	t.engine.upkeep.compact(t.log.Erased())
}

func (t *topic) Cursor() uint64 {
	if !t.subscribed() && t.Broadcast == nil {
		return 0
	}
	if !t.hasReaders() {
		return max(t.Broadcast.To, t.log.Checkpointed())
	}
	cursor := t.log.End().Seq
	for _, s := range t.subscriptions {
		cursor = min(cursor, s.Cursor())
	}
	return cursor
}

func (t *topic) FirstUnfinished(from uint64) uint64 {
	if t.Broadcast != nil && from < t.Broadcast.From {
		return from
	}
	first := uint64(never)
	for _, s := range t.subscriptions {
		first = min(first, s.FirstUnfinished(from))
		s.saveFinished()
	}
	return first
}

func (t *topic) Needed(ms []topiclog.Message) []bool {
	needed := make([]bool, len(ms))
	for i := range ms {
		needed[i] = t.Broadcast != nil && ms[i].Seq < t.Broadcast.From
	}
	for _, s := range t.subscriptions {
		s.MarkNeeded(ms, needed)
		s.saveFinished()
	}
	return needed
}

// saveFinished precedes the removal of messages that the subscription is done with, since the store must know that too.
func (s *subscription) saveFinished() {
	if s.Unsaved() > 0 {
		s.MustSave()
	}
}

func (t *topic) Committed() (seq uint64, offsets []int64) {
	seq = t.log.End().Seq
	for _, s := range t.subscriptions {
		switch {
		case !s.def.Pull:
			seq = min(seq, s.Cursor())
		case offsets == nil:
			offsets = s.floors()
		default:
			for queue := range offsets {
				offsets[queue] = min(offsets[queue], s.Floor(queue))
			}
		}
	}
	return seq, offsets
}
