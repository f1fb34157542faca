package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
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
		pause := min(max(t.Config.Retention/64, 100*time.Millisecond), time.Minute)
		t.engine.alarms.set(&t.sweeper.alarm, t.engine.now().Steady+int64(pause))
	}
}

func (t *topic) sweep() {
	e := t.engine
	now := e.now().Steady
	next := int64(never)
	for _, s := range t.subscriptions {
		// A group without an open consumer must not pin what it would filter out.
		if s.SkipUnwanted() {
			next = now
		}
		s.changed()
	}
	t.stirred = false
	if next = min(next, t.log.Retain(span(t.Config.Retention), now)); next > now {
		t.erase(true)
	}
	if t.log.End().Seq < t.log.Appended().Seq {
		t.stir() // this sweep could not see those
	}
	e.alarms.set(&t.sweeper.alarm, next)
}

// erase deletes what has been trimmed and has the space returned. Unless all is set, it lets a good
// deal gather first.
func (t *topic) erase(all bool) {
	freed, start, end := t.log.Erase(all)
	if t.freed += freed; freed > 0 && (t.freed >= 32*compactBytes || all && t.freed >= compactBytes) {
		t.freed = 0
		t.engine.compact(start, end)
	}
}

// Cursor implements topiclog.Readers.
func (t *topic) Cursor() uint64 {
	if len(t.subscriptions) == 0 {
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

// compactor is the ranges whose space the store has yet to be asked for.
type compactor struct {
	ends    map[string]keys.Key // by start
	running bool
}

func (e *Engine) compact(start, end keys.Key) {
	store, ok := e.store.(storage.Compacter)
	if !ok {
		return
	}
	c := &e.compactor
	if !c.running {
		c.running, c.ends = true, map[string]keys.Key{}
		e.chores.Go(func() { e.runCompactions(e.life, store) })
	}
	c.ends[string(start)] = end
}

func (e *Engine) runCompactions(ctx context.Context, store storage.Compacter) {
	e.lock()
	defer e.mu.Unlock()
	c := &e.compactor
	for len(c.ends) > 0 && e.refusal() == nil {
		ranges := c.ends
		c.ends = map[string]keys.Key{}
		err := e.await(ctx, e.journal.Confirm()) // the deletes must be in the store
		e.mu.Unlock()
		for start, end := range ranges {
			if err == nil {
				err = store.Compact(ctx, []byte(start), end)
			}
		}
		e.lock()
		if ctx.Err() == nil {
			e.journal.Fail(err)
		}
	}
	c.running = false
}
