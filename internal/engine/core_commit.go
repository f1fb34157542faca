package engine

import (
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/engine/journal"
)

const (
	// lingerTime is how long progress that nobody waits for may stay in memory. It is real time:
	// it paces the disk, and nothing that a user can observe depends on it.
	lingerTime, replicatedLingerTime = time.Millisecond, 5 * time.Millisecond
	// lingerSaves is how many subscriptions are saved in that time. Where more have progress they take
	// turns, or else each message of a thousand quiet topics would cost a write of its own.
	lingerSaves = 16
	// A subscription's progress is committed without lingering once it covers eagerProgress
	// messages, and its consumers wait for the disk once it covers maxProgress.
	eagerProgress, maxProgress = 256, 768
	// Background work waits for the disk when the open batch has this size or so many changes, since others' sends
	// ride on the same commit.
	busyBytes, busyChanges = 512 << 10, 512
)

// commitState is what has to happen when the open batch closes, and when it is confirmed.
type commitState struct {
	appended    []*topic        // have messages in the open batch
	unconfirmed []*topic        // have messages that consumers cannot see yet
	lingering   []*subscription // may be saved later
	linger      *time.Timer
	enteredIn   journal.Ticket // the last batch in which a delayed or half message has entered its queue
}

// dirty reports whether the open batch has anything to write.
func (e *core) dirty() bool {
	return e.journal.Size() > 0 || len(e.appended) > 0 || e.shared.Dirty() || e.txs.Dirty()
}

// markDirty notes that the topic has messages or timers in the open batch.
func (t *topic) markDirty() {
	if e := t.engine; !t.appended {
		t.appended = true
		e.appended = append(e.appended, t)
		if !t.unconfirmed {
			t.unconfirmed = true
			e.unconfirmed = append(e.unconfirmed, t)
		}
		t.scheduleSweep()
	}
}

// seal writes down what was put off, once for the whole batch.
func (e *core) seal() {
	e.timed = false
	if e.cfg.Replicated { // a commit costs so much that progress rides on one that is made anyway
		n := min(len(e.lingering), lingerSaves)
		for _, s := range e.lingering[:n] {
			s.lingering = false
			if s.Unsaved() > 0 {
				s.MustSave()
			}
		}
		e.lingering = slices.Delete(e.lingering, 0, n)
	}
	for _, t := range e.appended {
		if !t.deleted {
			t.log.Seal()
			t.timers.Save()
		}
		t.appended = false
	}
	e.appended = slices.Delete(e.appended, 0, len(e.appended))
	e.shared.Save()
	e.txs.Seal()
	if e.instant.Steady-e.meta.Time > int64(time.Second) {
		e.saveMeta()
	}
}

// confirmed shows consumers the messages that are now safe.
func (e *core) confirmed(ticket journal.Ticket) {
	e.timed = false
	e.unconfirmed = slices.DeleteFunc(e.unconfirmed, func(t *topic) bool {
		t.unconfirmed = t.log.Publish(ticket, t.consumers > 0 || t.index.Follows())
		t.watchIndex()
		t.room.raise() // the filters may want none of them
		for _, s := range t.subscriptions {
			s.notify()
		}
		return !t.unconfirmed
	})
}

// saveSoon sees to it that the subscription's progress is confirmed shortly.
func (s *subscription) saveSoon() {
	e := s.engine
	if s.Unsaved() >= eagerProgress && !s.Dirty() {
		s.saved()
	}
	if s.lingering {
		return
	}
	s.lingering = true
	e.lingering = append(e.lingering, s)
	if e.linger == nil {
		e.linger = time.AfterFunc(e.lingerTime(), e.endLinger)
	} else if len(e.lingering) == 1 {
		e.linger.Reset(e.lingerTime())
	}
}

func (e *core) lingerTime() time.Duration {
	if e.cfg.Replicated {
		return replicatedLingerTime
	}
	return lingerTime
}

// saved returns the commit after which all of the subscription's progress is confirmed.
func (s *subscription) saved() *journal.Commit {
	if s.Unsaved() > 0 {
		s.MustSave()
	}
	return s.engine.journal.Demand(s.SavedIn(), s.engine.cfg.Confirm)
}

// backpressure returns a commit to wait for if the subscription has run too far ahead of the disk.
func (s *subscription) backpressure() *journal.Commit {
	if s.Unsaved() < maxProgress {
		return nil
	}
	return s.saved()
}

// backpressure returns a commit to wait for if background work has filled the open batch.
func (e *core) backpressure() *journal.Commit {
	if e.journal.Size() < busyBytes && e.journal.Len() < busyChanges {
		return nil
	}
	return e.journal.Confirm()
}

func (e *core) endLinger() {
	e.lock()
	defer e.unlock()
	if e.closedOrErr() != nil {
		return
	}
	e.saveOldest(min(len(e.lingering), lingerSaves))
	if len(e.lingering) > 0 {
		e.linger.Reset(e.lingerTime())
	}
}

func (e *core) saveLingering() { e.saveOldest(len(e.lingering)) }

func (e *core) saveOldest(n int) {
	for _, s := range e.lingering[:n] {
		s.lingering = false
		s.saved()
	}
	clear(e.lingering[:n])
	e.lingering = e.lingering[n:]
}
