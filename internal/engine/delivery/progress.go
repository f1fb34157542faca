package delivery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Most timed leases are a message's first, and end within a few commits. The progress record holds those, which costs
// far less than a key that is set and deleted. Since the record is written again and again, it takes a lease only while it
// has up to maxInlineLeases messages, and keeps it only for maxLeaseSaves writes.
const maxInlineLeases, maxLeaseSaves = maxActive / 2, 16

// hasLease is added to a message's order in the progress record, if its lease follows.
const hasLease = 8

// MustSave makes the progress record part of the journal's open batch. It is written only once, by Shared.Save.
func (s *State) MustSave() {
	if !s.dirty {
		s.dirty, s.savedIn = true, s.journal.Ticket()
		s.shared.dirty = append(s.shared.dirty, s)
	}
}

// Dirty reports whether MustSave has been called in the open batch.
func (s *State) Dirty() bool { return s.dirty }

// SavedIn returns the last batch in which MustSave was called.
func (s *State) SavedIn() journal.Ticket { return s.savedIn }

// Unsaved returns how many messages a crash would make the subscription go through again.
func (s *State) Unsaved() int { return s.unsaved }

// Dirty reports whether Save has anything to write.
func (sh *Shared) Dirty() bool { return len(sh.dirty) > 0 }

// Save writes the progress of the subscriptions that are dirty. Call it just before the journal's open batch closes.
func (sh *Shared) Save() {
	for _, s := range sh.dirty {
		if !s.destroyed {
			s.save()
		}
		s.dirty = false
	}
	sh.dirty = slices.Delete(sh.dirty, 0, len(sh.dirty))
}

// set and remove write a key that the progress record has to agree with.
func (s *State) set(key keys.Key, value []byte) {
	s.journal.Set(key, value)
	s.MustSave()
}

func (s *State) remove(key keys.Key) {
	s.journal.Delete(key)
	s.MustSave()
}

// save writes the progress record: the cursor, and the active messages that have no key of their own.
func (s *State) save() {
	s.saveLanes()
	s.saveClasses()
	for len(s.inline) > 2*maxActive { // the record is written again and again, so it must stay small
		s.storeUnderKey(s.inline[len(s.inline)-1])
	}
	if len(s.timed) > 0 {
		s.ageLeases()
	}
	s.journal.Set(keys.In(s.id, keys.Progress), s.encodeProgress())
	s.unsaved = 0
}

// ageLeases gives a key to each lease that the progress record has held for long enough.
func (s *State) ageLeases() {
	for _, e := range slices.Backward(s.inline) { // The last entry takes the place of one that is removed.
		switch {
		case !e.timedLease():
		case e.saves == maxLeaseSaves:
			s.storeUnderKey(e)
		default:
			e.saves++
		}
	}
}

func (s *State) encodeProgress() []byte {
	c := s.counters
	w := make(codec.Writer, 0, 48+8*len(s.queues)+4*len(s.inline)+12*min(len(s.timed), len(s.inline)))
	w = w.Uint(s.cursor).Int(s.retrying).Int(s.held).Int(c.Delivered).Int(c.Acked).Int(c.Retried).Int(c.DeadLettered).Int(c.Deduplicated)
	w = w.Uint(uint64(len(s.queues)))
	for _, q := range s.queues {
		w = w.Int(q.floor).Int(q.pending)
	}
	w = w.Uint(uint64(len(s.inline)))
	last := new(history)
	for _, e := range s.inline {
		w = w.Int(int64(refAt(s.cursor) - e.ref))
		if !e.timedLease() {
			w = w.Uint(uint64(e.lane.order()))
		} else {
			w = e.appendLease(w.Uint(uint64(e.lane.order())|hasLease), last)
			last = &e.history
		}
	}
	w = s.appendLookahead(w.Int(s.failureScore).Int(s.unclaimed).Int(s.queued).Int(s.gaps))
	if s.clearing.running {
		w = w.Uint(uint64(s.clearing.queue)).Uint(s.clearing.below)
	}
	return w
}

