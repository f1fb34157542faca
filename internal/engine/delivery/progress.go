package delivery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Save writes the progress record: the cursor, and the hot messages that have no key of their own.
func (s *State) Save() {
	s.saveLanes()
	for len(s.plain) > 2*subscriptionHot { // the record is written again and again, so it must stay small
		e := s.plain[len(s.plain)-1]
		s.removePlain(e)
		s.journal.Set(s.key(keys.Hot, e.ref), new(history).encode(e.laneKey()))
	}
	c := s.counters
	w := make(codec.Writer, 0, 48+8*len(s.queues)+4*len(s.plain))
	w = w.Uint(s.cursor).Int(s.retrying).Int(s.held).Int(c.Delivered).Int(c.Acked).Int(c.Retried).Int(c.DeadLettered).Int(c.Deduplicated)
	w = w.Uint(uint64(len(s.queues)))
	for _, q := range s.queues {
		w = w.Int(q.floor).Int(q.pending)
	}
	w = w.Uint(uint64(len(s.plain)))
	for _, e := range s.plain {
		w = w.Int(int64(refAt(s.cursor) - e.ref)).Uint(uint64(e.lane.order()))
	}
	w = w.Int(s.failureScore).Int(s.unclaimed)
	if s.clearing.active {
		w = w.Uint(uint64(s.clearing.queue)).Uint(s.clearing.below)
	}
	s.journal.Set(keys.In(s.id, keys.Progress), w)
	s.unsaved = 0
}

// Load restores what Save and the other methods stored. Untimed leases are over. After a crash, call
// Suspect next; in any case call Resume before anything else.
func (s *State) Load() {
	s.journal.ScanPrefix(keys.In(s.id, keys.Lanes), func(header, value []byte) bool {
		s.overflown = len(s.byKey) == residentLanes
		return !s.overflown && s.loadLane(header, value) != nil
	})
	laneKeys := s.loadProgress()
	s.resetClaims()
	s.leasedCopy = true
	s.journal.ScanPrefix(keys.In(s.id, keys.Hot), func(key, value []byte) bool {
		h, laneKey, ok := decodeHistory(value)
		if !ok {
			s.journal.Corrupt(key)
		}
		e := s.newEntry(Ref(keys.Last(key)))
		s.removePlain(e)
		e.history, laneKeys[e.ref] = h, []byte(laneKey)
		return ok
	})
	// A lane's leases come first, even if a reset has put an earlier message behind them.
	refs := slices.SortedFunc(maps.Keys(s.hot), func(a, b Ref) int {
		return cmp.Or(cmp.Compare(min(s.hot[b].token, 1), min(s.hot[a].token, 1)), cmp.Compare(a, b))
	})
	for _, ref := range refs {
		if ref.queue() >= len(s.queues) {
			s.journal.Corrupt(s.key(keys.Hot, ref))
		}
		if key := laneKeys[ref]; len(key) > 0 {
			s.lane(key).pushBack(s.hot[ref])
		}
	}
	s.journal.Scan(s.dueKey(0, 0), s.dueKey(unclaimed, 0), func(key, _ []byte) bool {
		due, _ := keys.LastTwo(key)
		s.nextDue = int64(due)
		return false
	})
}

// loadProgress returns the lane keys of the entries that it made.
func (s *State) loadProgress() map[Ref][]byte {
	key := keys.In(s.id, keys.Progress)
	value, _ := s.journal.Get(key)
	laneKeys := map[Ref][]byte{}
	ok := s.decodeProgress(value, func(ref Ref, order mqtype.Order) {
		s.newEntry(ref)
		if order != mqtype.OrderNone {
			if m, ok := s.message(ref); ok {
				laneKeys[ref] = slices.Clone(laneKey(order, m))
			}
		}
	})
	if !ok || s.cursor > s.log.End().Seq {
		s.journal.Corrupt(key)
	}
	return laneKeys
}

// decodeProgress sets the cursor and the counts, and visits the hot messages that have no key of their own.
func (s *State) decodeProgress(value []byte, plain func(Ref, mqtype.Order)) bool {
	r := codec.Read(value)
	s.cursor, s.retrying, s.held = r.Uint(), r.Int(), r.Int()
	s.counters = Counters{r.Int(), r.Int(), r.Int(), r.Int(), r.Int()}
	for range r.Len() {
		s.queues = append(s.queues, queue{floor: r.Int(), pending: r.Int()})
	}
	for range r.Len() {
		plain(refAt(s.cursor)-Ref(r.Int()), mqtype.Order(r.Uint()))
	}
	if len(r.Rest()) > 0 { // Format 1 ends here.
		s.failureScore, s.unclaimed = r.Int(), r.Int()
	}
	if len(r.Rest()) > 0 {
		s.clearing = clearing{active: true, queue: int(r.Uint() % topiclog.MaxQueues), below: r.Uint()}
	}
	return r.OK()
}