// appendLease appends a timed lease as its differences from another, which are small if one receive has taken both.
func (h *history) appendLease(w codec.Writer, last *history) codec.Writer {
	return w.Int(int64(h.token - last.token)).Int(h.due - last.due).Int(h.due - h.since - h.wait).Int(h.wait - last.wait)
}

func readLease(r *codec.Reader, last history) history {
	token, due, late, wait := last.token+uint64(r.Int()), last.due+r.Int(), r.Int(), last.wait+r.Int()
	return history{token: token, deadline: deadline{due: due, since: due - late - wait, wait: wait}}
}

// Load restores what Save and the other methods stored. Untimed leases are over. After a crash, call
// MarkSuspects next; in any case call Resume before anything else.
func (s *State) Load() {
	s.journal.ScanPrefix(keys.In(s.id, keys.Lanes), func(header, value []byte) bool {
		s.evicted = len(s.byKey) == residentLanes
		if !s.evicted {
			s.loadLane(header, value)
		}
		return !s.evicted
	})
	laneKeys := s.loadProgress()
	s.loadClasses()
	s.resetClaims()
	s.leasedCopy = true
	s.journal.ScanPrefix(keys.In(s.id, keys.Active), func(key, value []byte) bool {
		h, laneKey, ok := decodeHistory(value)
		if !ok {
			s.journal.Corrupt(key)
		}
		e := s.newEntry(Ref(keys.Last(key)))
		s.removeInline(e)
		e.history = h
		laneKeys[e.ref] = []byte(laneKey)
		return ok
	})
	// A lane's leases come first, even if a reset has put an earlier message behind them.
	refs := slices.SortedFunc(maps.Keys(s.active), func(a, b Ref) int {
		return cmp.Or(cmp.Compare(min(s.active[b].token, 1), min(s.active[a].token, 1)), cmp.Compare(a, b))
	})
	for _, ref := range refs {
		if ref.queue() >= len(s.queues) {
			s.journal.Corrupt(s.key(keys.Active, ref))
		}
		if key := laneKeys[ref]; len(key) > 0 {
			s.lane(key).pushBack(s.active[ref])
		}
	}
	if key := s.journal.First(s.dueKey(0, 0), s.dueKey(unclaimed, 0)); key != nil {
		s.nextDue = duePlaceOf(key).due
	}
}

// loadProgress returns the lane keys of the entries that it made.
func (s *State) loadProgress() map[Ref][]byte {
	key := keys.In(s.id, keys.Progress)
	value, _ := s.journal.Get(key)
	laneKeys := map[Ref][]byte{}
	ok := s.decodeProgress(value, func(ref Ref, order mqtype.Order, h history) {
		s.newEntry(ref).history = h
		if order != mqtype.OrderNone {
			if m, ok := s.message(ref); ok {
				laneKeys[ref] = slices.Clone(laneKey(order, m))
			}
		}
	})
	if !ok || max(s.cursor, s.frontier) > s.log.End().Seq {
		s.journal.Corrupt(key)
	}
	return laneKeys
}

// decodeProgress sets the cursor and the counts, and visits the active messages that have no key of their own.
func (s *State) decodeProgress(value []byte, inline func(Ref, mqtype.Order, history)) bool {
	r := codec.Read(value)
	s.cursor, s.retrying, s.held = r.Uint(), r.Int(), r.Int()
	s.counters = Counters{r.Int(), r.Int(), r.Int(), r.Int(), r.Int()}
	for range r.Len() {
		s.queues = append(s.queues, queue{floor: r.Int(), pending: r.Int()})
	}
	var last history
	for range r.Len() {
		ref, order := refAt(s.cursor)-Ref(r.Int()), r.Uint()
		var h history
		if order&hasLease != 0 {
			h = readLease(&r, last)
			last = h
		}
		inline(ref, mqtype.Order(order&^hasLease), h)
	}
	if len(r.Rest()) > 0 { // Format 1 ends here.
		s.failureScore, s.unclaimed, s.queued, s.gaps = r.Int(), r.Int(), r.Int(), r.Int()
		s.readLookahead(&r)
	}
	if len(r.Rest()) > 0 {
		s.clearing = clearing{running: true, queue: int(r.Uint() % topiclog.MaxQueues), below: r.Uint()}
	}
	return r.OK()
}
